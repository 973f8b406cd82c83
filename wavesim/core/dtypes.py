"""The data types, and NumPy 2's rules for mixing them."""

import functools
from typing import Any

import numpy as np

from wavesim.errors import DTypeError

BOOL, INT, FLOAT = np.dtype(bool), np.dtype(np.int64), np.dtype(np.float64)
_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_INEXACT = ("float32", "float64", "complex64", "complex128")
SUPPORTED = {np.dtype(name): np.dtype(name) for name in ("bool", *_INTEGERS, *_INEXACT)}

# A dtype, or Python's own type for a weak value, which yields to any dtype of its kind.
Kind = Any
_WEAK = {"c": complex, "f": float, "i": int, "b": BOOL}


def kind_of(tensor: Any) -> Kind:
    return _WEAK[tensor.dtype.kind] if tensor.weak else tensor.dtype


def real_part(dtype: np.dtype) -> np.dtype:
    return np.finfo(dtype).dtype if dtype.kind == "c" else dtype


def can_hold(dtype: np.dtype, tensor: Any) -> bool:
    """Whether converting `tensor` to `dtype` would at most round it, as assigning does in NumPy."""
    return np.can_cast(common(kind_of(tensor), dtype), dtype, "same_kind")


def checked(dtype: Any) -> np.dtype:
    """`dtype` as one of ours, in this machine's byte order."""
    dtype = np.dtype(dtype)
    found = SUPPORTED.get(dtype)
    if found is None:
        found = SUPPORTED.get(dtype.newbyteorder("=")) if dtype.kind in "iufc" else None
    if found is None:
        raise DTypeError(
            f"Tensors hold bool, integer, {', '.join(_INEXACT)} values, not {dtype}. Convert first."
        )
    return found


@functools.cache
def common(*kinds: Kind) -> np.dtype:
    """The dtype that values of these kinds promote to."""
    return np.result_type(*[kind() if isinstance(kind, type) else kind for kind in kinds])


@functools.cache
def computed_in(function: np.ufunc, *kinds: Kind) -> np.dtype:
    """The dtype to which NumPy converts the operands of `function`."""
    try:
        dtype = function.resolve_dtypes((*[common(*kinds)] * len(kinds), None))[0]
    except TypeError:
        names = " and ".join(str(np.dtype(kind)) for kind in kinds)
        raise DTypeError(
            f"{function.__name__} does not take {names}. Convert with ws.astype."
        ) from None
    return SUPPORTED.get(dtype, np.dtype(np.float32))  # NumPy would use float16 for small integers.
