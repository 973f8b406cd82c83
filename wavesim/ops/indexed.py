"""Reading and writing at positions that are themselves tensors.

The indices are int64, lie in bounds, have one shape and address the leading axes.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from wavesim.core import dtypes
from wavesim.core.dispatch import apply
from wavesim.core.graph import Params, Shape, Type
from wavesim.core.tensor import Tensor
from wavesim.ops.elementwise import where
from wavesim.ops.library import ARGSORT
from wavesim.ops.linear import Linear, zeros
from wavesim.ops.movement import IOTA, reshape

_CELLS_PER_SORTED = 64  # Sorting an index takes about as long as clearing so many cells.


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
        won = _is_last(indices, g.shape[: len(indices)])
        return where(reshape(won, won.shape + (1,) * (picked.ndim - won.ndim)), picked, 0)


def _is_last(indices: Sequence[Tensor], shape: Shape) -> Tensor:
    """Whether each place occurs no more after this. Where one repeats, only its last write wins."""
    like = indices[0]
    if math.prod(shape) <= _CELLS_PER_SORTED * like.size:
        turn = reshape(apply(IOTA, size=like.size), like.shape)
        board = apply(SCATTER, zeros(Type(shape, turn.dtype)), turn, *indices, add=False)
        return apply(GATHER, board, *indices) == turn
    places = like
    for index, size in zip(indices[1:], shape[1:], strict=True):
        places = places * size + index
    places = reshape(places, (like.size,))
    order = apply(ARGSORT, places)
    rising = apply(GATHER, places, order)
    every = ~zeros(Type(order.shape, dtypes.BOOL))
    last = apply(SCATTER, every, rising[:-1] != rising[1:], order[:-1], add=False)
    return reshape(last, like.shape)


GATHER, SCATTER = _Gather("gather"), _Scatter("scatter")
