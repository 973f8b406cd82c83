"""The matrix product, in as few and as large calls to BLAS as its shapes allow."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from wavesim.core.dispatch import apply
from wavesim.core.graph import Params, Type
from wavesim.core.tensor import Tensor
from wavesim.ops.linear import Bilinear, unbroadcast
from wavesim.ops.movement import permute, reshape

_NARROWEST_APART = 32  # Columns; a stack of narrower matrices repays a copy into a single one.
_SMALLEST_FOLDED = 1 << 10  # Items of a matrix; the products of smaller ones fuse with their sum.


def _turns(params: Params) -> tuple[bool, bool]:
    """Whether each input is to be transposed first. Only the compiler asks for that."""
    return params.get("turned", (False, False))


def _turned(x: Tensor) -> Tensor:
    return permute(x, (*range(x.ndim - 2), x.ndim - 1, x.ndim - 2))


def _product(left: np.ndarray, right: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """NumPy multiplies a stack by one matrix item by item, which takes up to four times as long."""
    if left.ndim == right.ndim == 2:
        return np.matmul(left, right, out)
    stack = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    (rows, inner), columns, count = left.shape[-2:], right.shape[-1], math.prod(stack)
    if count > 1 and math.prod(right.shape[:-2]) == 1:
        flat = None if out is None else out.reshape((count * rows, columns), copy=False)
        made = np.matmul(left.reshape(count * rows, inner), right.reshape(inner, columns), flat)
        return made.reshape(*stack, rows, columns)
    if count > 1 and math.prod(left.shape[:-2]) == 1 and columns < min(rows, _NARROWEST_APART):
        made = _product(right.swapaxes(-1, -2), left.swapaxes(-1, -2)).swapaxes(-1, -2)
        if out is not None:
            out[...] = made
        return made
    return np.matmul(left, right, out)


def _oriented(arrays: Sequence[np.ndarray], params: Params) -> tuple[np.ndarray, np.ndarray]:
    (left, right), turns = arrays, _turns(params)
    return left.swapaxes(-1, -2) if turns[0] else left, right.swapaxes(-1, -2) if turns[
        1
    ] else right


def _folded(x: Tensor, ndim: int, summed: Sequence[int]) -> Tensor:
    """`x`, among stacks with `ndim` axes, with those that are `summed` as more of its rows."""
    x = reshape(x, (1,) * (ndim - x.ndim) + x.shape)
    kept = [axis for axis in range(ndim - 2) if axis not in summed]
    stack = [1 if axis in summed else size for axis, size in enumerate(x.shape[:-2])]
    rows = math.prod(x.shape[axis] for axis in (*summed, -2))
    return reshape(permute(x, (*kept, *summed, ndim - 2, ndim - 1)), (*stack, rows, x.shape[-1]))


class _Matmul(Bilinear):
    """Stacks of matrices, whose leading axes broadcast."""

    def evaluate(self, arrays: Sequence[np.ndarray], params: Params) -> Sequence[Any]:
        return (_product(*_oriented(arrays, params)),)

    def evaluate_into(
        self, targets: Sequence[np.ndarray], arrays: Sequence[np.ndarray], params: Params
    ) -> None:
        _product(*_oriented(arrays, params), targets[0])

    def infer(self, types: Sequence[Type], params: Params) -> Sequence[Type]:
        ((left, dtype), (right, _)), turns = types, _turns(params)
        stack = np.broadcast_shapes(left[:-2], right[:-2])
        return (Type((*stack, left[-2 + turns[0]], right[-1 - turns[1]]), dtype),)

    def transpose(
        self, g: Tensor, inputs: Sequence[Tensor], position: int, params: Params
    ) -> Tensor:
        other, shape = inputs[1 - position], inputs[position].shape
        padded = (1,) * (g.ndim - len(shape)) + shape
        summed = [axis for axis in range(g.ndim - 2) if padded[axis] != g.shape[axis]]
        matrix, terms = shape[-2] * shape[-1], g.shape[-1 - position]
        if summed and matrix >= max(_SMALLEST_FOLDED, terms * (shape[-2] + shape[-1])):
            # A matrix for each item of the stack would take more memory than both factors.
            pair = (other, g) if position else (_turned(g), _turned(other))
            left, right = (_folded(x, g.ndim, summed) for x in pair)
            return reshape(apply(self, _turned(left), right), shape)
        pair = (_turned(other), g) if position else (g, _turned(other))
        return unbroadcast(apply(self, *pair), shape)


MATMUL = _Matmul("matmul")
