"""Reading and writing at positions that are themselves tensors.

The indices are int64, lie in bounds, have one shape and address the leading axes.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from wavesim.core.dispatch import apply
from wavesim.core.graph import Params, Type
from wavesim.core.tensor import Tensor
from wavesim.ops.elementwise import where
from wavesim.ops.linear import Linear, zeros
from wavesim.ops.movement import IOTA, reshape


class _Gather(Linear):
    operands = 1
    looks_up = True

    def evaluate(self, arrays: Sequence[np.ndarray], params: Params) -> Sequence[Any]:
        picked = arrays[0][tuple(arrays[1:])]
        return (picked if arrays[1].ndim else np.array(picked),)

    def infer(self, types: Sequence[Type], params: Params) -> Sequence[Type]:
        return (Type(types[1].shape + types[0].shape[len(types) - 1 :], types[0].dtype),)

    def transpose(
        self, g: Tensor, inputs: Sequence[Tensor], position: int, params: Params
    ) -> Tensor:
        return apply(SCATTER, zeros(inputs[0].type), g, *inputs[1:], add=True)


class _Scatter(Linear):
    """The first input with the second added or written at the indices. The last write wins."""

    operands = 2

    def evaluate(self, arrays: Sequence[np.ndarray], params: Params) -> Sequence[Any]:
        result = np.array(arrays[0], order="C")
        if params["add"]:
            np.add.at(result, tuple(arrays[2:]), arrays[1])
        else:
            result[tuple(arrays[2:])] = arrays[1]
        return (result,)

    def infer(self, types: Sequence[Type], params: Params) -> Sequence[Type]:
        return types[:1]

    def transpose(
        self, g: Tensor, inputs: Sequence[Tensor], position: int, params: Params
    ) -> Tensor:
        _, updates, *indices = inputs
        if position == 0:
            return (
                g if params["add"] else apply(SCATTER, g, zeros(updates.type), *indices, add=False)
            )
        picked = apply(GATHER, g, *indices)
        if params["add"] or indices[0].size <= 1:
            return picked
        # Where an index repeats, only the write that won has any effect.
        turn = reshape(apply(IOTA, size=indices[0].size), indices[0].shape)
        board = zeros(Type(g.shape[: len(indices)], turn.dtype))
        won = apply(GATHER, apply(SCATTER, board, turn, *indices, add=False), *indices) == turn
        return where(reshape(won, won.shape + (1,) * (picked.ndim - won.ndim)), picked, 0)


GATHER, SCATTER = _Gather("gather"), _Scatter("scatter")
