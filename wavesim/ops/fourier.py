"""The discrete Fourier transform, with no normalisation either way."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from wavesim import settings
from wavesim.core import dtypes
from wavesim.core.dispatch import apply
from wavesim.core.graph import Params, Type
from wavesim.core.tensor import Tensor
from wavesim.ops.elementwise import CONJ, convert
from wavesim.ops.linear import Linear
from wavesim.ops.movement import IOTA, reshape

_SMALLEST_SHARED = 1 << 17  # Items; with fewer, waking SciPy's threads takes longer than it saves.


def axes_of(params: Params) -> tuple[int, ...]:
    """Counted from the end. Only the compiler names any but the last."""
    return params.get("axes", (-1,))


def norm_of(kind: str) -> str:
    """The library's name for leaving this direction unscaled."""
    return "forward" if kind.startswith("i") else "backward"


class _Fourier(Linear):
    """`kind` is "fft", "ifft", "rfft" or "irfft", and `n` the signal's length on its last axis."""

    has_real_weights = False
    stacks = True

    def evaluate(self, arrays: Sequence[np.ndarray], params: Params) -> Sequence[Any]:
        import scipy.fft

        (x,), kind, axes = arrays, params["kind"], axes_of(params)
        workers = settings.threads() if x.size >= _SMALLEST_SHARED else 1
        options = {"norm": norm_of(kind), "workers": workers}
        if len(axes) == 1:  # SciPy starts sooner on this.
            return (getattr(scipy.fft, kind)(x, params["n"], *axes, **options),)
        sizes = [*[x.shape[axis] for axis in axes[:-1]], params["n"]]
        return (getattr(scipy.fft, f"{kind}n")(x, sizes, axes, **options),)

    def infer(self, types: Sequence[Type], params: Params) -> Sequence[Type]:
        shape, dtype, kind, n = list(types[0].shape), types[0].dtype, params["kind"], params["n"]
        dtype = dtypes.real_part(dtype) if kind == "irfft" else dtypes.common(dtype, complex)
        shape[axes_of(params)[-1]] = n // 2 + 1 if kind == "rfft" else n
        return (Type(tuple(shape), dtype),)

    def transpose(
        self, g: Tensor, inputs: Sequence[Tensor], position: int, params: Params
    ) -> Tensor:
        kind, n = params["kind"], params["n"]
        if kind in ("fft", "ifft"):
            return apply(self, g, **params)
        # Each bin but those at zero and at the Nyquist frequency stands for its mirror image too.
        bins = reshape(apply(IOTA, size=n // 2 + 1), (n // 2 + 1, *[1] * ~axes_of(params)[-1]))
        copies = 1 + convert((bins > 0) & (2 * bins < n), dtypes.real_part(g.dtype))
        if kind == "rfft":
            return apply(self, apply(CONJ, g) / copies, **params | {"kind": "irfft"})
        return apply(CONJ, apply(self, g, **params | {"kind": "rfft"})) * copies


FOURIER = _Fourier("fourier")
