"""The stencil: a sum of shifted copies with fixed weights. Its transpose is again a stencil."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from wavesim.core.dispatch import apply
from wavesim.core.graph import Params, Shape, Type
from wavesim.core.tensor import Tensor
from wavesim.ops.linear import Linear
from wavesim.ops.movement import zero_padded

Taps = tuple[tuple[Shape, float], ...]  # The offset into the window, and the weight.


def weighted_sum[T](
    taps: Taps, read: Callable[[Shape], T], combine: Callable[[str, T, Any], T]
) -> T:
    """Sum the taps with one multiplication for each magnitude of weight.

    NumPy and the kernels both go through this, so that they round alike.
    `combine` takes "add" or "subtract" with two terms, or "multiply" with a term and a number.
    """
    groups: dict[float, tuple[float, T]] = {}
    for offset, weight in taps:
        if abs(weight) in groups:
            factor, term = groups[abs(weight)]
            sign = "add" if weight == factor else "subtract"
            groups[abs(weight)] = factor, combine(sign, term, read(offset))
        else:
            groups[abs(weight)] = weight, read(offset)
    ordered = sorted(groups.values(), key=lambda group: group[0] != 1)
    terms = [term if factor == 1 else combine("multiply", term, factor) for factor, term in ordered]
    total = terms[0]
    for term in terms[1:]:
        total = combine("add", total, term)
    return total


class _Stencil(Linear):
    """Correlation with a window of shape `window`, at each place where the window fits whole."""

    def evaluate(self, arrays: Sequence[np.ndarray], params: Params) -> Sequence[Any]:
        (x,) = arrays
        shape = self.infer([Type(x.shape, x.dtype)], params)[0].shape

        def read(offset: Shape) -> np.ndarray:
            return x[tuple(slice(o, o + n) for o, n in zip(offset, shape, strict=True))]

        def combine(name: str, left: np.ndarray, right: Any) -> np.ndarray:
            return getattr(np, name)(left, right, out=left if left.flags.owndata else None)

        return (weighted_sum(params["taps"], read, combine),)

    def infer(self, types: Sequence[Type], params: Params) -> Sequence[Type]:
        shape, dtype = types[0]
        return (
            Type(tuple(n - w + 1 for n, w in zip(shape, params["window"], strict=True)), dtype),
        )

    def transpose(
        self, g: Tensor, inputs: Sequence[Tensor], position: int, params: Params
    ) -> Tensor:
        window = params["window"]
        taps = tuple(
            (tuple(w - 1 - o for w, o in zip(window, offset, strict=True)), weight)
            for offset, weight in reversed(params["taps"])
        )
        padded = zero_padded(g, [(w - 1, w - 1) for w in window])
        return apply(STENCIL, padded, taps=taps, window=window)


STENCIL = _Stencil("stencil")
