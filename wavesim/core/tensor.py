"""The tensor."""

from typing import TYPE_CHECKING, Any

import numpy as np

from wavesim.core.graph import Value
from wavesim.core.operand import Operand
from wavesim.devices import CPU, CUDA, DeviceArray
from wavesim.errors import TracingError

if TYPE_CHECKING:
    from wavesim.core.trace import Trace


class Tensor(Operand):
    """An immutable array. Make one with `ws.asarray`.

    A tensor that came from Python numbers alone is `weak`: it takes the precision of whatever it
    meets, as those numbers would in NumPy.
    """

    __slots__ = ("_data", "_tangents", "_trace", "_value", "dtype", "shape", "weak")

    def __init__(self, data: np.ndarray, weak: bool = False) -> None:
        self._data: np.ndarray | None = data
        self._value: Value | None = None
        self._trace: Trace | None = None
        self._tangents: dict[Any, Tensor] | None = None
        self.shape = data.shape
        self.dtype = data.dtype
        self.weak = weak

    def read(self) -> Tensor:
        return self

    @property
    def device(self) -> str:
        """Where the values are: "cpu" or "cuda"."""
        return CUDA if isinstance(self._data, DeviceArray) else CPU

    def _has_device(self) -> bool:
        return self._data is not None

    def __repr__(self) -> str:
        if self._data is None:
            return f"Tensor({self.type}, known only when the compiled code runs)"
        values = np.array2string(np.asarray(self._data), separator=", ", prefix="Tensor(")
        where = "" if self.device == CPU else f", device={self.device!r}"
        return f"Tensor({values}, dtype={self.dtype}{where})"

    def __str__(self) -> str:
        return repr(self) if self._data is None else str(np.asarray(self._data))

    def __copy__(self) -> Tensor:
        return self

    def __deepcopy__(self, memo: Any) -> Tensor:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Tensor, (np.asarray(self), self.weak)


def symbolic(value: Value, trace: Trace, data: np.ndarray | None = None) -> Tensor:
    """A tensor that stands for `value` while `trace` is recorded."""
    tensor = Tensor.__new__(Tensor)
    tensor._data, tensor._value, tensor._trace, tensor._tangents = data, value, trace, None
    tensor.shape, tensor.dtype, tensor.weak = value.shape, value.dtype, False
    return tensor


def data_of(tensor: Tensor) -> np.ndarray:
    if tensor._data is None:
        raise escaped(tensor)
    return tensor._data


def escaped(tensor: Tensor) -> TracingError:
    return TracingError(
        f"A tensor ({tensor.type}) from inside a compiled function or loop was used outside it, "
        "where it has no value. Return it, or keep it in a ws.Variable with assign()."
    )
