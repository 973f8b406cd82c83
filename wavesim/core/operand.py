"""The operators, methods and NumPy protocols that tensors and variables share.

Each one forwards to the array function of the same name, so none has logic of its own.
"""

import math
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from wavesim import devices
from wavesim.core.deferring import Pending, deferrable
from wavesim.core.graph import Shape, Type
from wavesim.core.placement import refuse_mixed
from wavesim.errors import DTypeError, ShapeError

if TYPE_CHECKING:
    from wavesim.core.tensor import Tensor

# Filled by the layers above, under our names and NumPy's.
FUNCTIONS: dict[str, Callable[..., Any]] = {}


def _method(name: str, *, reflected: bool = False) -> Callable[..., Tensor]:
    def method(*arguments: Any, **options: Any) -> Tensor:
        given = arguments[::-1] if reflected else arguments
        if devices.gpu is not None:
            refuse_mixed(arguments)
        try:
            return FUNCTIONS[name](*given, **options)
        except Pending:
            return deferrable(FUNCTIONS[name])(*given, **options)

    method.__doc__ = f"The same as `ws.{name}`."
    return method


def _operators(name: str) -> tuple[Callable[[Any, Any], Tensor], Callable[[Any, Any], Tensor]]:
    return _method(name), _method(name, reflected=True)


