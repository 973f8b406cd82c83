"""Using a matrix once for all the items of a stack that share it."""

import math

import numpy as np

from wavesim.core.dispatch import apply
from wavesim.core.op import Op
from wavesim.core.tensor import Tensor
from wavesim.ops.linear import broadcast
from wavesim.ops.movement import permute, reshape

LONGEST_UNROLLED = 4  # Rows of a matrix whose library call is written out, in code of their cube.


def by_columns(op: Op, a: Tensor, b: Tensor) -> Tensor:
    """A `columnwise` op on stacks that broadcast. Items that share a matrix become its columns."""
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    own, rows = (1,) * (len(stack) + 2 - a.ndim) + a.shape, len(stack)
    shared = [axis for axis, size in enumerate(stack) if size != own[axis]]
    if not shared or a.shape[-1] <= LONGEST_UNROLLED:
        return apply(op, *[broadcast(x, (*stack, *x.shape[-2:])) for x in (a, b)])
    kept = [axis for axis in range(rows + 1) if axis not in shared]
    order = (*kept, *shared, rows + 1)
    moved = permute(broadcast(b, (*stack, *b.shape[-2:])), order)
    first, columns = moved.shape[: len(kept)], math.prod(moved.shape[len(kept) :])
    made = apply(op, reshape(a, (*first, a.shape[-1])), reshape(moved, (*first, columns)))
    return permute(reshape(made, moved.shape), tuple(map(order.index, range(len(order)))))
