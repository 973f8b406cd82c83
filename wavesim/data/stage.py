"""The steps of a pipeline.

A stage streams cheap keys, such as row numbers, and reads an element only when it is asked for.
So shuffling moves no data, and a batch of rows is one read. Where the keys are numbers in a
tensor, the same pipeline can also be a compiled loop.
"""

from collections.abc import Iterator, Sequence
from numbers import Integral
from typing import Any

import numpy as np

import wavesim as ws
from wavesim.errors import ShapeError, TracingError, WavesimError


class DataError(WavesimError, ValueError):
    """Data, or an option of a pipeline, that cannot be used."""


def whole(name: str, value: Any, least: int) -> int:
    value = value.item() if isinstance(value, ws.Tensor) else value
    if not isinstance(value, Integral) or int(value) < least:
        raise DataError(f"{name} must be a whole number from {least} up, not {value!r:.60}.")
    return int(value)


def as_element(value: Any) -> Any:
    """A tree of tensors. As in TensorFlow, a list is one tensor, and a tuple holds several."""
    if isinstance(value, dict):
        return {key: as_element(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map(as_element, value))
    return ws.asarray(value) if isinstance(value, list) else ws.tree.map(ws.asarray, value)


def _stacked(*parts: ws.Tensor) -> ws.Tensor:
    if len(shapes := {part.shape for part in parts}) > 1:
        raise ShapeError(
            f"A batch needs elements of one shape, but got {sorted(shapes)[:3]}. "
            "Pad or crop them with map first."
        )
    return ws.stack(parts)


class Stage:
    """`length` counts the elements. It may be infinite, or None where it is unknown."""

    length: Any
    source: Stage

    def walk(self) -> Iterator[Any]:
        """The keys of one pass."""
        return self.source.walk()

    def read(self, key: Any) -> Any:
        return self.source.read(key)

    def read_batch(self, keys: Sequence[Any] | ws.Tensor) -> Any:
        """The elements of `keys`, stacked."""
        return self.source.read_batch(keys)

    def rows(self, wanted: Any) -> list[ws.Tensor]:
        """The keys of one pass for compiled code, at least the first `wanted` of them.

        Each tensor holds keys of one shape on its first axis, so a short last batch is a second.
        """
        return self.source.rows(wanted)

    def elements(self) -> Iterator[Any]:
        for key in self.walk():
            yield self.read(key)

    def read_each(self, keys: Sequence[Any] | ws.Tensor) -> Any:
        """`read_batch` for a stage that can only read one element at a time."""
        if isinstance(keys, ws.Tensor):
            return ws.scan(lambda _, key: (None, self.read(key)), None, keys)[1]
        return ws.tree.map(_stacked, *[self.read(key) for key in keys])

    def even_rows(self, wanted: Any, use: str) -> ws.Tensor:
        """`rows` for a stage that needs all the elements to have one shape."""
        rows, *others = self.rows(wanted)
        if others:
            raise TracingError(
                f"Compiled code cannot {use} batches of which the last is shorter. Pass "
                f"drop_remainder=True, {use} before batching, or loop over the dataset in Python."
            )
        return rows


def numbers(keys: Sequence[Any] | ws.Tensor) -> Any:
    return keys if isinstance(keys, ws.Tensor) else np.array(keys)
