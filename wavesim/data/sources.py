"""Where elements come from."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

import wavesim as ws
from wavesim.core.dispatch import apply
from wavesim.data.stage import DataError, Stage, as_element, whole
from wavesim.errors import DTypeError, ShapeError, TracingError
from wavesim.ops.indexed import GATHER


def shared_length(arrays: Any) -> int:
    """The length of the first axis, which every array in a tree must share."""
    leaves, structure = ws.tree.flatten(arrays)
    if len(lengths := {leaf.shape[:1] for leaf in leaves}) != 1 or () in lengths:
        names = ws.tree.paths(structure, "data")
        shapes = dict(zip(names, [leaf.shape for leaf in leaves[:8]], strict=False))
        raise ShapeError(
            f"The arrays must have one row for each example, but their shapes are {shapes}."
        )
    return lengths.pop()[0]


class Slices(Stage):
    def __init__(self, tensors: Any) -> None:
        try:
            self.tensors = as_element(tensors)
        except (DTypeError, ShapeError) as error:
            raise type(error)(
                f"{error} For sequences of different lengths, use ws.data.pad_sequences."
            ) from None
        self.length = shared_length(self.tensors)

    def walk(self) -> Iterator[int]:
        return iter(range(self.length))

    def read(self, key: Any) -> Any:
        return ws.tree.map(lambda tensor: tensor[key], self.tensors)

    def read_batch(self, keys: Sequence[Any] | ws.Tensor) -> Any:
        if isinstance(keys, ws.Tensor):
            return self.read(keys)
        rows = ws.Tensor(np.array(keys, np.int64))  # Our own, so they need none of the checks.
        return ws.tree.map(lambda tensor: apply(GATHER, tensor, rows), self.tensors)

    def rows(self, wanted: Any) -> list[ws.Tensor]:
        return [ws.arange(self.length)]


class Outside(Stage):
    """Elements that only Python can fetch."""

    def rows(self, wanted: Any) -> list[ws.Tensor]:
        raise TracingError(
            "Compiled code cannot read a file or a generator. Loop over the dataset in Python, "
            "and pass each batch to a compiled step."
        )


class Generated(Outside):
    length = None

    def __init__(self, generator: Callable[[], Iterable[Any]]) -> None:
        if not callable(generator):
            raise DataError(
                "from_generator calls a function for each pass. Pass the generator function "
                f"itself, not a {type(generator).__name__}, which one pass would use up."
            )
        self.generator = generator

    def walk(self) -> Iterator[Any]:
        return map(as_element, self.generator())

    def read(self, key: Any) -> Any:
        return key

    read_batch = Stage.read_each


def pad_sequences(
    sequences: Iterable[Sequence[Any]],
    maxlen: int | None = None,
    *,
    padding: str = "pre",
    truncating: str = "pre",
    value: Any = 0,
) -> np.ndarray:
    """Sequences of different lengths, such as the word numbers of reviews, as rows of one array.

    Each is filled with `value` or cut to `maxlen`, at its start ("pre") or its end ("post").
    """
    if not {padding, truncating} <= {"pre", "post"}:
        raise DataError(f'Pad and truncate "pre" or "post", not {padding!r} and {truncating!r}.')
    rows = [np.asarray(sequence) for sequence in sequences]
    filled = [row for row in rows if row.size]
    tails, dtypes = {row.shape[1:] for row in filled}, {row.dtype for row in filled}
    if len(tails) > 1 or any(not row.ndim or row.dtype.kind not in "biuf" for row in rows):
        raise DataError("pad_sequences takes sequences of numbers, or of equally long vectors.")
    width = max(map(len, rows), default=0) if maxlen is None else whole("maxlen", maxlen, 1)
    padded = np.full(
        (len(rows), width, *next(iter(tails), ())), value, np.result_type(value, *dtypes)
    )
    for target, row in zip(padded, rows, strict=True):
        if row.size:
            kept = row[-width:] if truncating == "pre" else row[:width]
            start = width - len(kept) if padding == "pre" else 0
            target[start : start + len(kept)] = kept
    return padded
