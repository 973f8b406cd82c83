"""The ops that a library computes: by CuPy, which stands in for NumPy, or on the host."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from wavesim.control.call import INTERPRET
from wavesim.core.dispatch import replay
from wavesim.core.graph import Params
from wavesim.core.op import Op
from wavesim.cuda.card import Array, Card
from wavesim.cuda.points import POINT_ORDER
from wavesim.ops.elementwise import COMPLEX
from wavesim.ops.fourier import FOURIER, axes_of, norm_of
from wavesim.ops.library import ARGSORT, CORRELATE
from wavesim.ops.reductions import Reduction

_MOST_SORTED_ON_HOST = 1 << 14  # Points; so few take less time than CuPy's launches would.


def evaluate(card: Card, op: Op, arrays: Sequence[Array], params: Params) -> list[Array]:
    """The results of `op`, as dense arrays of their own."""
    if op.name == "callback" or (op is POINT_ORDER and arrays[0].size <= _MOST_SORTED_ON_HOST):
        made = op.evaluate([*map(card.download, arrays)], params)
        return [card.upload(np.asarray(result)) for result in made]
    with card.checking_linear_algebra():
        made = _results(card, op, arrays, params)
    inputs = {card.address(array) for array in arrays}
    return [
        y
        if y.flags.c_contiguous and y.base is None and card.address(y) not in inputs
        else y.copy("C")
        for y in made
    ]


def _results(card: Card, op: Op, arrays: Sequence[Array], params: Params) -> Sequence[Array]:
    if op is INTERPRET:
        return replay(params["graphs"][0], arrays, lambda *step: _results(card, *step))
    if isinstance(op, Reduction):
        total = getattr(arrays[0], op.name)(params["axes"])
        return [card.xp.asarray(total, arrays[0].dtype)]
    if op in _RENAMED:
        return [_RENAMED[op](card.xp, *arrays, **params)]
    return [*map(card.xp.asarray, op.evaluate(arrays, params))]


def _fourier(xp: Any, x: Array, **params: Any) -> Array:
    kind, n, axes = params["kind"], params["n"], axes_of(params)
    if kind != "irfft":
        return getattr(xp.fft, f"{kind}n")(x, axes=axes, norm=norm_of(kind))
    # NumPy ignores the imaginary parts at zero and at the Nyquist frequency. cuFFT may not.
    x = xp.fft.ifftn(x, axes=axes[:-1], norm=norm_of(kind)) if axes[:-1] else x.copy()
    for place in {0, 0 if n % 2 else n // 2}:
        xp.moveaxis(x, axes[-1], 0)[place : place + 1].imag = 0
    return xp.fft.irfft(x, n, axes[-1], norm_of(kind))


def _correlate(xp: Any, x: Array, window: Array) -> Array:
    from cupyx.scipy.signal import correlate

    # An FFT would spread one NaN over the whole result, and CuPy conjugates the window.
    finite = xp.isfinite(x).all() and xp.isfinite(window).all() and x.dtype.kind in "fc"
    result = correlate(x, window.conj(), mode="valid", method="fft" if finite else "direct")
    return result.astype(x.dtype, copy=False)


def _joined(xp: Any, real: Array, imaginary: Array) -> Array:
    pairs = xp.stack(xp.broadcast_arrays(real, imaginary), axis=-1)
    return xp.ascontiguousarray(pairs).view(np.result_type(real.dtype, 1j))[..., 0]


# Where CuPy does not take the very call that the op makes of NumPy or SciPy.
_RENAMED: dict[Op, Callable[..., Array]] = {
    FOURIER: _fourier,
    CORRELATE: _correlate,
    COMPLEX: _joined,
    ARGSORT: lambda xp, x: xp.argsort(x, kind="stable"),
}
