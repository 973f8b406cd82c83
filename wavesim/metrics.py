"""Statistics that build up batch by batch, in variables, so that compiled steps can update them."""

import re
from collections.abc import Callable
from typing import Any

import wavesim as ws
from wavesim.arrays.conversion import asarray
from wavesim.core.deferring import deferrable
from wavesim.errors import ShapeError
from wavesim.optimizers import TrainingError
from wavesim.rewriting import with_loops

__all__ = [
    "Accuracy",
    "BinaryAccuracy",
    "CategoricalAccuracy",
    "Mean",
    "MeanAbsoluteError",
    "MeanMetricWrapper",
    "MeanSquaredError",
    "Metric",
    "Precision",
    "Recall",
    "RootMeanSquaredError",
    "SparseCategoricalAccuracy",
    "Sum",
]


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()


def paired(y_true: Any, y_pred: Any) -> tuple[ws.Tensor, ws.Tensor]:
    """Targets and predictions as floats of one dtype, which must have the very same shape."""
    y_true, y_pred = asarray(y_true), asarray(y_pred)
    if y_true.shape != y_pred.shape:
        raise ShapeError(
            f"The targets have shape {y_true.shape} and the predictions {y_pred.shape}. They must "
            "be equal, because broadcasting would compare each with all the others. Add an axis "
            "with y[:, None] or drop one with y[:, 0]; for class numbers use a sparse loss."
        )
    dtype = y_pred.dtype if y_pred.dtype.kind == "f" else ws.float64
    return ws.astype(y_true, dtype), ws.astype(y_pred, dtype)


def class_numbers(y_true: Any, scores: ws.Tensor) -> ws.Tensor:
    """The labels, checked to be one class number for each row of `scores`."""
    labels = asarray(y_true)
    if not scores.ndim or labels.shape not in (scores.shape[:-1], (*scores.shape[:-1], 1)):
        raise ShapeError(
            f"Scores of shape {scores.shape} need class numbers of shape {scores.shape[:-1]}, not "
            f"{labels.shape}. For one-hot targets, use the form without 'sparse'."
        )
    labels, count = labels.reshape(scores.shape[:-1]), scores.shape[-1]
    return numbers_below(count, labels, f"With {count} scores, a label")


def numbers_below(count: int, values: ws.Tensor, what: str) -> ws.Tensor:
    """`values` as int64, checked to be whole numbers from 0 up to `count`."""
    values = values if values.dtype.kind == "f" else ws.astype(values, ws.int64)
    valid = (values >= 0) & (values < count) & (values == ws.floor(values))
    message = f"{what} must be a whole number from 0 to {count - 1}, not {{}}."
    return ws.astype(expect(values, valid, message), ws.int64)


def expect(values: ws.Tensor, valid: ws.Tensor, message: str) -> ws.Tensor:
    """`values`, or an error that puts one that is not `valid` in `message`."""
    if not values.size:
        return values
    culprit = ws.where(valid, values.min(), values).max()
    return ws.ensure(values, valid.all(), message, culprit, error=TrainingError)


def weights_for(values: ws.Tensor, sample_weight: Any) -> ws.Tensor:
    """`sample_weight` spread over `values`, whose leading axes it must match."""
    weights = asarray(sample_weight, values.dtype)
    if weights.shape == (*values.shape, 1):
        return weights[..., 0]
    if weights.shape != values.shape[: weights.ndim]:
        raise ShapeError(
            f"sample_weight has shape {weights.shape}, which does not start the shape "
            f"{values.shape} of the values. Give one weight for each example."
        )
    trailing = [1] * (values.ndim - weights.ndim)
    return ws.broadcast_to(weights.reshape((*weights.shape, *trailing)), values.shape)


class Metric:
    """A statistic of all the batches so far. Subclasses define `update_state` and `result`."""

    def __init__(self, name: str | None = None) -> None:
        self.name = name or snake_case(type(self).__name__)
        self.variables: list[ws.Variable] = []

    def add_weight(self, name: str, *, shape: tuple[int, ...] = ()) -> ws.Variable:
        """A total, in float64, that `reset_state` sets back to zero."""
        self.variables.append(ws.Variable(ws.zeros(shape), name=name, trainable=False))
        return self.variables[-1]

    def update_state(self, *arguments: Any, **options: Any) -> Any:
        """Take one more batch into account."""
        raise NotImplementedError

    def result(self) -> ws.Tensor:
        """The statistic so far."""
        raise NotImplementedError

    def reset_state(self) -> None:
        """Forget every batch."""
        for variable in self.variables:
            variable.assign(ws.zeros_like(variable))

    @deferrable
    def __call__(self, *arguments: Any, **options: Any) -> ws.Tensor:
        for variable in self.variables:
            variable.read()  # In a Graph, this makes the update and its result one node.
        with_loops(self.update_state)(*arguments, **options)
        return with_loops(self.result)()


