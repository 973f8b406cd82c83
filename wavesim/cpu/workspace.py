"""A thread's frame and the memory that its programs reuse, since fresh pages are slow."""

import math
import threading
from collections import defaultdict
from typing import Any

import numpy as np

from wavesim.core.graph import Shape, Type
from wavesim.cpu import frame as f
from wavesim.cpu.entry import count_references, release_stack
from wavesim.cpu.tiles import QUEUE_WORDS

_LINE = 64
_SLAB = 1 << 16  # Small blocks are cut from slabs of this size.
_MOST_IDLE = 64 << 20  # Bytes kept in sizes that the running program has no use for.
HANDED_OVER = _SLAB  # A result at least this large keeps its block, rather than being copied.


def padded_pitch(type: Type) -> int:
    """The items from one row to the next: long rows start on cache lines, in different sets."""
    size = type.dtype.itemsize
    row = type.shape[-1] * size if type.shape else size
    if math.prod(type.shape[:-1]) < 2 or row < 4 * _LINE:
        return row // size
    row = -(-row // _LINE) * _LINE
    return (row + _LINE * (row % 1024 == 0)) // size


def strides_of(shape: Shape, pitch: int) -> Shape:
    sizes = (*shape[:-1], pitch)
    return tuple(math.prod(sizes[axis + 1 :]) for axis in range(len(shape)))


def size_class(nbytes: int) -> int:
    """Sizes are rounded up to one of eight in each doubling."""
    lines = max(0, -(-nbytes // _LINE) - 1)
    shift = max(0, lines.bit_length() - 4)
    return 8 * shift + (lines >> shift)


def _class_bytes(number: int) -> int:
    shift = max(0, number // 8 - 1)
    return ((number - 8 * shift + 1) << shift) * _LINE


def block_bytes(type: Type) -> int:
    """The bytes in use when an array of this type is kept on the machine's stack."""
    return math.prod(type.shape[:-1]) * padded_pitch(type) * type.dtype.itemsize + 2 * (
        f.HEADER + _LINE
    )


class Workspace:
    def __init__(self) -> None:
        self.frame = np.zeros(f.REGISTERS, np.int64)
        self._queue = np.zeros(QUEUE_WORDS, np.int64)
        self.frame[f.QUEUE], self.frame[f.EPOCH] = self._queue.ctypes.data, 1
        self.words = self.address = self._stagger = 0
        self.reset()

    def reset(self) -> None:
        """Give all memory back."""
        self._memory: dict[int, dict[int, np.ndarray]] = defaultdict(dict)
        self.frame[: f.CREW] = 0
        self.snapshots: list[dict[int, int]] = []  # Blocks that outlive a call, by their names.
        self.history = 0  # Or the top cell of a stack that does.
        self.note: Any = None  # What they are of.
        self.held_classes = frozenset[int]()  # And their sizes.

    def count(self, block: int, change: int) -> None:
        """Change the references to a block."""
        count_references(self.address, block, change)

    def fill_slot(self, slot: int, block: int) -> None:
        self.frame[slot : slot + 2] = block + f.HEADER, block

    def drop_snapshots(self) -> None:
        for snapshot in self.snapshots:
            for block in snapshot.values():
                self.count(block, -1)
        if self.history:
            release_stack(self.address, self.history)
        self.snapshots, self.history, self.note = [], 0, None
        self.held_classes = frozenset()

    def reserve(self, words: int, crew: int) -> None:
        self.frame = np.concatenate([self.frame, np.zeros(words + 1024, np.int64)])
        self.frame[f.CREW] = crew
        self.words, self.address = len(self.frame), self.frame.ctypes.data

    def supply(self, number: int, in_use: frozenset[int]) -> None:
        """Add free blocks of this size class."""
        self._trim(in_use)
        blocks = self.new_blocks(number)
        blocks[-1, f.LINK] = self.frame[f.FREE + number]  # Queued kernels may still use those.
        first = self.frame[f.FREE + number] = blocks.ctypes.data
        self._memory[number][first] = blocks

    def new_blocks(self, number: int) -> np.ndarray:
        """A row of words for each of a linked list of blocks. A large one comes alone."""
        size = f.HEADER + _class_bytes(number)
        count = max(1, _SLAB // size)
        # Arrays that start alike within a page would compete for the same cache sets.
        self._stagger = (self._stagger + 17 * _LINE) % 4096
        memory = np.empty(count * size + 4096, np.uint8)
        skip = (self._stagger - memory.ctypes.data) % 4096
        blocks = memory[skip : skip + count * size].view(np.int64).reshape(count, -1)
        blocks[:, f.CLASS], blocks[:, f.STAMP] = number, 0
        blocks[:, f.LINK] = blocks.ctypes.data + size * np.arange(1, count + 1)
        return blocks

    def _trim(self, in_use: frozenset[int]) -> None:
        in_use |= self.held_classes
        idle = {
            number: len(slabs) * max(_SLAB, _class_bytes(number))
            for number, slabs in self._memory.items()
            if number not in in_use
        }
        while sum(idle.values()) > _MOST_IDLE:
            number = max(idle, key=idle.__getitem__)
            del idle[number], self._memory[number]
            self.frame[f.FREE + number] = 0

    def hand_over(self, slot: int, number: int) -> np.ndarray:
        """The block in `slot`, which leaves the workspace."""
        return self._memory[number].pop(int(self.frame[slot + 1]))

    def take_in(self, slot: int, block: np.ndarray, *, for_good: bool) -> None:
        """Put a block from outside in `slot`. Unless it stays, spare references protect it."""
        block[0, f.REFERENCES], block[0, f.STAMP] = 1 if for_good else 1 << 32, 0
        self.fill_slot(slot, block.ctypes.data)
        if for_good:
            self._memory[int(block[0, f.CLASS])][block.ctypes.data] = block


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.workspace = Workspace()


local = _PerThread()
