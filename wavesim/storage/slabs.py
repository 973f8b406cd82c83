"""Arrays that are read some rows at a time, because no one process need hold all of them."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from wavesim.core.operand import Operand
from wavesim.mpi.arrays import SplitArray

_SLAB_ITEMS = 1 << 20


class Frame:
    """One frame of a field in a file, still unread."""

    def __init__(self, field: Any, number: int) -> None:
        self._field, self._number = field, number
        self.shape, self.dtype = field.shape[1:], field.dtype

    def __getitem__(self, rows: Any) -> np.ndarray:
        return self._field[self._number, rows]


def source_of(value: Any) -> Any:
    """`value` as a NumPy array, unless it is one to be read in slabs."""
    if isinstance(value, Operand):
        held = value.read()._data
        if isinstance(held, SplitArray):
            return held
        return value.numpy() if held is None else np.asarray(held)
    return value if isinstance(value, Frame | SplitArray) else np.asarray(value)


def slabs(source: Any) -> Iterator[tuple[int, np.ndarray]]:
    """The first row and the values of each slab of what `source_of` gave."""
    if isinstance(source, np.ndarray) or not source.shape:
        yield 0, source[...]
        return
    rows = max(_SLAB_ITEMS // max(math.prod(source.shape[1:]), 1), 1)
    for start in range(0, source.shape[0], rows):
        yield start, source[start : start + rows]
