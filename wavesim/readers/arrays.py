"""Arrays in .npy files and raw binary files."""

import math
import os
from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import DTypeLike

from wavesim.readers.errors import ReadError, printable, quoted
from wavesim.readers.files import PathLike, opened

_NUMERIC = "biufc"


def read_npy(path: PathLike) -> np.ndarray:
    """The numbers in a .npy file, in this machine's byte order. Nothing is ever unpickled."""
    with opened(path):
        try:
            # Mapping checks the declared shape against the file before any memory is taken.
            mapped = np.lib.format.open_memmap(os.fspath(path), mode="r")
        except (ValueError, OverflowError, SyntaxError) as error:
            raise ReadError(
                f"{printable(path)} is not a whole .npy array of numbers ({quoted(error)}). "
                "Write one with numpy.save."
            ) from error
        fields = [mapped.dtype[name] for name in mapped.dtype.names or ()] or [mapped.dtype]
        if any(field.kind not in _NUMERIC for field in fields):
            raise ReadError(
                f"{printable(path)} holds {quoted(mapped.dtype)}, so it is not an array of numbers."
            )
        return np.array(mapped, mapped.dtype.newbyteorder("="))


def read_raw(
    path: PathLike,
    shape: int | Sequence[int],
    *,
    dtype: DTypeLike = "<f4",
    order: Literal["C", "F"] = "C",
    offset: int = 0,
) -> np.ndarray:
    """The numbers in a file with no header of its own, in this machine's byte order.

    Args:
        path: The file, whose size must be exactly what the other arguments imply.
        shape: The array's shape. One length may be -1, to take it from the file's size.
        dtype: Of the stored numbers: little-endian float32 by default, and ">f4" for big-endian.
        order: "C" if the last axis varies fastest in the file, and "F" if the first does.
        offset: Bytes to skip at the start.
    """
    lengths = tuple(np.atleast_1d(shape).tolist())
    whole = all(type(n) is int and (n > 0 or n == -1) for n in lengths)
    if not whole or lengths.count(-1) > 1 or offset < 0 or order not in ("C", "F"):
        raise ReadError(
            "read_raw takes a shape of positive whole numbers with at most one -1, an offset of "
            f"at least 0 and the order 'C' or 'F', not {shape!r}, {offset!r} and {order!r}."
        )
    stored = _numeric_type(dtype)
    needed = abs(math.prod(lengths)) * stored.itemsize
    with opened(path) as file:
        size = os.fstat(file.fileno()).st_size - offset
        if size != needed and (-1 not in lengths or size <= 0 or size % needed):
            raise ReadError(
                f"{printable(path)} has {max(size, 0):,} bytes{' past the offset' * (offset > 0)}, "
                f"but {stored.name} of shape {lengths} takes {'a multiple of ' * (-1 in lengths)}"
                f"{needed:,}. Check the shape and the dtype, and that the file is not cut off."
            )
        values = np.fromfile(file, stored, offset=offset)
    return values.astype(stored.newbyteorder("="), copy=False).reshape(lengths, order=order)


def _numeric_type(dtype: DTypeLike) -> np.dtype:
    try:
        if np.dtype(dtype).kind in _NUMERIC:
            return np.dtype(dtype)
    except TypeError:
        pass
    raise ReadError(f"read_raw takes a dtype of numbers, such as '<f4' or '>i2', not {dtype!r}.")
