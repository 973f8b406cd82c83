"""Gradient descent on variables, eagerly or inside a compiled training step."""

from collections.abc import Iterable
from numbers import Real
from typing import Any

from wavesim.arrays.conversion import asarray
from wavesim.arrays.creation import zeros_like
from wavesim.arrays.maths import sqrt
from wavesim.core.tensor import Tensor
from wavesim.core.variable import Variable
from wavesim.errors import ShapeError

__all__ = ["SGD", "Adam", "Optimizer"]


class Optimizer:
    """A rule that turns gradients into steps. Subclasses define `step`.

    `learning_rate` may be changed between steps. As a `Variable`, it changes with no new trace.
    """

    def __init__(self, learning_rate: Any) -> None:
        if isinstance(learning_rate, Real) and not float(learning_rate) >= 0:
            raise ValueError(f"learning_rate must be zero or more, not {learning_rate}.")
        self.learning_rate = learning_rate
        self.iterations = Variable(0, name="iterations", trainable=False)
        self._slots: dict[tuple[int, str], tuple[Variable, Variable]] = {}

    def slot(self, variable: Variable, name: str, *, scalar: bool = False) -> Variable:
        """State that the rule keeps for `variable`. It starts at zero."""
        key = (id(variable), name)
        if key not in self._slots:
            start = 0.0 if scalar else zeros_like(variable)
            self._slots[key] = variable, Variable(start, name=name, trainable=False)
        return self._slots[key][1]

    def step(self, gradient: Tensor, variable: Variable) -> Tensor:
        """What to subtract from `variable`."""
        raise NotImplementedError

    def apply_gradients(self, gradients_and_variables: Iterable[tuple[Any, Variable]]) -> None:
        """Take one step, given `(gradient, variable)` pairs."""
        pairs = [_checked(*pair) for pair in gradients_and_variables]
        if not pairs:
            raise ValueError("apply_gradients got no pairs. Was the zip already used up?")
        for gradient, variable in pairs:
            variable.assign_sub(self.step(gradient, variable))
        self.iterations.assign_add(1)


def _checked(gradient: Any, variable: Variable) -> tuple[Tensor, Variable]:
    if not isinstance(variable, Variable):
        raise TypeError(
            f"apply_gradients takes (gradient, Variable) pairs, but got a {type(variable).__name__}"
            " second. Wrap each parameter in ws.Variable."
        )
    tensor = asarray(gradient, variable.dtype)
    if tensor.shape != variable.shape:
        raise ShapeError(
            f"The gradient for {variable.label} has shape {tensor.shape}, not {variable.shape}."
        )
    return tensor, variable


def _fraction(name: str, value: float) -> float:
    if not 0 <= value < 1:
        raise ValueError(f"{name} must be at least 0 and below 1, not {value}.")
    return value


class SGD(Optimizer):
    """Gradient descent, with heavy-ball momentum if `momentum` is above zero."""

    def __init__(self, learning_rate: Any = 0.01, *, momentum: float = 0.0) -> None:
        super().__init__(learning_rate)
        self.momentum = _fraction("momentum", momentum)

    def step(self, gradient: Tensor, variable: Variable) -> Tensor:
        step = self.learning_rate * gradient
        if not self.momentum:
            return step
        velocity = self.slot(variable, "velocity")
        return velocity.assign(self.momentum * velocity + step).read()


class Adam(Optimizer):
    """Adam (Kingma and Ba, 2015): steps of about `learning_rate`, whatever the gradient's scale.

    Gradients much smaller than `epsilon` take smaller steps, so lower it or rescale the loss
    where physical units make them tiny.
    """

    def __init__(
        self,
        learning_rate: Any = 0.001,
        *,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
    ) -> None:
        super().__init__(learning_rate)
        self.beta_1, self.beta_2 = _fraction("beta_1", beta_1), _fraction("beta_2", beta_2)
        self.epsilon = epsilon

    def step(self, gradient: Tensor, variable: Variable) -> Tensor:
        count = self.slot(variable, "count", scalar=True).assign_add(1.0).read()
        mean, power = self.slot(variable, "mean"), self.slot(variable, "power")
        mean.assign(self.beta_1 * mean + (1 - self.beta_1) * gradient)
        power.assign(self.beta_2 * power + (1 - self.beta_2) * gradient**2)
        size = sqrt(power / (1 - self.beta_2**count))
        return self.learning_rate / (1 - self.beta_1**count) * mean / (size + self.epsilon)
