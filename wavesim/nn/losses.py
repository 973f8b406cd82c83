"""Losses. The functions give a value for each example, and the classes their weighted mean.

Targets and predictions must have the same shape, except for the class numbers of a sparse loss.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

import wavesim as ws
from wavesim.arrays.conversion import asarray
from wavesim.core.deferring import deferrable
from wavesim.core.operand import Operand
from wavesim.errors import ShapeError
from wavesim.metrics import class_numbers, expect, paired, snake_case, weights_for
from wavesim.nn.activations import log_softmax, logits_of, sigmoid, softmax, softplus
from wavesim.nn.options import named
from wavesim.optimizers import TrainingError
from wavesim.rewriting import with_loops

__all__ = [
    "BinaryCrossentropy",
    "CategoricalCrossentropy",
    "Huber",
    "Loss",
    "MeanAbsoluteError",
    "MeanSquaredError",
    "SparseCategoricalCrossentropy",
    "binary_crossentropy",
    "categorical_crossentropy",
    "get",
    "huber",
    "mean_absolute_error",
    "mean_squared_error",
    "sparse_categorical_crossentropy",
]

_REDUCTIONS: dict[str, Any] = {"sum_over_batch_size": ws.mean, "sum": ws.sum, "none": ws.asarray}


def _over_last_axis(values: ws.Tensor) -> ws.Tensor:
    return values.mean(-1) if values.ndim else values


@deferrable
def mean_squared_error(y_true: Any, y_pred: Any) -> ws.Tensor:
    """The mean over the last axis of the squared differences."""
    return _over_last_axis(ws.square(ws.subtract(*paired(y_true, y_pred))))


@deferrable
def mean_absolute_error(y_true: Any, y_pred: Any) -> ws.Tensor:
    """The mean over the last axis of the sizes of the differences."""
    return _over_last_axis(ws.abs(ws.subtract(*paired(y_true, y_pred))))


@deferrable
def huber(y_true: Any, y_pred: Any, delta: float = 1.0) -> ws.Tensor:
    """Half the squared error up to a difference of `delta`, and a straight line beyond."""
    if not delta > 0:
        raise TrainingError(f"delta must be above zero, not {delta}.")
    error = ws.subtract(*paired(y_true, y_pred))
    line = delta * (ws.abs(error) - delta / 2)
    return _over_last_axis(ws.where(ws.abs(error) <= delta, ws.square(error) / 2, line))


def _probabilities(values: ws.Tensor, what: str, remedy: str) -> ws.Tensor:
    message = f"{what} must be from 0 to 1, but one is {{}}. {remedy}"
    return expect(values, ~((values < 0) | (values > 1)), message)


def _predicted(values: ws.Tensor) -> ws.Tensor:
    return _probabilities(values, "Predictions", "For logits, pass from_logits=True.")


def _log(probabilities: ws.Tensor) -> ws.Tensor:
    return ws.log(ws.maximum(probabilities, float(np.finfo(probabilities.dtype).tiny)))


def _weighted(targets: ws.Tensor, logarithms: ws.Tensor) -> ws.Tensor:
    """The product, in which a class that is ruled out with a logit of -inf costs nothing."""
    return targets * ws.where((targets == 0) & ws.isinf(logarithms), 0, logarithms)


@deferrable
def binary_crossentropy(y_true: Any, y_pred: Any, from_logits: bool = False) -> ws.Tensor:
    """The mean over the last axis of the cross-entropy of answers that are yes or no."""
    logits = y_pred if from_logits else logits_of(y_pred, sigmoid)
    y_true, y_pred = paired(y_true, y_pred if logits is None else logits)
    y_true = _probabilities(y_true, "Targets", "Use 0 for no and 1 for yes.")
    if logits is None:
        yes, no = _log(_predicted(y_pred)), _log(1 - y_pred)
    else:
        yes, no = -softplus(-y_pred), -softplus(y_pred)
    return -_over_last_axis(_weighted(y_true, yes) + _weighted(1 - y_true, no))


def _log_shares(y_pred: Any, from_logits: bool) -> ws.Tensor:
    logits = y_pred if from_logits else logits_of(y_pred, softmax)
    scores = asarray(y_pred if logits is None else logits) * 1.0
    if scores.shape[-1:] in ((), (1,)):
        raise ShapeError(
            f"Predictions of shape {scores.shape} have one class, whose loss is always zero. "
            "Give each class a score on the last axis, or use binary_crossentropy."
        )
    if logits is not None:
        return log_softmax(scores)
    return _log(_predicted(scores) / scores.sum(-1, keepdims=True))


@deferrable
def categorical_crossentropy(y_true: Any, y_pred: Any, from_logits: bool = False) -> ws.Tensor:
    """The cross-entropy along the last axis, against one-hot targets or probabilities."""
    return -_weighted(*paired(y_true, _log_shares(y_pred, from_logits))).sum(-1)


@deferrable
def sparse_categorical_crossentropy(
    y_true: Any, y_pred: Any, from_logits: bool = False
) -> ws.Tensor:
    """The cross-entropy along the last axis, against class numbers."""
    logarithms = _log_shares(y_pred, from_logits)
    chosen = class_numbers(y_true, logarithms)[..., None] == ws.arange(logarithms.shape[-1])
    return -ws.where(chosen, logarithms, 0).sum(-1)


class Loss:
    """A loss of a whole batch. Subclasses define `call`, which gives each example's.

    `reduction` is "sum_over_batch_size", "sum" or "none".
    """

    from_logits = False

    def __init__(self, *, reduction: str = "sum_over_batch_size", name: str | None = None) -> None:
        self._reduce = named(reduction, _REDUCTIONS, "reduction")
        self.name = name or snake_case(type(self).__name__)

    def call(self, y_true: Any, y_pred: Any) -> ws.Tensor:
        """The loss of each example."""
        raise NotImplementedError

    @deferrable
    def __call__(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> ws.Tensor:
        y_pred = asarray(y_pred) if isinstance(y_pred, Operand) else y_pred
        values = asarray(with_loops(self.call)(y_true, y_pred))
        if sample_weight is not None:
            values = values * weights_for(values, sample_weight)
        return self._reduce(values)


def _as_rows(y_true: Any, y_pred: Any) -> tuple[ws.Tensor, ws.Tensor]:
    """A vector holds one number for each example, which the mean over the last axis would mix."""
    y_true, checked = paired(y_true, y_pred)
    return (y_true[:, None], checked[:, None]) if checked.ndim == 1 else (y_true, y_pred)


class MeanSquaredError(Loss):
    """The mean of `mean_squared_error`."""

    def call(self, y_true: Any, y_pred: Any) -> ws.Tensor:
        return mean_squared_error(*_as_rows(y_true, y_pred))


class MeanAbsoluteError(Loss):
    """The mean of `mean_absolute_error`."""

    def call(self, y_true: Any, y_pred: Any) -> ws.Tensor:
        return mean_absolute_error(*_as_rows(y_true, y_pred))


class Huber(Loss):
    """The mean of `huber`."""

    def __init__(self, delta: float = 1.0, **options: Any) -> None:
        super().__init__(**options)
        self.delta = delta

    def call(self, y_true: Any, y_pred: Any) -> ws.Tensor:
        return huber(*_as_rows(y_true, y_pred), self.delta)


class _Crossentropy(Loss):
    def __init__(self, from_logits: bool = False, **options: Any) -> None:
        super().__init__(**options)
        self.from_logits = from_logits


class BinaryCrossentropy(_Crossentropy):
    """The mean of `binary_crossentropy`."""

    def call(self, y_true: Any, y_pred: Any) -> ws.Tensor:
        logits = y_pred if self.from_logits else logits_of(y_pred, sigmoid)
        rows = _as_rows(y_true, y_pred if logits is None else logits)
        return binary_crossentropy(*rows, from_logits=logits is not None)


class CategoricalCrossentropy(_Crossentropy):
    """The mean of `categorical_crossentropy`."""

    def call(self, y_true: Any, y_pred: Any) -> ws.Tensor:
        return categorical_crossentropy(y_true, y_pred, self.from_logits)


class SparseCategoricalCrossentropy(_Crossentropy):
    """The mean of `sparse_categorical_crossentropy`."""

    def call(self, y_true: Any, y_pred: Any) -> ws.Tensor:
        return sparse_categorical_crossentropy(y_true, y_pred, self.from_logits)


class _Function(Loss):
    def __init__(self, function: Callable[[Any, Any], Any]) -> None:
        super().__init__(name=getattr(function, "__name__", "loss"))
        self.function = function

    def call(self, y_true: Any, y_pred: Any) -> ws.Tensor:
        return with_loops(self.function)(y_true, y_pred)


BY_NAME: dict[str, type[Loss]] = {
    "mse": MeanSquaredError,
    "mean_squared_error": MeanSquaredError,
    "mae": MeanAbsoluteError,
    "mean_absolute_error": MeanAbsoluteError,
    "huber": Huber,
    "binary_crossentropy": BinaryCrossentropy,
    "categorical_crossentropy": CategoricalCrossentropy,
    "sparse_categorical_crossentropy": SparseCategoricalCrossentropy,
}


def get(loss: Any) -> Loss:
    """The `Loss` of that name, or for a function `loss(y_true, y_pred)`."""
    if isinstance(loss, Loss):
        return loss
    if isinstance(loss, type):
        raise TrainingError(f"Pass an instance, {loss.__name__}(), rather than the class.")
    return _Function(loss) if callable(loss) else named(loss, BY_NAME, "loss")()