class Operand:
    """Anything that stands for a tensor in array code."""

    __slots__ = ()
    shape: Shape
    dtype: np.dtype
    weak: bool

    def read(self) -> Tensor:
        """The tensor that this stands for now."""
        raise NotImplementedError

    @property
    def device(self) -> str:
        """Where the values are: "cpu" or "cuda"."""
        return devices.CPU

    @property
    def type(self) -> Type:
        """The shape and the dtype together, which is all that a trace knows of the values."""
        return Type(self.shape, self.dtype)

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of items."""
        return math.prod(self.shape)

    T, mT = property(_method("transpose")), property(_method("matrix_transpose"))
    real, imag = property(_method("real")), property(_method("imag"))

    @property
    def at(self) -> Any:
        """`x.at[index].set(v)` and `.add(v)`: a copy of `x` with those items changed."""
        return FUNCTIONS["_at"](self)

    def numpy(self) -> np.ndarray:
        """A copy of the values as a NumPy array. No gradient flows through it."""
        return FUNCTIONS["_concrete"](self.read(), np.array, ".numpy()", explicit=True)

    def item(self) -> Any:
        """The single value as a Python number. No gradient flows through it."""
        return self._scalar(lambda number: number, ".item()", explicit=True)

    def tolist(self) -> Any:
        """The values as nested Python lists. No gradient flows through them."""
        return self.numpy().tolist()

    def _scalar(self, convert: Callable[[Any], Any], use: str, *, explicit: bool) -> Any:
        if self.size != 1:
            raise ShapeError(
                f"{use} needs a single value, but the tensor has shape {self.shape}. "
                "Reduce it with ws.any, ws.all or ws.sum, or choose per item with ws.where."
            )
        return FUNCTIONS["_concrete"](
            self.read(), lambda array: convert(array.item()), use, explicit=explicit
        )

    def __bool__(self) -> bool:
        return self._scalar(bool, "A Python `if`, `while`, `and`, `or` or `not`", explicit=True)

    def __int__(self) -> int:
        return self._scalar(int, "int()", explicit=True)

    def __float__(self) -> float:
        return self._scalar(float, "float() or a function from `math`", explicit=False)

    def __complex__(self) -> complex:
        return self._scalar(complex, "complex()", explicit=False)

    def __round__(self, digits: int | None = None) -> Any:
        return self._scalar(lambda number: round(number, digits), "round()", explicit=True)

    def __floor__(self) -> int:
        return self._scalar(math.floor, "math.floor()", explicit=True)

    def __ceil__(self) -> int:
        return self._scalar(math.ceil, "math.ceil()", explicit=True)

    def __index__(self) -> int:
        if self.dtype.kind not in "iu" or self.shape:
            raise DTypeError(f"A size, count or index must be one integer, not {self.type}.")
        return self._scalar(int, "The built-in range, a size or a list index", explicit=True)

    def __format__(self, specification: str) -> str:
        if not specification:
            return str(self)
        return self._scalar(lambda x: format(x, specification), "Formatting", explicit=True)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("A tensor is immutable, so NumPy can only have a copy of it.")
        return FUNCTIONS["_concrete"](
            self.read(), lambda array: np.array(array, dtype), "np.asarray()", explicit=False
        )

    def __dlpack__(self, **options: Any) -> Any:
        if self.device == devices.CUDA:
            return devices.gpu.card.export(FUNCTIONS["_shared"](self.read()), **options)
        return self.__array__(copy=options.get("copy")).__dlpack__(**options | {"copy": None})

    def __dlpack_device__(self) -> tuple[int, int]:
        like = devices.gpu.token._data.array if self.device == devices.CUDA else np.empty(0)
        return like.__dlpack_device__()

    def __array_namespace__(self, *, api_version: str | None = None) -> Any:
        return sys.modules["wavesim"]

    def to_device(self, device: str) -> Tensor:
        """This tensor on `device`."""
        return FUNCTIONS["asarray"](self, device=device)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if "out" in options:
            raise DTypeError(
                "A NumPy array cannot be updated in place with a tensor. "
                "Write `a = a + x` rather than `a += x`, or take the values out with .numpy()."
            )
        if method != "__call__" or options or ufunc.__name__ not in FUNCTIONS:
            return _with_numpy(getattr(ufunc, method), f"np.{ufunc.__name__}", inputs, options)
        return _method(ufunc.__name__)(*inputs)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        name = f"{function.__module__}.{function.__name__}".removeprefix("numpy.")
        if name in FUNCTIONS:
            return _method(name)(*arguments, **options)
        return _with_numpy(function, f"np.{name}", arguments, options)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("A tensor with no axes has no length.")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        tensor = self.read()
        return (tensor[row] for row in range(len(self)))

    def __setitem__(self, index: Any, value: Any) -> None:
        raise TypeError(
            "Items cannot be assigned in place. Write `x = x.at[index].set(value)`, "
            "or for a Variable `v.assign(v.at[index].set(value))`."
        )

    def reshape(self, *shape: Any) -> Tensor:
        """The same as `ws.reshape`."""
        return _method("reshape")(self, shape[0] if len(shape) == 1 else shape)

    def __eq__(self, other: object) -> Tensor:  # type: ignore[override]
        return _method("equal")(self, other) if _is_array_like(other) else NotImplemented

    def __ne__(self, other: object) -> Tensor:  # type: ignore[override]
        return _method("not_equal")(self, other) if _is_array_like(other) else NotImplemented

    __hash__ = object.__hash__
    __add__, __radd__ = _operators("add")
    __sub__, __rsub__ = _operators("subtract")
    __mul__, __rmul__ = _operators("multiply")
    __truediv__, __rtruediv__ = _operators("divide")
    __floordiv__, __rfloordiv__ = _operators("floor_divide")
    __mod__, __rmod__ = _operators("remainder")
    __pow__, __rpow__ = _operators("pow")
    __matmul__, __rmatmul__ = _operators("matmul")
    __and__, __rand__ = _operators("bitwise_and")
    __or__, __ror__ = _operators("bitwise_or")
    __xor__, __rxor__ = _operators("bitwise_xor")
    __lshift__, __rlshift__ = _operators("bitwise_left_shift")
    __rshift__, __rrshift__ = _operators("bitwise_right_shift")
    __lt__, __gt__ = _operators("less")
    __le__, __ge__ = _operators("less_equal")
    __getitem__ = _method("_getitem")
    __neg__ = _method("negative")
    __pos__ = _method("positive")
    __abs__ = _method("abs")
    __invert__ = _method("bitwise_invert")
    astype = _method("astype")
    ravel = flatten = _method("ravel")
    squeeze = _method("squeeze")
    conj = conjugate = _method("conj")
    prod = _method("prod")
    cumsum = _method("cumsum")
    round = _method("round")
    dot = _method("dot")
    clip = _method("clip")
    sum = _method("sum")
    mean = _method("mean")
    std = _method("std")
    var = _method("var")
    max = _method("max")
    min = _method("min")
    argmax = _method("argmax")
    argmin = _method("argmin")
    any = _method("any")
    all = _method("all")


def _is_array_like(item: object) -> bool:
    return isinstance(item, Operand | int | float | complex | list | tuple) or hasattr(
        item, "__array__"
    )


def _with_numpy(function: Callable[..., Any], name: str, arguments: Any, options: Any) -> Any:
    """Run a NumPy function that we lack on plain values, which raises if a gradient is at stake."""

    def plain(item: Any) -> Any:
        if isinstance(item, list | tuple):
            return type(item)(plain(part) for part in item)
        if isinstance(item, Operand):
            return FUNCTIONS["_concrete"](item.read(), np.array, name, explicit=False)
        return item

    return function(*plain(tuple(arguments)), **{key: plain(v) for key, v in options.items()})
