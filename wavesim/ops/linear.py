"""What linear ops share: each is its own tangent rule, and needs only a transpose."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from wavesim.core.dispatch import apply, bind, state
from wavesim.core.graph import Params, Shape, Type, Value
from wavesim.core.op import CONSTANT, Derivatives, Op, constant_of, constant_params
from wavesim.core.operand import FUNCTIONS
from wavesim.core.tensor import Tensor


class Linear(Op):
    """An op that is linear in its first `operands` inputs together; the rest only steer it."""

    operands: int | None = None  # All of them.
    has_real_weights = True  # Whether it acts on real and imaginary parts apart.

    def transpose(
        self, g: Tensor, inputs: Sequence[Tensor], position: int, params: Params
    ) -> Tensor:
        """The cotangent of `inputs[position]`, given the cotangent `g` of the result."""
        raise NotImplementedError

    def jvp(
        self, inputs: Sequence[Tensor], tangents: Derivatives, params: Params
    ) -> tuple[Sequence[Tensor], Derivatives]:
        count = len(inputs[: self.operands])
        moved = [*filled(tangents[:count], inputs[:count]), *inputs[count:]]
        return bind(self, inputs, params), bind(self, moved, params)

    def vjp(
        self,
        inputs: Sequence[Tensor],
        outputs: Sequence[Tensor],
        cotangents: Derivatives,
        wanted: Sequence[bool],
        params: Params,
    ) -> Derivatives:
        (g,) = cotangents
        assert g is not None
        if len(inputs) == 1:
            return (self.transpose(g, inputs, 0, params),)
        count = len(inputs[: self.operands])
        return [
            self.transpose(g, inputs, position, params) if want and position < count else None
            for position, want in enumerate(wanted)
        ]


class Bilinear(Linear):
    """An op that is linear in each of its two inputs apart."""

    has_real_weights, reads_memory = False, True

    def jvp(
        self, inputs: Sequence[Tensor], tangents: Derivatives, params: Params
    ) -> tuple[Sequence[Tensor], Derivatives]:
        (x, y), (dx, dy) = inputs, tangents
        terms = [
            apply(self, a, b) for a, b in ((dx, y), (x, dy)) if a is not None and b is not None
        ]
        return bind(self, inputs, params), (sum(terms[1:], terms[0]),)


class _Broadcast(Linear):
    def evaluate(self, arrays: Sequence[np.ndarray], params: Params) -> Sequence[Any]:
        (x,), shape = arrays, params["shape"]
        if x.shape:
            return (np.broadcast_to(x, shape),)
        return (np.ndarray(shape, x.dtype, x, 0, (0,) * len(shape)),)  # The same, much sooner.

    def infer(self, types: Sequence[Type], params: Params) -> Sequence[Type]:
        return (Type(params["shape"], types[0].dtype),)

    def transpose(
        self, g: Tensor, inputs: Sequence[Tensor], position: int, params: Params
    ) -> Tensor:
        return unbroadcast(g, inputs[0].shape)


BROADCAST = _Broadcast("broadcast")


def broadcast(x: Tensor, shape: Shape) -> Tensor:
    return x if x.shape == shape else apply(BROADCAST, x, shape=shape)


def unbroadcast(g: Tensor, shape: Shape) -> Tensor:
    """Sum `g` over the axes along which `shape` was broadcast to it."""
    if g.shape == shape:
        return g
    if not shape and 0 not in g.shape:
        return apply(Op.registry["sum"], g, axes=tuple(range(len(g.shape))))
    padded = (1,) * (g.ndim - len(shape)) + shape
    axes = tuple(axis for axis, size in enumerate(padded) if size != g.shape[axis])
    return FUNCTIONS["reshape"](FUNCTIONS["sum"](g, axes), shape)


def scalar(number: Any, dtype: np.dtype) -> Tensor:
    data = np.array(number, dtype)
    if state.trace is None:
        return Tensor(data)
    return state.trace.add(CONSTANT, (), constant_params(data))[0]


def zeros(type: Type) -> Tensor:
    return broadcast(scalar(0, type.dtype), type.shape)


def filled(derivatives: Derivatives, like: Sequence[Tensor]) -> list[Tensor]:
    """`derivatives` with explicit zeros for the missing ones."""
    return [zeros(x.type) if d is None else d for d, x in zip(derivatives, like, strict=True)]


def uniform_value(value: Value) -> np.ndarray | None:
    """The constant that fills `value`, if one does."""
    while (node := value.made_by(BROADCAST)) is not None:
        value = node.inputs[0]
    return constant_of(value)
