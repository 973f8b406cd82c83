"""The discrete Fourier transform along the last axis, with no normalisation either way."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from wavesim.core import dtypes
from wavesim.core.dispatch import apply
from wavesim.core.graph import Params, Type
from wavesim.core.tensor import Tensor
from wavesim.ops.elementwise import CONJ, convert
from wavesim.ops.linear import Linear
from wavesim.ops.movement import IOTA


class _Fourier(Linear):
    """`kind` is "fft", "ifft", "rfft" or "irfft", and `n` is the length of the signal."""

    has_real_weights = False
    stacks = True

    def evaluate(self, arrays: Sequence[np.ndarray], params: Params) -> Sequence[Any]:
        import scipy.fft

        kind = params["kind"]
        norm = "forward" if kind.startswith("i") else "backward"
        return (getattr(scipy.fft, kind)(arrays[0], params["n"], norm=norm),)

    def infer(self, types: Sequence[Type], params: Params) -> Sequence[Type]:
        ((shape, dtype),), kind, n = types, params["kind"], params["n"]
        dtype = dtypes.real_part(dtype) if kind == "irfft" else dtypes.common(dtype, complex)
        return (Type((*shape[:-1], n // 2 + 1 if kind == "rfft" else n), dtype),)

    def transpose(
        self, g: Tensor, inputs: Sequence[Tensor], position: int, params: Params
    ) -> Tensor:
        kind, n = params["kind"], params["n"]
        if kind in ("fft", "ifft"):
            return apply(self, g, **params)
        # Each bin but those at zero and at the Nyquist frequency stands for its mirror image too.
        bins = apply(IOTA, size=n // 2 + 1)
        copies = 1 + convert((bins > 0) & (2 * bins < n), dtypes.real_part(g.dtype))
        if kind == "rfft":
            return apply(self, apply(CONJ, g) / copies, kind="irfft", n=n)
        return apply(CONJ, apply(self, g, kind="rfft", n=n)) * copies


FOURIER = _Fourier("fourier")
