"""`Dataset`: the public face of a pipeline."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

import wavesim as ws
from wavesim.data import steps
from wavesim.data.hdf5 import Hdf5Rows
from wavesim.data.sources import Generated, Slices
from wavesim.data.stage import DataError, Stage, whole
from wavesim.errors import DTypeError, TracingError
from wavesim.storage import PathLike
from wavesim.tracing.loop_statements import CompiledIterable, Stretch

AUTOTUNE = -1


def _or_all(name: str, count: int | None, least: int = 0) -> Any:
    return math.inf if count is None or count == -1 else whole(name, count, least)


class Dataset(CompiledIterable):
    """A sequence of elements, each a tensor or a tuple or dict of them, to loop over at will.

    Start with one of the `from_` methods. Every other method gives a new dataset.
    """

    def __init__(self, stage: Stage) -> None:
        if not isinstance(stage, Stage):
            raise DataError(
                "Make a dataset with Dataset.from_tensor_slices or another from_ method."
            )
        self._stage = stage

    @staticmethod
    def from_tensor_slices(tensors: Any) -> Dataset:
        """The rows of an array, or of a tuple or dict of arrays of one length. It copies them."""
        return Dataset(Slices(tensors))

    @staticmethod
    def from_hdf5(path: PathLike, names: Any) -> Dataset:
        """The rows of arrays in an HDF5 file, read as they are needed.

        `names` is an array's name, or a tuple or dict of names. Links, data kept in other files,
        and arrays that declare more than the file can hold are refused.
        """
        return Dataset(Hdf5Rows(path, names))

    @staticmethod
    def from_generator(generator: Callable[[], Iterable[Any]]) -> Dataset:
        """What `generator()` yields. It is called once for each pass."""
        return Dataset(Generated(generator))

    @staticmethod
    def range(*bounds: int) -> Dataset:
        """The numbers of the built-in `range`."""
        return Dataset(Slices(ws.arange(*bounds)))

    def shuffle(
        self,
        buffer_size: int | None = None,
        seed: int | None = None,
        reshuffle_each_iteration: bool = True,
    ) -> Dataset:
        """The elements in random order: any order, or with each within `buffer_size` of its place.

        With no `seed`, one is drawn from `ws.random`.
        """
        window = _or_all("buffer_size", buffer_size, 1)
        return Dataset(steps.Shuffled(self._stage, window, seed, reshuffle_each_iteration))

    def batch(self, batch_size: int, drop_remainder: bool = False) -> Dataset:
        """The elements stacked `batch_size` at a time. The last batch may be shorter."""
        size = whole("batch_size", batch_size, 1)
        return Dataset(steps.Batched(self._stage, size, drop_remainder))

    def map(
        self, function: Callable[..., Any], *, num_parallel_calls: int | None = None
    ) -> Dataset:
        """`function` of each element, with a tuple's items as its arguments.

        It runs as plain Python each time. `num_parallel_calls` is a hint that changes nothing.
        """
        return Dataset(steps.Mapped(self._stage, function))

    def repeat(self, count: int | None = None) -> Dataset:
        """`count` passes one after another, or passes for ever."""
        return Dataset(steps.Repeated(self._stage, _or_all("count", count)))

    def take(self, count: int) -> Dataset:
        """The first `count` elements."""
        return Dataset(steps.Sliced(self._stage, 0, _or_all("count", count)))

    def skip(self, count: int) -> Dataset:
        """All but the first `count` elements."""
        return Dataset(steps.Sliced(self._stage, whole("count", count, 0), math.inf))

    def prefetch(self, buffer_size: int = AUTOTUNE) -> Dataset:
        """The same elements, which a thread prepares ahead. Its errors are raised in their turn."""
        ahead = 2 if buffer_size == AUTOTUNE else whole("buffer_size", buffer_size, 0)
        return Dataset(steps.Prefetched(self._stage, ahead)) if ahead else self

    def cardinality(self) -> Any:
        """The number of elements: `math.inf` if they never end, and None if it is unknown."""
        return self._stage.length

    def as_numpy_iterator(self) -> Iterator[Any]:
        """One pass, with NumPy arrays for tensors."""
        return (ws.tree.map(np.asarray, element) for element in self)

    def _shuffles(self) -> list[ws.random.Generator]:
        found, stage = [], self._stage
        while hasattr(stage, "source"):
            found += [stage.generator] if isinstance(stage, steps.Shuffled) else []
            stage = stage.source
        return found

    @property
    def state(self) -> Sequence[Any]:
        """What fixes the order of later passes, for `ws.save`. Assign it to go on from there."""
        return [generator.state for generator in self._shuffles()]

    @state.setter
    def state(self, state: Sequence[Any]) -> None:
        if len(state) != len(shuffles := self._shuffles()):
            raise DataError(f"The state is for {len(state)} shuffles, not {len(shuffles)}.")
        for generator, saved in zip(shuffles, state, strict=True):
            generator.state = saved

    def stretches(self) -> list[Stretch]:
        """One pass as compiled loops: for each, its count and the element at an index."""
        read = self._stage.read
        return [
            (len(rows), lambda index, rows=rows: read(rows[index]))  # type: ignore[misc]
            for rows in self._stage.rows(math.inf)
            if len(rows)
        ]

    def __iter__(self) -> Iterator[Any]:
        if ws.is_tracing():
            raise TracingError(
                "A dataset compiles only as `for batch in dataset:`, in a function whose source "
                "Python can find: not in a comprehension, enumerate, zip or next. Or loop in "
                "Python, and pass each batch to a compiled step."
            )
        return self._stage.elements()

    def __len__(self) -> int:
        if self._stage.length in (None, math.inf):
            raise DTypeError("This dataset has no known end, so no length. See cardinality().")
        return self._stage.length

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return f"<Dataset with cardinality {self._stage.length}>"
