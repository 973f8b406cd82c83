"""Writing the machine's instructions, and keeping track of who owns each array."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from wavesim.core.graph import Shape, Type
from wavesim.cpu import machine as m
from wavesim.cpu.frame import REGISTERS
from wavesim.cpu.workspace import padded_pitch, size_class, strides_of


class Array(NamedTuple):
    """A slot, and the layout of what it holds. An `owned` one must be released or passed on."""

    slot: int
    type: Type
    pitch: int
    owned: bool = True
    outside: bool = False  # Whether it is an array of Python's, and so not aligned.

    @property
    def strides(self) -> Shape:
        return strides_of(self.type.shape, self.pitch)

    @property
    def rows(self) -> int:
        return math.prod(self.type.shape[:-1])

    @property
    def size_class(self) -> int:
        return size_class(self.rows * self.pitch * self.type.dtype.itemsize)

    @property
    def borrowed(self) -> Array:
        return self._replace(owned=False)


def dense_pitch(type: Type) -> int:
    return type.shape[-1] if type.shape else 1


# Python's part of a step. It gets the frame, and gives whatever must stay alive after it.
Callback = Callable[[np.ndarray], object]


class Program:
    def __init__(self, arguments: int) -> None:
        self.code: list[int] = []
        self.words = REGISTERS + arguments
        self.callbacks: list[Callback] = []
        self.want_cores: set[int] = set()  # The callbacks that may start threads of their own.
        self.size_classes = {0}
        self.tables: list[np.ndarray] = []
        self.most_threads = 1
        self.zero = self.register(0)

    def emit(self, code: int, *operands: int) -> None:
        self.code += [code, 2 + len(operands), *operands]

    def reserve(self, words: int) -> int:
        self.words += words
        return self.words - words

    def register(self, value: int | None = None) -> int:
        register = self.reserve(1)
        if value is not None:
            self.emit(m.SET, register, value)
        return register

    def plus(self, register: int, value: int) -> int:
        total = self.register()
        self.emit(m.ADD, total, register, value)
        return total

    def table(self, numbers: Sequence[int]) -> int:
        self.tables.append(np.array(numbers, np.int64))
        return self.tables[-1].ctypes.data

    def call_python(self, callback: Callback, *, wants_cores: bool = False) -> None:
        if wants_cores:
            self.want_cores.add(len(self.callbacks))
        self.emit(m.CALL_PYTHON, len(self.callbacks))
        self.callbacks.append(callback)

    def slot(self, type: Type, pitch: int | None = None) -> Array:
        return Array(self.reserve(2), type, padded_pitch(type) if pitch is None else pitch)

    def allocate(
        self, type: Type, pitch: int | None = None, reuse: Array | None = None, layout: int = 0
    ) -> Array:
        """A new array, in the memory of `reuse` if nothing else holds that when this runs."""
        array = self.slot(type, pitch)
        self.size_classes.add(array.size_class)
        if reuse is not None and reuse.owned and reuse.pitch == array.pitch:
            self.emit(m.RECYCLE, array.slot, array.size_class, layout, reuse.slot)
        else:
            self.emit(m.ALLOCATE, array.slot, array.size_class, layout)
        return array

    def allocate_if(self, flag: int, type: Type, layout: int) -> Array:
        """A new array if this register is set, and else one whose address is zero."""
        array = self.slot(type)
        self.size_classes.add(array.size_class)
        for word in array.slot, array.slot + 1:
            self.emit(m.SET, word, 0)
        with self.when(self.zero, flag):
            self.emit(m.ALLOCATE, array.slot, array.size_class, layout)
        return array

    def share(self, source: Array) -> Array:
        array = self.slot(source.type, source.pitch)
        self.emit(m.SHARE, array.slot, source.slot)
        return array

    def release(self, *arrays: Array) -> None:
        for array in arrays:
            if array.owned:
                self.emit(m.RELEASE, array.slot)

    def copy(self, target: Array, source: Array) -> None:
        size = source.type.dtype.itemsize
        rows, row = source.rows, dense_pitch(source.type) * size
        if target.pitch * size == source.pitch * size == row:
            rows, row = 1, rows * row
        self.emit(
            m.COPY, target.slot, source.slot, rows, row, target.pitch * size, source.pitch * size
        )

    def writable(self, source: Array, pitch: int | None = None) -> Array:
        """`source`, which is consumed, in memory that nothing else holds."""
        array = self.allocate(source.type, pitch, source)
        self.copy(array, source)
        self.release(source)
        return array

    def move_all(self, targets: Sequence[Array], sources: Sequence[Array]) -> None:
        """Pass owned arrays to other slots, in those slots' layouts."""
        for target, source in zip(targets, sources, strict=True):
            fitted = source if source.pitch == target.pitch else self.writable(source, target.pitch)
            self.emit(m.MOVE, target.slot, fitted.slot)

    def gathered(self, sources: Sequence[Array]) -> list[Array]:
        """Owned arrays in new slots with the usual layout, as a loop's carry needs."""
        targets = [self.slot(source.type) for source in sources]
        self.move_all(targets, sources)
        return targets

    def read(self, array: Array, place: int | None = None, offset: int = 0) -> int:
        """A register with a bool scalar, or with a word of an int64 array."""
        register = self.register()
        if array.type.dtype.kind == "b":
            self.emit(m.READ_FLAG, register, array.slot)
        else:
            self.emit(m.READ, register, array.slot, self.zero if place is None else place, offset)
        return register

    def boxed(self, register: int, type: Type) -> Array:
        array = self.allocate(type)
        self.emit(m.WRITE, array.slot, register)
        return array

    @contextlib.contextmanager
    def when(self, smaller: int, larger: int) -> Iterator[None]:
        """What is emitted inside runs only if one register is less than the other."""
        self.emit(m.JUMP_UNLESS, 0, smaller, larger)
        target = len(self.code) - 3
        yield
        self.code[target] = len(self.code)

    @contextlib.contextmanager
    def repeat(self, smaller: int, larger: int) -> Iterator[None]:
        """What is emitted inside runs while one register is less than the other."""
        top = len(self.code)
        with self.when(smaller, larger):
            yield
            self.emit(m.JUMP, top)
