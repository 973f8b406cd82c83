"""Questions about data types."""

from typing import Any

import numpy as np

from wavesim.arrays.conversion import array_function
from wavesim.core import dtypes
from wavesim.core.operand import Operand


def _dtype(x: Any) -> Any:
    return x.dtype if isinstance(x, Operand | np.ndarray) else x


@array_function()
def result_type(*items: Any) -> np.dtype:
    """The dtype to which these tensors, numbers and dtypes promote."""
    weak = {float, int, complex}
    kinds = [dtypes.kind_of(x) if isinstance(x, Operand) else x for x in items]
    given = zip(kinds, items, strict=True)
    return np.result_type(*[k() if isinstance(x, Operand) and k in weak else k for k, x in given])


@array_function()
def can_cast(source: Any, to: Any, casting: Any = "safe") -> bool:
    """Whether a tensor or dtype converts to the dtype `to` without loss."""
    return np.can_cast(_dtype(source), to, casting)


def finfo(x: Any) -> Any:
    """The limits of a floating-point tensor or dtype."""
    return np.finfo(_dtype(x))


def iinfo(x: Any) -> Any:
    """The limits of an integer tensor or dtype."""
    return np.iinfo(_dtype(x))
