"""Activation functions. They and their derivatives stay finite for any finite input."""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

import wavesim as ws
from wavesim.nn.options import named

__all__ = [
    "elu",
    "get",
    "leaky_relu",
    "linear",
    "log_softmax",
    "relu",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
    "tanh",
]

_made: ContextVar[list[Any] | None] = ContextVar("wavesim.nn.probabilities", default=None)
tanh = ws.tanh


def linear(x: Any) -> ws.Tensor:
    """`x` as it is."""
    return ws.asarray(x)


def relu(x: Any) -> ws.Tensor:
    """`x` where it is above zero, and else zero. The slope at zero is zero."""
    return ws.where(ws.asarray(x) <= 0, 0, x)


def leaky_relu(x: Any, negative_slope: float = 0.2) -> ws.Tensor:
    """`x` where it is above zero, and else `negative_slope * x`."""
    x = ws.asarray(x)
    return ws.where(x > 0, x, negative_slope * x)


def elu(x: Any, alpha: float = 1.0) -> ws.Tensor:
    """`x` where it is above zero, and else `alpha * (exp(x) - 1)`."""
    x = ws.asarray(x)
    return ws.where(x > 0, x, alpha * ws.expm1(ws.where(x > 0, 0, x)))


def _decay(x: ws.Tensor) -> ws.Tensor:
    """`exp(-abs(x))`, with the derivatives of `exp(x)` at zero."""
    return ws.exp(ws.where(x > 0, -x, x))


def sigmoid(x: Any) -> ws.Tensor:
    """`1 / (1 + exp(-x))`."""
    x = ws.asarray(x)
    decay = _decay(x)
    return _noted(ws.where(x > 0, 1, decay) / (1 + decay), sigmoid, x)


def softplus(x: Any) -> ws.Tensor:
    """`log(1 + exp(x))`."""
    x = ws.asarray(x)
    return relu(x) + ws.log1p(_decay(x))


def silu(x: Any) -> ws.Tensor:
    """`x * sigmoid(x)`, also called swish."""
    return sigmoid(x) * x


def _from_peak(x: Any, axis: int) -> ws.Tensor:
    return ws.asarray(x) - ws.max(ws.stop_gradient(x), axis, keepdims=True)


def softmax(x: Any, axis: int = -1) -> ws.Tensor:
    """`exp(x)`, scaled to sum to 1 along `axis`."""
    weights = ws.exp(_from_peak(x, axis))
    shares = weights / ws.sum(weights, axis, keepdims=True)
    return _noted(shares, softmax, x) if axis == -1 else shares


def log_softmax(x: Any, axis: int = -1) -> ws.Tensor:
    """The logarithm of `softmax`, right even where that rounds to zero."""
    shifted = _from_peak(x, axis)
    return shifted - ws.log(ws.sum(ws.exp(shifted), axis, keepdims=True))


_BY_NAME: dict[str, Any] = {
    function.__name__: function
    for function in (elu, leaky_relu, linear, log_softmax, relu, sigmoid, silu, softmax, softplus)
} | {"tanh": tanh, "swish": silu}


def get(activation: Any) -> Callable[[Any], ws.Tensor]:
    """The activation of that name. A function stands for itself, and None for `linear`."""
    if callable(activation):
        return activation
    return linear if activation is None else named(activation, _BY_NAME, "activation")


@contextlib.contextmanager
def keeping_logits() -> Iterator[None]:
    """Let losses find the logits behind probabilities, which have no gradient once they round."""
    token = _made.set([])
    try:
        yield
    finally:
        _made.reset(token)


def _noted(probabilities: ws.Tensor, function: Any, logits: Any) -> ws.Tensor:
    if (made := _made.get()) is not None:
        made.append((probabilities, function, logits))
    return probabilities


def logits_of(probabilities: Any, function: Any) -> Any:
    """What `function` made these probabilities from inside `keeping_logits`, or None."""
    made = _made.get() or ()
    return next((x for y, f, x in made if y is probabilities and f is function), None)
