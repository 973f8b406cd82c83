"""What `Model.compile` chooses: the optimiser, and each output's loss and metrics."""

from collections.abc import Mapping
from typing import Any

import wavesim as ws
from wavesim import metrics, optimizers
from wavesim.errors import ShapeError
from wavesim.nn import losses
from wavesim.nn.options import named
from wavesim.optimizers import TrainingError
from wavesim.rewriting import with_loops

_OPTIMIZERS = {"sgd": optimizers.SGD, "adam": optimizers.Adam, "rmsprop": optimizers.RMSprop}
_METRICS: dict[str, Any] = {
    metrics.snake_case(name): getattr(metrics, name)
    for name in ("BinaryAccuracy", "CategoricalAccuracy", "SparseCategoricalAccuracy")
} | {"accuracy": None, "root_mean_squared_error": metrics.RootMeanSquaredError}


def _by_output(value: Any) -> dict[Any, Any]:
    """A value for each output, by key or position. A lone output has the key None."""
    if isinstance(value, Mapping):
        return dict(value)
    return dict(enumerate(value)) if isinstance(value, list | tuple) else {None: value}


def _for_output(choices: dict[Any, Any], key: Any, default: Any = None) -> Any:
    return choices.get(key, choices.get(None, default))


class _Accuracy(metrics.MeanMetricWrapper):
    """The kind of accuracy that the shapes call for."""

    def __init__(self, name: str, *, from_logits: bool) -> None:
        binary = metrics.BinaryAccuracy(threshold=0.0 if from_logits else 0.5)
        one_hot, sparse = metrics.CategoricalAccuracy(), metrics.SparseCategoricalAccuracy()
        super().__init__(self._hits, name)
        self._scores = binary.score, one_hot.score, sparse.score

    def _hits(self, y_true: ws.Tensor, y_pred: ws.Tensor) -> ws.Tensor:
        binary, one_hot, sparse = self._scores
        if y_pred.ndim < 2 or y_pred.shape[-1] == 1:
            return binary(y_true, y_pred)
        return (one_hot if y_true.shape == y_pred.shape else sparse)(y_true, y_pred)


def _metric(choice: Any, loss: losses.Loss | None) -> metrics.Metric:
    if isinstance(choice, metrics.Metric):
        return choice
    if not isinstance(choice, str):
        return metrics.MeanMetricWrapper(losses.get(choice))
    kind, logits = named(choice, _METRICS | losses.BY_NAME, "metric"), loss and loss.from_logits
    if kind is metrics.BinaryAccuracy or (not kind and isinstance(loss, losses.BinaryCrossentropy)):
        return metrics.BinaryAccuracy(choice, threshold=0.0 if logits else 0.5)
    if kind is None:
        return _Accuracy(choice, from_logits=bool(logits))
    if issubclass(kind, metrics.Metric):
        return kind(choice)
    wrapped = kind()
    wrapped.from_logits = bool(logits)
    return metrics.MeanMetricWrapper(wrapped.call, choice)


class Objective:
    def __init__(self, optimizer: Any, loss: Any, loss_weights: Any, watched: Any) -> None:
        if not isinstance(optimizer, optimizers.Optimizer):
            optimizer = named(optimizer, _OPTIMIZERS, "optimizer")()
        self.optimizer: optimizers.Optimizer = optimizer
        chosen = _by_output(loss).items()
        self._losses = {key: losses.get(choice) for key, choice in chosen if choice is not None}
        self._weights = {} if loss_weights is None else _by_output(loss_weights)
        self._mean_loss = metrics.Mean("loss")
        self._metrics: dict[str, tuple[Any, metrics.Metric]] = {}
        for key, choices in (watched if isinstance(watched, Mapping) else {None: watched}).items():
            for choice in filter(None, choices if isinstance(choices, list | tuple) else [choices]):
                metric = _metric(choice, _for_output(self._losses, key))
                name = metric.name if key is None else f"{key}_{metric.name}"
                if name == "loss" or name in self._metrics:
                    raise TrainingError(f"Two metrics are called {name!r}. Give one another name.")
                self._metrics[name] = key, metric

    def loss(self, y: Any, y_pred: Any, sample_weight: Any) -> ws.Tensor:
        targets, outputs = _by_output(y), _by_output(y_pred)
        if not self._losses:
            raise TrainingError('There is no loss. Pass one to compile, such as loss="mse".')
        used = [key for key in outputs if _for_output(self._losses, key) is not None]
        if odd := ({*self._losses, *self._weights} - {None, *outputs}) | {*used} - {*targets}:
            raise ShapeError(
                f"The outputs are {[*outputs]} and the targets {[*targets]}, where None is a lone "
                f"tensor, so the loss for {[*odd]} has nothing to compare. Give them the same keys."
            )
        total: Any = 0
        for key in used:
            value = _for_output(self._losses, key)(targets[key], outputs[key], sample_weight)
            total = total + _for_output(self._weights, key, 1.0) * value.mean()
        return total

    def record(self, loss: ws.Tensor, y: Any, y_pred: Any) -> None:
        """Add a batch to the metrics. As in Keras, they count each example once."""
        self._mean_loss.update_state(loss, len(ws.tree.leaves(y_pred)[0]))
        targets, outputs = _by_output(y), _by_output(y_pred)
        for name, (key, metric) in self._metrics.items():
            if key not in outputs or key not in targets:
                raise ShapeError(
                    f"The metric {name!r} belongs to none of the outputs {[*outputs]}. "
                    "Pass metrics as a dict by output."
                )
            with_loops(metric.update_state)(targets[key], outputs[key])

    def reset(self) -> None:
        self._mean_loss.reset_state()
        for _, metric in self._metrics.values():
            metric.reset_state()

    def results(self) -> dict[str, float]:
        scores = {name: metric.result().item() for name, (_, metric) in self._metrics.items()}
        return {"loss": self._mean_loss.result().item()} | scores