class Sum(Metric):
    """The weighted sum of every value given."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(name)
        self.total, self.count = self.add_weight("total"), self.add_weight("count")

    @deferrable
    def update_state(self, values: Any, sample_weight: Any = None) -> None:
        earlier, values = self.total.read(), asarray(values, ws.float64)
        if sample_weight is None:
            total, count = values.sum(), values.size
        else:
            weights = weights_for(values, sample_weight)
            total, count = (weights * values).sum(), weights.sum()
        self.total.assign(earlier + ws.stop_gradient(total))
        self.count.assign_add(ws.stop_gradient(count))

    def result(self) -> ws.Tensor:
        return ws.asarray(self.total)


class Mean(Sum):
    """The weighted mean of every value given, or zero before the first."""

    def result(self) -> ws.Tensor:
        return self.total / ws.where(self.count == 0, 1, self.count)


class _Comparison(Mean):
    """The mean of what `score` makes of targets and predictions."""

    def score(self, y_true: Any, y_pred: Any) -> ws.Tensor:
        """The values to average for one batch. Each metric defines its own."""
        raise NotImplementedError

    @deferrable
    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Any:  # type: ignore[override]
        return super().update_state(self.score(y_true, y_pred), sample_weight)


class MeanMetricWrapper(_Comparison):
    """The mean of `fn(y_true, y_pred)`, which gives a value for each example or for the batch."""

    def __init__(self, fn: Callable[[Any, Any], Any], name: str | None = None) -> None:
        super().__init__(name or getattr(fn, "name", None) or getattr(fn, "__name__", None))
        self.fn = fn

    def score(self, y_true: Any, y_pred: Any) -> ws.Tensor:
        y_pred = asarray(y_pred)
        values = asarray(with_loops(self.fn)(y_true, y_pred))
        # A batch's one value counts once for each example, so that a short batch counts less.
        return values if values.shape else ws.broadcast_to(values, y_pred.shape[:1])


class MeanSquaredError(_Comparison):
    """The mean of the squared differences."""

    def score(self, y_true: Any, y_pred: Any) -> ws.Tensor:
        return ws.square(ws.astype(ws.subtract(*paired(y_true, y_pred)), ws.float64))


class RootMeanSquaredError(MeanSquaredError):
    """The root of the mean of the squared differences."""

    def result(self) -> ws.Tensor:
        return ws.sqrt(super().result())


class MeanAbsoluteError(_Comparison):
    """The mean size of the differences."""

    def score(self, y_true: Any, y_pred: Any) -> ws.Tensor:
        return ws.abs(ws.subtract(*paired(y_true, y_pred)))


class Accuracy(_Comparison):
    """How often predictions equal their targets."""

    def score(self, y_true: Any, y_pred: Any) -> ws.Tensor:
        return ws.equal(*paired(y_true, y_pred))


class SparseCategoricalAccuracy(_Comparison):
    """How often the highest score is that of the class numbered by the target."""

    def score(self, y_true: Any, y_pred: Any) -> ws.Tensor:
        scores = asarray(y_pred)
        return class_numbers(y_true, scores) == scores.argmax(-1)


class CategoricalAccuracy(_Comparison):
    """How often the highest score is where the one-hot target is highest."""

    def score(self, y_true: Any, y_pred: Any) -> ws.Tensor:
        y_true, y_pred = paired(y_true, y_pred)
        return y_true.argmax(-1) == y_pred.argmax(-1)


class BinaryAccuracy(_Comparison):
    """How often a prediction above `threshold` goes with a target of 1. For logits, it is 0."""

    def __init__(self, name: str | None = None, *, threshold: float = 0.5) -> None:
        super().__init__(name)
        self.threshold = threshold

    def verdicts(self, y_true: Any, y_pred: Any) -> tuple[ws.Tensor, ws.Tensor]:
        """Which examples are positive, and which are said to be."""
        y_true, y_pred = paired(y_true, y_pred)
        y_true = expect(y_true, (y_true == 0) | (y_true == 1), "A binary label is 0 or 1, not {}.")
        return y_true == 1, y_pred > self.threshold

    def score(self, y_true: Any, y_pred: Any) -> ws.Tensor:
        return ws.equal(*self.verdicts(y_true, y_pred))


class Precision(BinaryAccuracy):
    """The share of the predictions above `threshold` whose target is 1."""

    @deferrable
    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Any:  # type: ignore[override]
        hits, counted = self.verdicts(y_true, y_pred)
        weights = ws.astype(counted, ws.float64)
        if sample_weight is not None:
            weights = weights * weights_for(weights, sample_weight)
        return Sum.update_state(self, hits, weights)


class Recall(Precision):
    """The share of the targets of 1 whose prediction is above `threshold`."""

    def verdicts(self, y_true: Any, y_pred: Any) -> tuple[ws.Tensor, ws.Tensor]:
        positive, said = super().verdicts(y_true, y_pred)
        return said, positive
