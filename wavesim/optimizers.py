"""Gradient descent on variables, eagerly or inside a compiled training step."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from types import SimpleNamespace
from typing import Any

import numpy as np

from wavesim.arrays.conversion import asarray, astype
from wavesim.arrays.maths import clip, cos, maximum, minimum, sqrt, square, where
from wavesim.core import dtypes
from wavesim.core.deferring import deferrable
from wavesim.core.tensor import Tensor
from wavesim.core.variable import Variable
from wavesim.errors import DTypeError, ShapeError, WavesimError

__all__ = [
    "SGD",
    "Adam",
    "Optimizer",
    "RMSprop",
    "TrainingError",
    "clip_by_global_norm",
    "schedules",
]

_RELATIVE_EPSILON = 1e-8


class TrainingError(WavesimError, ValueError):
    """An optimiser, layer, model or metric that is set up or used wrongly."""


def fraction(name: str, value: float) -> float:
    if not 0 <= value < 1:
        raise TrainingError(f"{name} must be at least 0 and below 1, not {value}.")
    return value


def _positive(name: str, value: Any) -> Any:
    if value is not None and not value > 0:
        raise TrainingError(f"{name} must be above zero, not {value}.")
    return value


def _not_negative(name: str, value: Any) -> Any:
    if isinstance(value, Real) and not 0 <= float(value) < math.inf:
        raise TrainingError(f"{name} must be zero or more, and finite, not {value}.")
    return value


@deferrable
def clip_by_global_norm(tensors: Sequence[Any], clip_norm: Any) -> tuple[list[Tensor], Tensor]:
    """`tensors` scaled together so that their joint norm is at most `clip_norm`, and that norm."""
    given = [asarray(tensor) for tensor in tensors]
    norm = sqrt(sum(_power(x).sum() for x in given))
    scale = clip_norm / maximum(norm, clip_norm)
    return [x * astype(scale, x.dtype) for x in given], norm


class Optimizer:
    """A rule that turns gradients into steps. Subclasses define `step`.

    Args:
        learning_rate: A number, a `Variable`, or a function of the number of steps taken, such as
            one of `schedules`. A new number causes no new trace of a compiled step.
        clipvalue: The largest size of any item of a gradient.
        clipnorm: The largest norm of each variable's gradient.
        global_clipnorm: The largest norm of all the gradients together.
        weight_decay: Each step also takes `learning_rate * weight_decay` of a variable off it.
    """

    def __init__(
        self,
        learning_rate: Any,
        *,
        clipvalue: float | None = None,
        clipnorm: float | None = None,
        global_clipnorm: float | None = None,
        weight_decay: float | None = None,
    ) -> None:
        if [clipvalue, clipnorm, global_clipnorm].count(None) < 2:
            raise TrainingError("Give only one of clipvalue, clipnorm and global_clipnorm.")
        self.clipvalue = _positive("clipvalue", clipvalue)
        self.clipnorm = _positive("clipnorm", clipnorm)
        self.global_clipnorm = _positive("global_clipnorm", global_clipnorm)
        self.weight_decay = _not_negative("weight_decay", weight_decay)
        self.iterations = Variable(0, name="iterations", trainable=False)
        self._slots: dict[tuple[Variable, str], Variable] = {}
        self._rate: Any = None
        self.learning_rate = learning_rate

    @property
    def learning_rate(self) -> Any:
        """The rate of the next step: a `Variable`, or the value of a schedule."""
        return self._rate(self.iterations.read()) if callable(self._rate) else self._rate

    @learning_rate.setter
    def learning_rate(self, rate: Any) -> None:
        rate = float(_not_negative("learning_rate", rate)) if isinstance(rate, Real) else rate
        if callable(rate) or isinstance(rate, Variable):
            self._rate = rate
        elif isinstance(self._rate, Variable):
            self._rate.assign(rate)
        else:
            self._rate = Variable(rate, name="learning_rate", trainable=False)

    def slot(self, variable: Variable, name: str, *, like: Any = None) -> Variable:
        """State that the rule keeps for `variable`. It starts as zeros like it, or like `like`."""
        slot = self._slots.get((variable, name))
        if slot is None:
            like = asarray(variable if like is None else like)
            slot = Variable(_zeros_like(like), name=name, trainable=False)
            self._slots[variable, name] = slot
        return slot

    def step(self, gradient: Tensor, variable: Variable, learning_rate: Tensor) -> Tensor:
        """What to subtract from `variable`."""
        raise NotImplementedError

    def apply_gradients(self, gradients_and_variables: Iterable[tuple[Any, Variable]]) -> Any:
        """Take one step, given `(gradient, variable)` pairs. In a `Graph`, it is a node."""
        return self._update([*gradients_and_variables])

    @deferrable
    def _update(self, pairs: list[tuple[Any, Variable]]) -> None:
        if not pairs:
            raise TrainingError(
                "apply_gradients got no pairs. Was the zip already used up, or is every variable "
                "frozen or not yet built?"
            )
        gradients = self._clipped([_checked(*pair) for pair in pairs])
        rate, count = asarray(self.learning_rate), self.iterations.read()
        for gradient, (_, variable) in zip(gradients, pairs, strict=True):
            step = self.step(gradient, variable, rate)
            if self.weight_decay:
                step = step + rate * self.weight_decay * variable
            variable.assign_sub(step)
        self.iterations.assign(count + 1)

    def _clipped(self, gradients: list[Tensor]) -> list[Tensor]:
        if self.clipvalue is not None:
            return [clip(gradient, -self.clipvalue, self.clipvalue) for gradient in gradients]
        if self.clipnorm is not None:
            return [clip_by_global_norm([gradient], self.clipnorm)[0][0] for gradient in gradients]
        if self.global_clipnorm is not None:
            return clip_by_global_norm(gradients, self.global_clipnorm)[0]
        return gradients

    def get_state(self, variables: Sequence[Variable]) -> dict[str, Any]:
        """All that the rule remembers of its steps on `variables`, as a tree for `ws.save`."""
        slots: dict[Variable, dict[str, Tensor]] = {variable: {} for variable in variables}
        for (variable, name), slot in self._slots.items():
            slots.get(variable, {})[name] = slot.read()
        return {
            "rule": type(self).__name__,
            "iterations": self.iterations.read(),
            "learning_rate": None if callable(self._rate) else self._rate.read(),
            "slots": list(slots.values()),
        }

    def set_state(self, variables: Sequence[Variable], state: Mapping[str, Any]) -> None:
        """Go on from what `get_state` gave, for `variables` in the same order."""
        slots = self._checked_slots(variables, state)
        self.iterations.assign(state["iterations"])
        if state["learning_rate"] is not None and not callable(self._rate):
            self._rate.assign(state["learning_rate"])
        restored = set(variables)
        self._slots = {key: v for key, v in self._slots.items() if key[0] not in restored} | slots

    def _checked_slots(
        self, variables: Sequence[Variable], state: Mapping[str, Any]
    ) -> dict[tuple[Variable, str], Variable]:
        rule = state.get("rule") if isinstance(state, Mapping) else None
        if rule != type(self).__name__:
            raise TrainingError(
                f"{type(self).__name__} needs a state from its own get_state, but this one is "
                + (f"from {rule!r}." if rule else "no optimiser's.")
            )
        if len(state["slots"]) != len(variables):
            raise TrainingError(
                f"The state is for {len(state['slots'])} variables, not {len(variables)}. "
                "Pass those that get_state was given."
            )
        slots = {}
        for variable, saved in zip(variables, state["slots"], strict=True):
            for name, value in saved.items():
                slot = slots[variable, name] = Variable(value, name=name, trainable=False)
                if slot.shape not in ((), variable.shape):
                    raise ShapeError(
                        f"The saved {name!r} has shape {slot.shape}, but {variable.label} has "
                        f"{variable.shape}. Pass the variables in the order they were saved in."
                    )
        return slots


def _zeros_like(like: Tensor) -> Any:
    return like.dtype.type(0).item() if like.weak else np.zeros(like.shape, like.dtype)


def _checked(gradient: Any, variable: Variable) -> Tensor:
    if not isinstance(variable, Variable):
        raise DTypeError(
            f"apply_gradients takes (gradient, Variable) pairs, but got a {type(variable).__name__}"
            " second. Wrap each parameter in ws.Variable."
        )
    if type(gradient) is not Tensor or gradient.dtype != variable.dtype:
        gradient = asarray(gradient, variable.dtype)
    if gradient.shape != variable.shape:
        raise ShapeError(
            f"The gradient for {variable.label} has shape {gradient.shape}, not {variable.shape}."
        )
    return gradient


def _averaged(slot: Variable, value: Tensor, keep: float) -> Tensor:
    return slot.assign(keep * slot + (1 - keep) * value).read()


def _power(gradient: Tensor) -> Tensor:
    """The squared size in float64, because physical units take squares out of float32's range."""
    return square(astype(abs(gradient) if gradient.dtype.kind == "c" else gradient, dtypes.FLOAT))


