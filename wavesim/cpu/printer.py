"""Printing a kernel as Numba source.

Sizes, strides and constants are read from a table, so the text depends on the kernel's structure
alone: another grid or coefficient compiles nothing. No name or text of the user's appears in it.
"""

import dataclasses
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from wavesim.compiler.access import Coordinate
from wavesim.compiler.kernel import (
    Address,
    Bound,
    Kernel,
    Load,
    Number,
    Operation,
    Position,
    Store,
    Term,
    number,
    terms_of,
)
from wavesim.core import dtypes
from wavesim.core.graph import Shape, Value
from wavesim.cpu.host import vector_bytes

GRAIN = 2048  # The cells in one task of a kernel with a single axis. Otherwise a task is a row.
_NEAR = 8  # Shifts along a row up to this are printed, so that they share the row's address.
_HEADER = "from wavesim.cpu.addressing import *\nfrom wavesim.cpu.simd import *\n"


class Printed(NamedTuple):
    """The source of `kernel(arrays, numbers, first, last)`, which runs those of its tasks."""

    source: str
    numbers: list[int]
    tasks: int


def print_kernel(kernel: Kernel, strides: Mapping[Value, Shape]) -> Printed:
    """`arrays` holds the addresses of the kernel's sources and results; `strides` count items."""
    return _Printer(kernel, strides).printed()


@dataclasses.dataclass
class _Scope:
    """The statements of one copy of the body: those run once for each row, and for each vector."""

    guarded: bool
    row: list[str] = dataclasses.field(default_factory=list)
    inner: list[str] = dataclasses.field(default_factory=list)
    names: dict[Hashable, str] = dataclasses.field(default_factory=dict)


class _Place(NamedTuple):
    """An address: a row, and what is added to it along the last axis."""

    row: str
    step: int  # In items for each position.
    shift: int
    offsets: str | None  # In bytes for each lane, if a step of -1, 0 or 1 cannot say it.


def _indent(lines: Sequence[str]) -> list[str]:
    return [f"    {line}" for line in lines]


