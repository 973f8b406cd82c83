"""First values for weights, whose last two axes are the inputs and the outputs."""

import math
from typing import Any

import numpy as np

import wavesim as ws
from wavesim.errors import ShapeError
from wavesim.nn.options import named

Shape = tuple[int, ...]


def _fan_in(shape: Shape) -> int:
    return max(math.prod(shape[:-1]), 1)


def _glorot(shape: Shape) -> float:
    """The deviation that suits both directions (Glorot and Bengio, 2010)."""
    fan_out = math.prod(shape[:-2] + shape[-1:])
    return math.sqrt(2 / (_fan_in(shape) + fan_out))


def _he(shape: Shape) -> float:
    """The deviation that suits `relu` (He and others, 2015)."""
    return math.sqrt(2 / _fan_in(shape))


def _uniform(random: np.random.Generator, shape: Shape) -> np.ndarray:
    """With a deviation of 1."""
    return random.uniform(-math.sqrt(3), math.sqrt(3), shape)


def _orthogonal(random: np.random.Generator, shape: Shape) -> np.ndarray:
    left, _, right = np.linalg.svd(random.normal(size=(_fan_in(shape), shape[-1])), False)
    return (left @ right).reshape(shape)


_BY_NAME = {
    "zeros": lambda random, shape: np.zeros(shape),
    "ones": lambda random, shape: np.ones(shape),
    "uniform": lambda random, shape: random.uniform(-0.05, 0.05, shape),
    "random_normal": lambda random, shape: random.normal(0, 0.05, shape),
    "glorot_uniform": lambda random, shape: _glorot(shape) * _uniform(random, shape),
    "glorot_normal": lambda random, shape: random.normal(0, _glorot(shape), shape),
    "he_uniform": lambda random, shape: _he(shape) * _uniform(random, shape),
    "he_normal": lambda random, shape: random.normal(0, _he(shape), shape),
    "orthogonal": _orthogonal,
}


def initial_value(initializer: Any, shape: Shape, dtype: Any, seed: list[int]) -> ws.Tensor:
    """The value that a name, a function `(shape, dtype)`, a number or an array stands for."""
    if isinstance(initializer, str):
        value = named(initializer, _BY_NAME, "initializer")(np.random.default_rng(seed), shape)
    else:
        value = initializer(shape, dtype=dtype) if callable(initializer) else initializer
    if ws.shape(value) not in ((), shape):
        raise ShapeError(f"The initializer gives shape {ws.shape(value)}, but {shape} is needed.")
    return ws.broadcast_to(ws.asarray(value, dtype), shape)