def _divisor(power: Tensor, epsilon: float | None) -> Tensor:
    """The root of `power`, kept off zero."""
    size = sqrt(power)
    if epsilon:
        return size + epsilon
    largest = size.max() if size.size else 0.0
    return size + where(largest > 0, _RELATIVE_EPSILON * largest, 1.0)


class SGD(Optimizer):
    """Gradient descent, with heavy-ball or Nesterov momentum if `momentum` is above zero."""

    def __init__(
        self,
        learning_rate: Any = 0.01,
        *,
        momentum: float = 0.0,
        nesterov: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(learning_rate, **options)
        self.momentum, self.nesterov = fraction("momentum", momentum), nesterov

    def step(self, gradient: Tensor, variable: Variable, learning_rate: Tensor) -> Tensor:
        step = learning_rate * gradient
        if not self.momentum:
            return step
        slot = self.slot(variable, "velocity")
        velocity = slot.assign(self.momentum * slot + step).read()
        return self.momentum * velocity + step if self.nesterov else velocity


class RMSprop(Optimizer):
    """Steps divided by the gradient's recent root mean square. `epsilon` is as in `Adam`."""

    def __init__(
        self,
        learning_rate: Any = 0.001,
        *,
        rho: float = 0.9,
        momentum: float = 0.0,
        epsilon: float | None = None,
        **options: Any,
    ) -> None:
        super().__init__(learning_rate, **options)
        self.rho, self.momentum = fraction("rho", rho), fraction("momentum", momentum)
        self.epsilon = _not_negative("epsilon", epsilon)

    def step(self, gradient: Tensor, variable: Variable, learning_rate: Tensor) -> Tensor:
        power = _power(gradient)
        power = _averaged(self.slot(variable, "power", like=power), power, self.rho)
        step = learning_rate * gradient / _divisor(power, self.epsilon)
        if not self.momentum:
            return step
        slot = self.slot(variable, "velocity")
        return slot.assign(self.momentum * slot + step).read()


class Adam(Optimizer):
    """Adam (Kingma and Ba, 2015): steps of about `learning_rate`, whatever the gradient's scale.

    A number for `epsilon` is added to the divisor, in the gradient's units. By default a tiny
    share of the variable's largest divisor is added, so that the loss may be in any units.
    """

    def __init__(
        self,
        learning_rate: Any = 0.001,
        *,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float | None = None,
        **options: Any,
    ) -> None:
        super().__init__(learning_rate, **options)
        self.beta_1, self.beta_2 = fraction("beta_1", beta_1), fraction("beta_2", beta_2)
        self.epsilon = _not_negative("epsilon", epsilon)

    def step(self, gradient: Tensor, variable: Variable, learning_rate: Tensor) -> Tensor:
        # Each variable counts its own steps, so one that is unfrozen late starts as a new one does.
        count = self.slot(variable, "count", like=0.0).assign_add(1.0).read()
        mean, power = (
            _averaged(self.slot(variable, "mean"), gradient, self.beta_1),
            _power(gradient),
        )
        power = _averaged(self.slot(variable, "power", like=power), power, self.beta_2)
        divisor = _divisor(power / (1 - self.beta_2**count), self.epsilon)
        return learning_rate / (1 - self.beta_1**count) * mean / divisor


@dataclass(frozen=True)
class ExponentialDecay:
    """A rate that is multiplied by `decay_rate` over each `decay_steps` steps."""

    initial_learning_rate: float
    decay_steps: float
    decay_rate: float
    staircase: bool = False

    def __post_init__(self) -> None:
        for name in ("initial_learning_rate", "decay_steps", "decay_rate"):
            _positive(name, getattr(self, name))

    def __call__(self, step: Any) -> Tensor:
        step = asarray(step)
        periods = step // self.decay_steps if self.staircase else step / self.decay_steps
        return self.initial_learning_rate * float(self.decay_rate) ** periods


@dataclass(frozen=True)
class CosineDecay:
    """A rate that falls along half a cosine to `alpha` times its peak, in `decay_steps` steps.

    With `warmup_target`, it first rises to that peak in a line of `warmup_steps` steps.
    """

    initial_learning_rate: float
    decay_steps: float
    alpha: float = 0.0
    warmup_target: float | None = None
    warmup_steps: int = 0

    def __post_init__(self) -> None:
        _positive("decay_steps", self.decay_steps)
        for name in ("initial_learning_rate", "alpha", "warmup_target", "warmup_steps"):
            _not_negative(name, getattr(self, name))
        if self.warmup_steps and self.warmup_target is None:
            raise TrainingError("warmup_steps needs warmup_target, the rate to rise to.")

    def __call__(self, step: Any) -> Tensor:
        start = self.initial_learning_rate
        peak = start if self.warmup_target is None else self.warmup_target
        rising = start + (peak - start) * minimum(asarray(step) / (self.warmup_steps or 1), 1)
        done = clip((asarray(step) - self.warmup_steps) / self.decay_steps, 0, 1)
        share = self.alpha + (1 - self.alpha) * (1 + cos(math.pi * done)) / 2
        return (rising if self.warmup_steps else peak) * share


@dataclass(frozen=True)
class PiecewiseConstantDecay:
    """`values[i]` up to and at step `boundaries[i]`, and the last value after them all."""

    boundaries: Sequence[int]
    values: Sequence[float]

    def __post_init__(self) -> None:
        rising = all(a < b for a, b in itertools.pairwise(self.boundaries))
        if not rising or len(self.values) != len(self.boundaries) + 1:
            raise TrainingError(
                "Give rising boundaries and one value more than boundaries, not "
                f"{list(self.boundaries)} and {list(self.values)}."
            )

    def __call__(self, step: Any) -> Tensor:
        rate = asarray(float(self.values[0]))
        for boundary, value in zip(self.boundaries, self.values[1:], strict=True):
            rate = where(asarray(step) > boundary, float(value), rate)
        return rate


schedules = SimpleNamespace(
    CosineDecay=CosineDecay,
    ExponentialDecay=ExponentialDecay,
    PiecewiseConstantDecay=PiecewiseConstantDecay,
)
