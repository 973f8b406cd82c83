"""The data of `fit`, `evaluate` and `predict`, from arrays or from a dataset."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from wavesim.data import Dataset
from wavesim.nn.options import count
from wavesim.optimizers import TrainingError, fraction

_BATCH_SIZE = 32


def unpacked(batch: Any, *, targets: bool = True) -> tuple[Any, Any, Any]:
    """The inputs, targets and sample weights in a batch."""
    parts = batch if isinstance(batch, tuple) else (batch,)
    if len(parts) > 3 or (targets and (len(parts) < 2 or parts[1] is None)):
        raise TrainingError(
            "There are no targets. Pass x and y, or a dataset of (x, y) or (x, y, sample_weight)."
        )
    x, y, sample_weight = (*parts, None, None)[:3]
    return x, y, sample_weight


class Batches:
    def __init__(self, x: Any, y: Any, sample_weight: Any, batch_size: int | None) -> None:
        self._size = None
        if isinstance(batches := x, Iterator):
            x = Dataset.from_generator(lambda: batches)
        if isinstance(x, Dataset):
            if any(option is not None for option in (y, sample_weight, batch_size)):
                raise TrainingError(
                    "A dataset gives its own targets, weights and batches. Leave out y, "
                    "sample_weight and batch_size, and use dataset.batch(size)."
                )
            self._data = x
        else:
            self._size = count("batch_size", _BATCH_SIZE if batch_size is None else batch_size)
            self._data = Dataset.from_tensor_slices((_inputs(x), _inputs(y), sample_weight))

    def dataset(self, seed: int | None = None) -> Dataset:
        """The batches. Arrays are shuffled if there is a seed."""
        data = self._data
        if self._size is None:
            return data
        return (data if seed is None else data.shuffle(seed=seed)).batch(self._size)

    def stream(self, passing: Callable[[], Iterable[Any]]) -> Iterator[Any]:
        """The batches of a dataset once, and those of arrays again and again."""
        passes = itertools.count() if self._size and len(self._data) else range(1)
        return (batch for _ in passes for batch in passing())

    def expect_an_end(self, remedy: str) -> Batches:
        if self._data.cardinality() == math.inf:
            raise TrainingError(f"The dataset repeats for ever. Use {remedy}.")
        return self

    def validation(self, data: Any, split: float) -> Batches | None:
        """The batches to validate on, which with a `split` are taken away from these."""
        if fraction("validation_split", split):
            if self._size is None or data is not None:
                raise TrainingError("validation_split needs arrays, and no validation_data.")
            kept = int(len(self._data) * (1 - split))
            rest = self._data.skip(kept).batch(self._size)
            self._data, data = self._data.take(kept), rest
        if data is None:
            return None
        if isinstance(data, Dataset):
            return Batches(data, None, None, None).expect_an_end("validation_data.take(n)")
        return Batches(*unpacked(tuple(data)), self._size)


def _inputs(values: Any) -> Any:
    """As in Keras, a list of arrays is several inputs, which a dataset would take for rows."""
    several = isinstance(values, list) and values and all(getattr(x, "ndim", 0) for x in values)
    return tuple(values) if several else values
