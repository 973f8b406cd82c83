"""`Model`: a layer that trains itself, and `Sequential`."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import wavesim as ws
from wavesim.nn import batches
from wavesim.nn.activations import keeping_logits
from wavesim.nn.layer import Layer, call_in_mode, layers_called
from wavesim.nn.objective import Objective
from wavesim.nn.options import count
from wavesim.optimizers import TrainingError
from wavesim.rewriting import with_loops


@dataclass
class History:
    """What `fit` saw: in `history`, the loss and each metric by name, with a value per epoch."""

    history: dict[str, list[float]] = field(default_factory=dict)
    epoch: list[int] = field(default_factory=list)


class Model(Layer):
    """A layer with `compile`, `fit`, `evaluate` and `predict`. Subclasses define `call`.

    Its `state` includes the optimiser's and the order of shuffling, so training resumes exactly.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._shuffling = ws.random.Generator(self._seed)
        self._objective: Objective | None = None
        self._compiled = _CompiledSteps()

    def compile(
        self,
        optimizer: Any = "rmsprop",
        loss: Any = None,
        *,
        metrics: Any = None,
        loss_weights: Any = None,
    ) -> None:
        """Choose how to train. Each choice is a name or an object, and a loss may be a function.

        For a dict or list of outputs, `loss`, `loss_weights` and `metrics` may be one too.
        """
        self._objective = Objective(optimizer, loss, loss_weights, metrics)

    def _chosen(self) -> Objective:
        if self._objective is None:
            raise TrainingError("Call model.compile(optimizer=..., loss=...) first.")
        return self._objective

    @property
    def optimizer(self) -> ws.optimizers.Optimizer:
        """The optimiser that `compile` chose."""
        return self._chosen().optimizer

    def compute_loss(self, x: Any, y: Any, y_pred: Any, sample_weight: Any = None) -> ws.Tensor:
        """The loss of one batch. Override it to add a penalty."""
        return self._chosen().loss(y, y_pred, sample_weight)

    def _scored(self, batch: Any, *, training: bool) -> ws.Tensor:
        x, y, sample_weight = batches.unpacked(batch)
        with keeping_logits():
            y_pred = call_in_mode(self, x, training)
            loss = with_loops(self.compute_loss)(x, y, y_pred, sample_weight)
            self._chosen().record(loss, y, y_pred)
        return loss

    def _train(self, batch: Any) -> None:
        with ws.GradientTape() as tape, layers_called() as called:
            loss = self._scored(batch, training=True)
        variables, own = self.trainable_variables, {id(self), *map(id, self.submodules)}
        for layer in called:
            if id(layer) not in own and not set(variables).issuperset(layer.trainable_variables):
                raise TrainingError(
                    f"The model calls {layer.name!r} but does not hold it, so fit would never "
                    "train it. Make it an attribute or an item of Sequential, or freeze it."
                )
        self.optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables, strict=True))

    def _test(self, batch: Any) -> None:
        self._scored(batch, training=False)

    def _predict(self, x: Any) -> Any:
        return call_in_mode(self, x, False)

    def _run(self, step: Callable[[Any], None], data: Iterable[Any]) -> dict[str, float]:
        """The loss and metrics after a step on each batch."""
        objective, compiled, ran = self._chosen(), self._compiled.of(step), False
        objective.reset()
        for batch in data:
            compiled(batch)
            ran = True
        if not ran:
            raise TrainingError(
                "The data gave no batches. It is empty, or used up: pass arrays or a Dataset, "
                "with .repeat() if steps_per_epoch needs more than it has."
            )
        return objective.results()

    def fit(
        self,
        x: Any,
        y: Any = None,
        *,
        batch_size: int | None = None,
        epochs: int = 1,
        verbose: int = 1,
        shuffle: bool = True,
        sample_weight: Any = None,
        validation_data: Any = None,
        validation_split: float = 0.0,
        steps_per_epoch: int | None = None,
        initial_epoch: int = 0,
    ) -> History:
        """Train with one compiled step for each batch, and print a line an epoch if `verbose`.

        Args:
            x: Inputs, taken 32 at a time by default, or a `Dataset` of batches `(x, y)` or
                `(x, y, sample_weight)`, which does its own shuffling.
            validation_data: `(x, y)` or a `Dataset`, to evaluate after each epoch.
            validation_split: The share at the end of the arrays to validate on instead.
            steps_per_epoch: Batches in an epoch. Each goes on where the last one stopped.
        """
        training = batches.Batches(x, y, sample_weight, batch_size)
        validation = training.validation(validation_data, validation_split)

        def passing() -> Iterable[Any]:
            return training.dataset(self._shuffling.integers(2**62).item() if shuffle else None)

        if steps_per_epoch is None:
            training.expect_an_end("steps_per_epoch")
        else:
            count("steps_per_epoch", steps_per_epoch)
            stream = training.stream(passing)
        history = History()
        for epoch in range(count("initial_epoch", initial_epoch, 0), count("epochs", epochs, 0)):
            data = itertools.islice(stream, steps_per_epoch) if steps_per_epoch else passing()
            logs = self._run(self._train, data)
            if not math.isfinite(logs["loss"]):
                raise TrainingError(
                    f"The loss became {logs['loss']} in epoch {epoch + 1}. Check the data for NaN, "
                    "lower the learning rate, or clip the gradients with global_clipnorm."
                )
            if validation is not None:
                scores = self._run(self._test, validation.dataset())
                logs |= {f"val_{name}": value for name, value in scores.items()}
            history.epoch.append(epoch)
            for name, value in logs.items():
                history.history.setdefault(name, []).append(value)
            if verbose:
                print(f"Epoch {epoch + 1}/{epochs}: {_described(logs)}")
        return history

    def evaluate(
        self,
        x: Any,
        y: Any = None,
        *,
        batch_size: int | None = None,
        verbose: int = 1,
        sample_weight: Any = None,
        return_dict: bool = False,
    ) -> Any:
        """The loss over all the data, or with metrics the list `[loss, *metrics]`."""
        data = batches.Batches(x, y, sample_weight, batch_size).expect_an_end("dataset.take(n)")
        logs = self._run(self._test, data.dataset())
        if verbose:
            print(_described(logs))
        if return_dict:
            return logs
        return list(logs.values()) if len(logs) > 1 else logs["loss"]

    def predict(self, x: Any, *, batch_size: int | None = None, verbose: int = 0) -> Any:
        """The outputs for all the inputs, as NumPy arrays. It prints nothing."""
        data = batches.Batches(x, None, None, batch_size).expect_an_end("dataset.take(n)")
        predict = self._compiled.of(self._predict)
        outputs = [predict(batches.unpacked(batch, targets=False)[0]) for batch in data.dataset()]
        if not outputs:
            raise TrainingError("There are no inputs to predict from.")
        return ws.tree.map(lambda *parts: np.concatenate([*map(np.asarray, parts)]), *outputs)

    @property
    def state(self) -> dict[str, Any]:
        """As a module's, and after `compile` with the optimiser's too."""
        state = super().state
        if self._objective is not None:
            state["optimizer"] = self.optimizer.get_state(self._in_saved_order(state))
        return state

    @state.setter
    def state(self, state: Mapping[str, Any]) -> None:
        self._check_state(state)
        if self._objective is not None and "optimizer" in state:
            self.optimizer.set_state(self._in_saved_order(state), state["optimizer"])
        self._restore(state)

    def _in_saved_order(self, state: Mapping[str, Any]) -> list[ws.Variable]:
        variables = self._by_path(ws.Variable)
        return [variables[path] for path in state["variables"]]


