"""How far simulated traces are from observed ones.

Each misfit is a sum over the traces, so those of shots add up. Each is worked out in float64, where
the squares of float32 values neither overflow nor vanish.
"""

import numpy as np

import wavesim as ws
from wavesim.errors import ShapeError
from wavesim.inversion.arguments import Value, broadcasting_plainly, real_array, time_axis_of
from wavesim.inversion.errors import InversionError
from wavesim.inversion.filters import envelope


def l2_misfit(predicted: Value, observed: Value, *, weights: Value = None) -> ws.Tensor:
    """Half the sum of the squares of `weights * (predicted - observed)`, which may be complex.

    The two must have one shape. `weights` has their number of axes, with size 1 where it does not
    vary. A weight of zero leaves a sample out, even if it is NaN.
    """
    predicted, observed, weights = _compared(predicted, observed, weights)
    residuals = weights * (predicted - observed)
    if residuals.dtype.kind == "c":
        residuals = ws.stack([ws.real(residuals), ws.imag(residuals)])
    return ws.sum(residuals**2) / 2


def envelope_misfit(
    predicted: Value, observed: Value, *, weights: Value = None, time_axis: int | None = None
) -> ws.Tensor:
    """The `l2_misfit` of the envelopes of the weighted traces.

    It ignores phase, so it still points the right way when an arrival is a cycle or more late.
    `time_axis` is the first by default, and is required for more than two axes.
    """
    predicted, observed, weights = _compared(predicted, observed, weights)
    ours, theirs = (envelope(weights * x, time_axis=time_axis) for x in (predicted, observed))
    return ws.sum((ours - theirs) ** 2) / 2


def correlation_misfit(
    predicted: Value, observed: Value, *, weights: Value = None, time_axis: int | None = None
) -> ws.Tensor:
    """The sum over the traces of one minus their normalised correlation at zero lag.

    It ignores each trace's amplitude, so it suits sources and receivers of unknown gain.
    `weights` window the traces, and a trace counts as the square of its largest weight.

    A trace is dead if it is zero, or below the rounding of the strongest in its array. A dead
    observed trace adds nothing, a dead predicted one is uncorrelated, and neither has a gradient.
    """
    precisions = [
        float(np.finfo(real_array(x, name).dtype).eps)
        for x, name in ((predicted, "predicted"), (observed, "observed"))
    ]
    predicted, observed, weights = _compared(predicted, observed, weights)
    axis = time_axis_of(predicted, time_axis)
    ours, silent = _normalised(weights * predicted, axis, precisions[0])
    theirs, dead = _normalised(weights * observed, axis, precisions[1])
    # Half the squared distance is one minus the correlation, without its cancellation near a fit.
    distance = (ws.sum((ours - theirs) ** 2, axis=axis, keepdims=True) + silent) / 2
    share = ws.max(weights**2, axis=axis, keepdims=True) if weights.ndim else weights**2
    return ws.sum(share * ~dead * distance)


def _normalised(traces: ws.Tensor, axis: int, precision: float) -> tuple[ws.Tensor, ws.Tensor]:
    """Each trace at unit length, or zero if it is dead, and which are dead. NaN stays NaN."""
    peaks = ws.max(ws.abs(ws.stop_gradient(traces)), axis=axis, keepdims=True)
    dead = peaks / precision <= ws.max(peaks)
    scaled = ws.where(dead, 1.0, traces) / ws.where(dead, 1.0, peaks)
    lengths = ws.sqrt(ws.sum(scaled**2, axis=axis, keepdims=True))
    return ws.where(dead, 0.0, scaled / lengths), dead


def _compared(predicted: Value, observed: Value, weights: Value) -> tuple[ws.Tensor, ...]:
    """The three in double precision, checked, and with zeros in the gaps that have no weight."""
    predicted, observed = (ws.asarray(x) * np.float64(1) for x in (predicted, observed))
    if predicted.shape != observed.shape:
        raise ShapeError(
            f"predicted has shape {predicted.shape} and observed has shape {observed.shape}. A "
            "misfit compares sample with sample and does not broadcast, so reshape or index one."
        )
    if not predicted.size:
        raise ShapeError(f"There is nothing to compare: the traces have shape {predicted.shape}.")
    if weights is None:
        weights = ws.ones((), dtype=ws.float64)
    else:
        weights = broadcasting_plainly(real_array(weights, "weights"), observed.shape, "weights")
        weights = _finite(ws.astype(weights, ws.float64), "weights", "Give a gap the weight zero.")
        predicted, observed = (
            ws.where(ws.isfinite(x) | (weights != 0), x, 0.0) for x in (predicted, observed)
        )
    way_out = "Pass weights= with zeros there to leave the gaps out."
    return predicted, _finite(observed, "observed", way_out), weights


def _finite(values: ws.Tensor, name: str, way_out: str) -> ws.Tensor:
    known = ws.peek(values)
    if known is None:
        message = f"{name} holds NaN or infinity. {way_out}"
        return ws.ensure(values, ws.all(ws.isfinite(values)), message, error=InversionError)
    if not np.isfinite(known).all():
        index = tuple(np.argwhere(~np.isfinite(known))[0].tolist())
        raise InversionError(f"{name} is {known[index]} at index {index}. {way_out}")
    return values
