"""Reductions over chosen axes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from wavesim.core.dispatch import apply, bind
from wavesim.core.graph import Params, Shape, Type
from wavesim.core.op import Derivatives, Op
from wavesim.core.tensor import Tensor
from wavesim.ops.elementwise import ADD, MAXIMUM, MINIMUM, Elementwise, convert, scale
from wavesim.ops.linear import Linear, broadcast
from wavesim.ops.movement import reshape

_WIDE = {"f": np.dtype(np.float64), "c": np.dtype(np.complex128)}


def kept_shape(shape: Shape, axes: Sequence[int]) -> Shape:
    return tuple(1 if axis in axes else size for axis, size in enumerate(shape))


class Reduction(Op):
    """Combine the items along `axes`, which leave the shape, with an elementwise op."""

    def __init__(self, name: str, combine: Elementwise) -> None:
        super().__init__(name)
        self.combine = combine

    def accumulator(self, dtype: np.dtype) -> np.dtype:
        return dtype

    def identity(self, dtype: np.dtype) -> Any:
        raise NotImplementedError

    def evaluate(self, arrays: Sequence[np.ndarray], params: Params) -> Sequence[Any]:
        (x,) = arrays
        function: Any = self.combine.function
        return (x.dtype.type(function.reduce(x, params["axes"], self.accumulator(x.dtype))),)

    def infer(self, types: Sequence[Type], params: Params) -> Sequence[Type]:
        shape, dtype = types[0]
        return (
            Type(tuple(n for axis, n in enumerate(shape) if axis not in params["axes"]), dtype),
        )


class _Sum(Reduction, Linear):
    def accumulator(self, dtype: np.dtype) -> np.dtype:
        # A float32 sum over a grid would lose most of its digits.
        return _WIDE.get(dtype.kind, dtype)

    def identity(self, dtype: np.dtype) -> Any:
        return 0

    def transpose(
        self, g: Tensor, inputs: Sequence[Tensor], position: int, params: Params
    ) -> Tensor:
        shape = inputs[0].shape
        return broadcast(reshape(g, kept_shape(shape, params["axes"])) if g.ndim else g, shape)


class _Extreme(Reduction):
    """The largest or smallest item. Items that tie share the derivative evenly."""

    def identity(self, dtype: np.dtype) -> Any:
        limits: tuple[Any, Any] = (False, True) if dtype.kind == "b" else (-np.inf, np.inf)
        if dtype.kind in "iu":
            limits = np.iinfo(dtype).min, np.iinfo(dtype).max
        return limits[self.combine is MINIMUM]

    def _shares(self, x: Tensor, result: Tensor, axes: tuple[int, ...]) -> Tensor:
        kept = kept_shape(x.shape, axes)
        chosen = convert(x == reshape(result, kept), x.dtype)
        return chosen / reshape(apply(SUM, chosen, axes=axes), kept)

    def jvp(
        self, inputs: Sequence[Tensor], tangents: Derivatives, params: Params
    ) -> tuple[Sequence[Tensor], Derivatives]:
        (result,), (tangent,) = bind(self, inputs, params), tangents
        assert tangent is not None
        shares = self._shares(inputs[0], result, params["axes"])
        return (result,), bind(SUM, [scale(shares, tangent)], params)

    def vjp(
        self,
        inputs: Sequence[Tensor],
        outputs: Sequence[Tensor],
        cotangents: Derivatives,
        wanted: Sequence[bool],
        params: Params,
    ) -> Derivatives:
        (spread,) = SUM.vjp(inputs, outputs, cotangents, wanted, params)
        assert spread is not None
        return (scale(spread, self._shares(inputs[0], outputs[0], params["axes"])),)


SUM, MAX, MIN = _Sum("sum", ADD), _Extreme("max", MAXIMUM), _Extreme("min", MINIMUM)