class _CompiledSteps:
    """Each method of a model, compiled. A copy of the model starts with none."""

    def __init__(self) -> None:
        self.of = functools.cache(ws.function)  # Out of sight of the traces, unlike a dict.

    def __reduce__(self) -> tuple[Any, ...]:
        return _CompiledSteps, ()


def _described(logs: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {value:.4g}" for name, value in logs.items())


@dataclass(frozen=True)
class Input:
    """The shape and dtype of one example. First in a `Sequential`, it builds that at once."""

    shape: Sequence[int | None]
    dtype: Any = ws.float32


class Sequential(Model):
    """Layers, or any functions of one value, each applied to the result of the one before."""

    def __init__(self, layers: Iterable[Any] = (), **options: Any) -> None:
        super().__init__(**options)
        self.layers: list[Any] = []
        self._input: Input | None = None
        for layer in layers:
            self.add(layer)

    def add(self, layer: Any) -> None:
        """Put `layer` at the end."""
        if isinstance(layer, Input) and not self.layers:
            self._input = layer
            return
        if not callable(layer) or isinstance(layer, type):
            raise TrainingError(f"Sequential takes layers such as Dense(8), not {layer!r:.60}.")
        if not self.layers and (shape := getattr(layer, "_input_shape", None)) is not None:
            self._input = Input(shape, layer.dtype)
        self.layers.append(layer)
        if not self.trainable and isinstance(layer, Layer):
            layer.trainable = False
        if self._input is not None:
            sizes = [1 if size is None else size for size in self._input.shape]
            self(ws.zeros((1, *sizes), self._input.dtype), training=False)

    def call(self, inputs: Any, training: Any = False) -> Any:
        for layer in self.layers:
            inputs = call_in_mode(layer, inputs, training)
        return inputs
