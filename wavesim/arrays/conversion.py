"""From Python and NumPy values to tensors, and promotion between them."""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from wavesim import devices
from wavesim.core import dtypes
from wavesim.core.dispatch import apply, is_plain, state
from wavesim.core.graph import Shape
from wavesim.core.operand import FUNCTIONS, Operand
from wavesim.core.placement import runs_on_gpu
from wavesim.core.tensor import Tensor
from wavesim.errors import DTypeError, ShapeError
from wavesim.ops.elementwise import ALIAS, convert
from wavesim.ops.linear import scalar
from wavesim.ops.transfer import to_device
from wavesim.tree import MAX_DEPTH

ArrayLike = Any  # A tensor, variable, NumPy array, number, or nested list of those.
Axes = int | Sequence[int] | None
_COMPARISONS = {np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal}
_WEAK = {float, int, complex}
_NUMBERS = {float: dtypes.FLOAT, int: dtypes.INT, bool: dtypes.BOOL, complex: np.dtype(complex)}


def array_function[F: Callable[..., Any]](*numpy_names: str, within: str = "") -> Callable[[F], F]:
    """Make a function serve tensors' methods, and NumPy's function of its name or these others.

    `within` names the submodule of NumPy that has it, if one does.
    """

    def register(function: F) -> F:
        for name in (function.__name__, *numpy_names):
            FUNCTIONS[f"{within}.{name}" if within else name] = function
        return function

    return register


def holds_operands(x: Any, depth: int = 0) -> bool:
    if not isinstance(x, list | tuple):
        return isinstance(x, Operand)
    if depth > MAX_DEPTH:
        raise ShapeError(f"Lists are nested more than {MAX_DEPTH} deep, or hold themselves.")
    plain = set(map(type, x)) <= _NUMBERS.keys()
    return not plain and any(holds_operands(item, depth + 1) for item in x)


@array_function()
def asarray(
    x: ArrayLike, dtype: Any = None, *, device: str | None = None, copy: bool | None = None
) -> Tensor:
    """A tensor with the values of `x`. Arrays are copied, so later edits to them do not show."""
    if type(x) is Tensor and dtype is device is None:
        return x
    if device is not None:
        return to_device(asarray(x, dtype, copy=copy), device)
    if isinstance(x, Operand):
        return x.read() if dtype is None else astype(x, dtype)
    if copy is False:
        raise ValueError("A tensor is immutable, so it can only be made from a copy.")
    if type(x) in _NUMBERS and (dtype is None or type(x) is not complex):
        tensor = scalar(x, _NUMBERS[type(x)] if dtype is None else dtypes.checked(dtype))
        tensor.weak = dtype is None
        return tensor
    if holds_operands(x):
        return asarray(FUNCTIONS["stack"](x), dtype)
    if devices.gpu is not None and state.trace is None and runs_on_gpu(()):
        array = numeric_array(x, dtype, copy=False)
        return Tensor(devices.gpu.upload(array)) if array.ndim else scalar(array, array.dtype)
    array = numeric_array(x, dtype, copy=True)
    return Tensor(array) if array.ndim else scalar(array, array.dtype)


def numeric_array(x: Any, dtype: Any = None, *, copy: bool) -> np.ndarray:
    if isinstance(x, np.ma.MaskedArray):
        raise DTypeError("A tensor has no mask. Fill the masked array first, with .filled().")
    try:
        array = np.asarray(x)
    except ValueError as error:
        raise ShapeError(f"The rows of a tensor must have equal lengths: {error}") from None
    if array.dtype.kind not in "biufc":
        found = f"{array.dtype} values" if array.ndim else repr(x)[:60]
        raise DTypeError(f"A tensor is made from numbers, not from {found}.")
    dtype = _target(array.dtype, array.dtype if dtype is None else dtype)
    return array.astype(dtype, order="C", copy=copy)


def _target(source: np.dtype, dtype: Any) -> np.dtype:
    dtype = dtypes.checked(dtype)
    if source.kind == "c" and dtype.kind not in "bc":
        raise DTypeError(
            f"Converting {source} to {dtype} would drop the imaginary part. Use ws.real or ws.abs."
        )
    return dtype


@array_function()
def astype(x: ArrayLike, dtype: Any, *, copy: bool = True, device: str | None = None) -> Tensor:
    """`x` converted to `dtype`. A gradient passes between floating types."""
    tensor = asarray(x)
    tensor = asarray(convert(tensor, _target(tensor.dtype, dtype)), device=device)
    return _alias(tensor, False) if tensor.weak else tensor


@array_function()
def _alias(x: Tensor, weak: bool) -> Tensor:
    """Another tensor object for the same value."""
    tensor = Tensor(x._data) if x._data is not None and is_plain() else apply(ALIAS, x)
    tensor.weak = weak
    return tensor


def real_only(x: Tensor, use: str) -> Tensor:
    if x.dtype.kind == "c":
        raise DTypeError(f"{use} needs real numbers, not {x.dtype}. Use ws.abs or ws.real first.")
    return x


def with_weakness(x: Tensor, weak: bool) -> Tensor:
    return x if x.weak == weak else _alias(x, weak)


def promote(items: Iterable[ArrayLike], function: Any = None) -> tuple[list[Tensor], bool]:
    """`items` as tensors of one dtype, and whether all were weak.

    With a NumPy ufunc, the dtype is the one that it computes in.
    """
    operands: list[Any] = []
    kinds: list[dtypes.Kind] = []
    weak = True
    for item in items:
        kind: Any = type(item)
        if kind not in _WEAK:
            if kind is np.ndarray and function is not None and is_plain():
                item = Tensor(numeric_array(item, copy=False))  # Nothing will keep it.
            elif kind is not Tensor:
                item = item.read() if isinstance(item, Operand) else asarray(item)
            kind = dtypes.kind_of(item) if item.weak else item.dtype
            weak = weak and item.weak
        kinds.append(kind)
        operands.append(item)
    dtype = dtypes.common(*kinds) if function is None else dtypes.computed_in(function, *kinds)
    if function in _COMPARISONS and dtype.kind in "iu" and int in kinds:
        dtype = dtypes.INT if dtype.itemsize < 8 else dtype  # The number need not fit the array.
    for place, x in enumerate(operands):
        if type(x) is not Tensor:
            operands[place] = scalar(x, dtype)
        elif x.dtype is not dtype:
            operands[place] = convert(x, dtype)
    return operands, weak


def broadcast_shapes(name: str, *shapes: Shape) -> Shape:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise ShapeError(
            f"{name} cannot broadcast the shapes {' and '.join(map(str, shapes))}: counted from "
            "the last axis, sizes must be equal or 1. Slice, pad or reshape one of them."
        ) from None


def as_shape(shape: int | Iterable[int]) -> Shape:
    if type(shape) is int:
        return (shape,)
    single = not isinstance(shape, Iterable) or getattr(shape, "ndim", 1) == 0
    sizes: Any = (shape,) if single else shape
    return tuple(operator.index(size) for size in sizes)


def as_axis(axis: int, ndim: int) -> int:
    axis = operator.index(axis)
    if not -ndim <= axis < ndim:
        raise ShapeError(f"There is no axis {axis} in a tensor with {ndim} axes.")
    return axis % ndim


def as_axes(axes: Axes, ndim: int) -> tuple[int, ...]:
    if axes is None:
        return tuple(range(ndim))
    found = tuple(as_axis(axis, ndim) for axis in as_shape(axes))
    if len(set(found)) < len(found):
        raise ShapeError(f"An axis is repeated in {axes}.")
    return found