class _Printer:
    def __init__(self, kernel: Kernel, strides: Mapping[Value, Shape]) -> None:
        self._kernel, self._strides = kernel, strides
        self._space = kernel.space or (1,)
        self._last = len(self._space) - 1
        self._lanes = self._choose_lanes()
        self._types: dict[str, str] = {}
        self._numbers: list[int] = []
        self._names: dict[Hashable, str] = {}  # Of what every scope can see.
        self._count = 0
        self._start: list[str] = []
        self._row_start: list[str] = []
        self._row_end: list[str] = []
        self._arrays = {v: k for k, v in enumerate([*kernel.sources, *kernel.results])}

    def _choose_lanes(self) -> int:
        for store in self._kernel.guarded:
            step, irregular = self._along_row(store.array, store.address)
            if irregular or step not in (0, 1):
                return 1  # Scattered writes may collide, so they go one at a time.
        arrays = [*self._kernel.sources, *self._kernel.results]
        sizes = [v.dtype.itemsize for v in arrays if v.dtype.kind == "f" and v.shape]
        return min(vector_bytes() // min(sizes, default=8), 1 << (self._space[-1] - 1).bit_length())

    def _along_row(self, array: Value, address: Address) -> tuple[int, list[tuple[Term, int]]]:
        pairs = list(zip(address, self._strides[array], strict=True))
        step = sum(
            c.step * n for c, n in pairs if isinstance(c, Coordinate) and c.axis == self._last
        )
        return step, [(c, n) for c, n in pairs if isinstance(c, Term) and self._last in c.axes]

    def _type(self, dtype: np.dtype) -> str:
        name = "MASK" if dtype.kind == "b" else f"{dtype.kind.upper()}{8 * dtype.itemsize}_"
        self._types[name] = f'{name} = Vector("{dtype.name}", {self._lanes})'
        return name

    def _define(self, lines: list[str], text: str, names: dict[Hashable, str] | None = None) -> str:
        names = self._names if names is None else names
        if text not in names:
            names[text], self._count = f"v{self._count}", self._count + 1
            lines.append(f"{names[text]} = {text}")
        return names[text]

    def _word(self, key: Hashable, value: int) -> int:
        """The place of `value` in the table. Words with one key and value are shared."""
        if (key, value) not in self._names:
            self._names[key, value] = str(len(self._numbers))
            self._numbers.append(value)
        return int(self._names[key, value])

    def _integer(self, key: Hashable, value: int) -> str:
        return self._define(self._start, f"word(numbers, {self._word(key, value)})")

    def _constant(self, data: bytes, dtype: np.dtype) -> str:
        if not any(data):
            return self._define(self._start, f"like({self._type(dtype)}, 0)")
        place = self._word(dtype, int(np.frombuffer(data.ljust(8, b"\0"), np.int64)[0]))
        return self._define(self._start, f"constant({self._type(dtype)}, numbers, {place})")

    def _always(self) -> str:
        return self._define(self._start, f"like({self._type(dtypes.BOOL)}, 1)")

    def _place(self, scope: _Scope, array: Value, address: Address) -> _Place:
        size = array.dtype.itemsize
        step, irregular = self._along_row(array, address)
        row = self._define(self._start, f"word(arrays, {self._arrays[array]})")
        fixed, shift, moved = 0, 0, False
        for place, (c, stride) in enumerate(zip(address, self._strides[array], strict=True)):
            if isinstance(c, Term):
                continue
            if c.axis == self._last and step == 1 and not irregular and abs(c.offset) <= _NEAR:
                shift = c.offset * stride
            elif c.offset:
                fixed, moved = fixed + c.offset * stride, True
            if 0 <= c.axis < self._last:
                pitch = self._integer(("stride", place), c.step * stride * size)
                row = self._define(self._row_start, f"{row} + i{c.axis} * {pitch}")
        if moved:
            row = self._define(self._row_start, f"{row} + {self._integer('offset', fixed * size)}")
        for c, stride in zip(address, self._strides[array], strict=True):
            if isinstance(c, Term) and self._last not in c.axes:
                text = (
                    f"{row} + first_lane({scope.names[c]}) * {self._integer('row', stride * size)}"
                )
                row = self._define(scope.row, text, scope.names)
        if not irregular and abs(step) <= 1:
            return _Place(row, step, shift, None)
        parts = [(scope.names[term], stride) for term, stride in irregular]
        parts += [(f"columns({self._type(dtypes.INT)}, j)", step)] if step else []
        offsets = " + ".join(f"{name} * {self._integer('row', n * size)}" for name, n in parts)
        return _Place(row, step, 0, self._define(scope.inner, offsets, scope.names))

    def _expression(self, scope: _Scope, term: Term) -> str:
        vector = self._type(term.dtype)
        if isinstance(term, Operation):
            return term.template.format(
                *[scope.names[part] for part in term.operands], dtype=vector
            )
        if isinstance(term, Position):
            inner = term.axis == self._last
            return f"columns({vector}, j)" if inner else f"like({vector}, i{term.axis})"
        if isinstance(term, Bound):
            limit = self._integer(("bound", term.axis), term.limit)
            if term.axis == self._last:
                return f"columns_{'below' if term.upper else 'from'}({vector}, j, {limit})"
            return f"everywhere({vector}, i{term.axis} {'<' if term.upper else '>='} {limit})"
        assert isinstance(term, Load)
        guard = None if term.guard is None else scope.names[term.guard]
        return self._loading(vector, self._place(scope, term.array, term.address), guard)

    def _loading(self, vector: str, place: _Place, guard: str | None) -> str:
        row, step, shift, offsets = place
        if offsets is None and step == 1:
            return (
                f"load_if({vector}, {row}, j, {shift}, {guard})"
                if guard
                else f"load({vector}, {row}, j, {shift})"
            )
        guard = guard or self._always()
        if offsets is not None:
            return f"gather({vector}, {row}, {offsets}, {guard})"
        return (
            f"load_reversed({vector}, {row}, j, {guard})"
            if step
            else f"load_one({vector}, {row}, {guard})"
        )

    def _body(self, stores: Sequence[Store], guarded: bool) -> _Scope:
        scope = _Scope(guarded)
        once: set[Term] = set()
        for term in terms_of(stores):
            if isinstance(term, Number):
                scope.names[term] = self._constant(term.data, term.dtype)
                once.add(term)
                continue
            text = self._expression(scope, term)
            uses_row = isinstance(term, Load) and not self._is_fixed(term)
            if not term.axes and not uses_row and once.issuperset(term.parts):
                scope.names[term] = self._define(self._start, text)
                once.add(term)
            else:
                lines = scope.inner if self._last in term.axes else scope.row
                scope.names[term] = self._define(lines, text, scope.names)
        for store in stores:
            self._store(scope, store)
        return scope

    @staticmethod
    def _is_fixed(load: Load) -> bool:
        return all(isinstance(c, Coordinate) and not c.offset for c in load.address)

    def _store(self, scope: _Scope, store: Store) -> None:
        value, dtype = scope.names[store.term], store.array.dtype
        place, vector = self._place(scope, store.array, store.address), self._type(dtype)
        guard = None
        if scope.guarded and self._lanes > 1:
            end = self._integer(("bound", self._last), self._space[-1])
            text = f"columns_below({self._type(dtypes.BOOL)}, j, {end})"
            guard = self._define(scope.inner, text, scope.names)
        if store.combine is not None and place.step == 0 and place.offsets is None:
            self._accumulate(scope, store, value, guard)
            return
        if store.combine is not None:
            value = self._folded(store, self._loading(vector, place, guard), value)
        row, step, shift, offsets = place
        if offsets is not None:
            scope.inner.append(f"store_one({row} + first_lane({offsets}), {value})")
        elif step != 1:
            scope.inner.append(f"store_one({row} + j * {step * dtype.itemsize}, {value})")
        else:
            column = f"j + {shift}" if shift else "j"
            call = (
                f"store_if({row}, {column}, {value}, {guard})"
                if guard
                else f"store({row}, {column}, {value})"
            )
            scope.inner.append(call)

    def _identity(self, store: Store) -> str:
        assert store.combine is not None
        dtype = store.array.dtype
        return self._constant(number(store.combine.identity(dtype), dtype), dtype)

    def _folded(self, store: Store, stored: str, value: str) -> str:
        """`value` combined with what earlier rows have `stored` at its address."""
        assert store.combine is not None
        if self._kernel.base is None:
            kept = {c.axis for c in store.address if isinstance(c, Coordinate)}
            outer = [f"i{axis}" for axis in range(self._last) if axis not in kept]
            if not outer:
                return value
            first = f"everywhere({self._type(dtypes.BOOL)}, {' + '.join(outer)} == 0)"
            stored = f"select({first}, {self._identity(store)}, {stored})"
        return store.combine.combine.template.format(stored, value)

    def _accumulate(self, scope: _Scope, store: Store, value: str, guard: str | None) -> None:
        """Combine along the row in a register, and across its lanes when the row ends."""
        assert store.combine is not None
        total, template = f"total{self._arrays[store.array]}", store.combine.combine.template
        if guard is not None:
            value = self._define(
                scope.inner, f"select({guard}, {value}, {self._identity(store)})", scope.names
            )
        scope.inner.append(f"{total} = {template.format(total, value)}")
        if scope.guarded:
            scope.row.append(f"{total} = {self._identity(store)}")
            for bit in reversed(range(self._lanes.bit_length() - 1)):
                self._row_end.append(f"other = turned({total}, {1 << bit})")
                self._row_end.append(f"{total} = {template.format(total, 'other')}")
            place = self._place(scope, store.array, store.address)
            stored = self._loading(self._type(store.array.dtype), place, None)
            self._row_end.append(f"store_one({place.row}, {self._folded(store, stored, total)})")

    def _row(self) -> list[str]:
        """One row: guarded vectors at its ends, and a run without guards between them."""
        kernel, lanes = self._kernel, self._lanes
        guarded = self._body(kernel.guarded, True)
        begin, end = "0", self._integer(("bound", self._last), self._space[-1])
        setup = []
        if self._last == 0 and kernel.is_parallel:
            begin, setup, end = f"first * {GRAIN}", [f"end = min(last * {GRAIN}, {end})"], "end"
        step = [*guarded.inner, f"j += {lanes}"]
        if kernel.interior is not None:
            interior = self._body(kernel.interior, False)
            low, high = kernel.box[-1]
            start = self._integer("start", -(-low // lanes) * lanes)
            stop = self._integer("stop", high // lanes * lanes)
            inside = [
                f"({self._integer(('bound', axis), low)} <= i{axis})"
                f" & (i{axis} < {self._integer(('bound', axis), high)})"
                for axis, (low, high) in enumerate(kernel.box[:-1])
            ]
            setup.append(
                f"stop = min({stop}, {end})" + (f" * ({' & '.join(inside)})" if inside else "")
            )
            run = [*interior.row, "while j < stop:", *_indent([*interior.inner, f"j += {lanes}"])]
            step = [f"if ({start} <= j) & (j < stop):", *_indent(run), "else:", *_indent(step)]
        loop = [f"j = {begin}", f"while j < {end}:", *_indent(step)]
        return [*self._row_start, *setup, *guarded.row, *loop, *self._row_end]

    def printed(self) -> Printed:
        lines = self._row()
        parallel = self._kernel.is_parallel
        for axis in reversed(range(self._last)):
            shared = axis == 0 and parallel
            end = "last" if shared else self._integer(("bound", axis), self._space[axis])
            body = _indent([*lines, f"i{axis} += 1"])
            lines = [f"i{axis} = {'first' if shared else 0}", f"while i{axis} < {end}:", *body]
        function = [
            "def kernel(arrays, numbers, first, last):",
            *_indent([*self._start, *lines, "return 0"]),
        ]
        source = "\n".join([_HEADER, *sorted(self._types.values()), "", "", *function, ""])
        tasks = -(-self._space[0] // GRAIN) if self._last == 0 else self._space[0]
        return Printed(source, self._numbers, tasks if parallel else 1)
