"""Running on several ranks, as with `mpiexec -n 4 python script.py`. Alone, all of it works too.

`ws.map` and simulations share out their work by themselves. These are for the code round them.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from wavesim import settings, world
from wavesim.arrays.conversion import asarray
from wavesim.core import dtypes
from wavesim.core.dispatch import apply
from wavesim.core.graph import Type
from wavesim.core.operand import Operand
from wavesim.core.tensor import Tensor
from wavesim.core.trace import is_tracing
from wavesim.mpi import arrays, launch
from wavesim.mpi.splits import Split
from wavesim.ops.transfer import SPLIT

__all__ = ["entered_by_first", "from_rows", "is_on", "largest", "on_first", "rank", "size", "split"]

launch.join()


def rank() -> int:
    """This process's number among the ranks, from 0."""
    return 0 if world.joined() is None else arrays.ranks().rank


def size() -> int:
    """The number of ranks."""
    return 1 if world.joined() is None else arrays.ranks().size


def is_on() -> bool:
    """Whether ranks work together here: there are several, and `ws.options(mpi=)` allows it."""
    return settings.current.get().mpi and size() > 1


def largest[T](value: T) -> T:
    """The largest of the ranks' numbers, by which all can make one decision."""
    if not is_on():
        return value
    arrays.ranks().meet("comparing numbers")
    return max(arrays.ranks().each(value))  # type: ignore[type-var]


def on_first[T](work: Callable[..., T], /, *arguments: Any, **keywords: Any) -> T:
    """Have rank 0 alone call `work`, as for a file, and give every rank its result or its error.

    All ranks must call this. The others wait, and send any split tensor that `work` reads.
    """
    if not is_on():
        return work(*arguments, **keywords)
    with settings.options(mpi=False):
        return arrays.serving(lambda: work(*arguments, **keywords))


@contextlib.contextmanager
def entered_by_first(context: Callable[[], Any]) -> Iterator[None]:
    """A block round which rank 0 alone enters the context manager that `context` gives."""
    with contextlib.ExitStack() as stack:
        on_first(lambda: stack.enter_context(context()) is None)
        yield
        on_first(stack.close)


def from_rows(shape: tuple[int, ...], dtype: Any, read: Callable[[slice], Any]) -> Tensor:
    """A tensor from `read(rows)`, which gives those rows of its first axis.

    If the tensor is large, each rank reads and holds only its own rows.
    """
    type = Type(shape, dtypes.checked(dtype))
    if not is_on() or not arrays.is_large(shape) or is_tracing():
        return asarray(read(slice(0, shape[0])), dtype)
    how = Split.even(shape)

    def own() -> arrays.Held:
        boxes = arrays.owned(shape, how)
        return {box: np.array(read(slice(*box[0])), type.dtype, order="C") for box in boxes}

    held = arrays.ranks().together(f"reading its rows of {type}", own)
    return Tensor(arrays.SplitArray(type, how, held))  # type: ignore[arg-type]


def split(x: Any, dtype: Any = None) -> Tensor:
    """`x` as a tensor whose first axis is shared out among the ranks, and so is all work on it.

    Of a large NumPy array, memory map or HDF5 dataset, each rank copies only its own rows.
    """
    if not is_on() or not np.shape(x) or 0 in np.shape(x):
        return asarray(x, dtype)
    if not isinstance(x, Operand) and arrays.is_large(getattr(x, "shape", ())):
        if type(x) is np.ndarray and not is_tracing():
            arrays.ranks().meet(f"splitting {Type(x.shape, x.dtype)}", arrays.checksum([x]))
        x = from_rows(x.shape, dtype or x.dtype, x.__getitem__)
    x = asarray(x, dtype)
    return x if isinstance(x._data, arrays.SplitArray) else apply(SPLIT, x, axis=-x.ndim)
