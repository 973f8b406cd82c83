"""Ops that NumPy or SciPy computes, in compiled code too."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from wavesim.core.dispatch import apply, bind
from wavesim.core.graph import Params, Type
from wavesim.core.op import Derivatives, Op
from wavesim.core.tensor import Tensor
from wavesim.ops.linear import Bilinear, Linear
from wavesim.ops.movement import cut, zero_padded

SINGULAR_DETERMINANT = "The determinant of a singular matrix has no derivative here. Use svdvals."
_SMALLEST_LAYER = 1 << 10  # That repays a call to NumPy.


class _Correlate(Bilinear):
    """Correlation with a large window, at each place where it fits whole."""

    def evaluate(self, arrays: Sequence[np.ndarray], params: Params) -> Sequence[Any]:
        from scipy.signal import correlate

        # An FFT would spread one NaN over the whole result.
        finite = all(np.isfinite(array).all() for array in arrays)
        x, window = (
            arrays[0],
            arrays[1].conj(),
        )  # SciPy conjugates the window, and this op does not.
        result = correlate(x, window, mode="valid", method="auto" if finite else "direct")
        return (result.astype(arrays[0].dtype, copy=False),)

    def infer(self, types: Sequence[Type], params: Params) -> Sequence[Type]:
        (shape, dtype), (window, _) = types
        return (Type(tuple(n - w + 1 for n, w in zip(shape, window, strict=True)), dtype),)

    def transpose(
        self, g: Tensor, inputs: Sequence[Tensor], position: int, params: Params
    ) -> Tensor:
        x, window = inputs
        if position == 1:
            return apply(self, x, g)
        flipped = cut(window, tuple(range(w)[::-1] for w in window.shape))
        return apply(self, zero_padded(g, [(w - 1, w - 1) for w in window.shape]), flipped)


class _CumulativeSum(Linear):
    def evaluate(self, arrays: Sequence[np.ndarray], params: Params) -> Sequence[Any]:
        (x,), axis = arrays, params["axis"]
        count, run = x.shape[axis], math.prod(x.shape[axis + 1 :])
        is_wide = x.size > count * _SMALLEST_LAYER and (run >= 32 or count < 10)
        if not is_wide or not isinstance(x, np.ndarray):  # A GPU's library does better whole.
            return (np.cumsum(x, axis, x.dtype),)
        # NumPy sums one line at a time. Adding whole layers is up to ten times as fast.
        result = np.array(x, order="C")
        for before, layer in itertools.pairwise(np.moveaxis(result, axis, 0)):
            layer += before
        return (result,)

    def infer(self, types: Sequence[Type], params: Params) -> Sequence[Type]:
        return types

    def transpose(
        self, g: Tensor, inputs: Sequence[Tensor], position: int, params: Params
    ) -> Tensor:
        backwards = tuple(
            range(size)[:: -1 if axis == params["axis"] else 1] for axis, size in enumerate(g.shape)
        )
        return cut(apply(self, cut(g, backwards), **params), backwards)


class _Argsort(Op):
    """The positions that sort the last axis, with equal items in their order."""

    differentiable, stacks = False, True

    def evaluate(self, arrays: Sequence[np.ndarray], params: Params) -> Sequence[Any]:
        return (np.argsort(arrays[0], stable=True).astype(np.int64, copy=False),)

    def infer(self, types: Sequence[Type], params: Params) -> Sequence[Type]:
        return (Type(types[0].shape, np.dtype(np.int64)),)

    def jvp(
        self, inputs: Sequence[Tensor], tangents: Derivatives, params: Params
    ) -> tuple[Sequence[Tensor], Derivatives]:
        return bind(self, inputs, params), (None,)


class _Ensure(Linear):
    """The first input, if the second is true. The rest fill in the message if it is not."""

    operands = 1

    def evaluate(self, arrays: Sequence[np.ndarray], params: Params) -> Sequence[Any]:
        if not arrays[1]:
            details = [detail.tolist() for detail in arrays[2:]]
            raise params["error"](params["message"].format(*details) + params["origin"])
        return arrays[:1]

    def infer(self, types: Sequence[Type], params: Params) -> Sequence[Type]:
        return types[:1]

    def flow(self, masks: Sequence[int], count: int, params: Params) -> Sequence[int]:
        return masks[:1]

    def transpose(
        self, g: Tensor, inputs: Sequence[Tensor], position: int, params: Params
    ) -> Tensor:
        return apply(self, g, *inputs[1:], **params)


CORRELATE = _Correlate("correlate")
CUMULATIVE_SUM: Op = _CumulativeSum("cumulative_sum")
ARGSORT, ENSURE = _Argsort("argsort"), _Ensure("ensure")
