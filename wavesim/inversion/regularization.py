"""What is known of a model beforehand: that it is smooth, or blocky, or fixed in places."""

import math

import wavesim as ws
from wavesim.errors import DTypeError
from wavesim.inversion.arguments import (
    Value,
    broadcasting_plainly,
    positive,
    positives,
    real_array,
    whole_number,
)


def tikhonov(
    field: Value, *, order: int = 1, reference: Value = None, spacing: Value = 1.0
) -> ws.Tensor:
    """Half the integral of the squared derivatives of `field - reference`, in float64.

    Args:
        order: 0 penalises the difference itself, 1 its slopes, and 2 its curvatures, mixed ones
            included. Only differences inside the field count, so the edges are free.
        spacing: The size of a cell: one number, or one for each axis.
    """
    change, spacings = _change(field, reference, spacing)
    derivatives = [change]
    for _ in range(whole_number(order, "order", 0, 2)):
        derivatives = [
            ws.diff(derivative, axis=axis) / step
            for derivative in derivatives
            for axis, step in enumerate(spacings)
            if derivative.shape[axis] > 1
        ]
    total = sum((ws.sum(derivative**2) for derivative in derivatives), 0 * ws.sum(change))
    return total * (math.prod(spacings) / 2)


def total_variation(
    field: Value, *, rounding: float = 0.0, reference: Value = None, spacing: Value = 1.0
) -> ws.Tensor:
    """The integral of the magnitude of the gradient of `field - reference`, in float64.

    A jump costs no more than a ramp, so it favours blocks with sharp edges. Where the field is
    flat it has a corner, and its gradient is zero.

    Args:
        rounding: A slope, below which the penalty is quadratic: the integrand is
            `sqrt(slope**2 + rounding**2) - rounding`. L-BFGS converges faster without the corner.
        spacing: The size of a cell: one number, or one for each axis.
    """
    change, spacings = _change(field, reference, spacing)
    rounding = positive(rounding, "rounding", or_zero=True)
    squares = 0 * change
    for axis, step in enumerate(spacings):
        if change.shape[axis] > 1:
            widths = [(0, int(other == axis)) for other in range(change.ndim)]
            squares = squares + ws.pad(ws.diff(change, axis=axis) / step, widths) ** 2
    if rounding:
        slopes = squares / (ws.sqrt(squares + rounding**2) + rounding)
    else:
        slopes = ws.where(squares == 0, 0.0, ws.sqrt(ws.where(squares == 0, 1.0, squares)))
    return ws.sum(slopes) * math.prod(spacings)


def freeze(field: Value, mask: Value) -> ws.Tensor:
    """`field` with no gradient where `mask` is true, so that gradient descent leaves it there.

    This is for tapes, `ws.grad` and the operators. `ws.minimize` and `ws.fit` take
    `ws.Parameter(value, fixed=mask)` instead.
    """
    field = ws.asarray(field)
    mask = broadcasting_plainly(mask, field.shape, "mask")
    if mask.dtype.kind != "b":
        raise DTypeError(
            f"mask holds {mask.dtype}, not bool. Pass a comparison that is true where the field "
            "is frozen, such as depth < 200."
        )
    return ws.where(mask, ws.stop_gradient(field), field)


def _change(field: Value, reference: Value, spacing: Value) -> tuple[ws.Tensor, list[float]]:
    change = ws.astype(real_array(field, "field"), ws.float64)
    if reference is not None:
        reference = real_array(reference, "reference")
        change = change - broadcasting_plainly(reference, change.shape, "reference")
    return change, positives(spacing, change.ndim, "spacing")
