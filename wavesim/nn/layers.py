"""The plain layers."""

import math
from typing import Any

import wavesim as ws
from wavesim.errors import ShapeError
from wavesim.metrics import numbers_below
from wavesim.nn import activations
from wavesim.nn.layer import Layer
from wavesim.nn.options import count
from wavesim.optimizers import fraction
from wavesim.rewriting import with_loops


def features(layer: Layer, shape: Any) -> int:
    """The size of the last axis of a layer's one input."""
    if not isinstance(shape, tuple | list) or not shape or not isinstance(shape[-1], int):
        raise ShapeError(
            f"{layer.name!r} takes one tensor with features on its last axis, not the shape "
            f"{shape}. Add an axis with x[..., None], or join several inputs with ws.concat."
        )
    return shape[-1]


def projected(layer: Layer, x: ws.Tensor, kernel: Any) -> ws.Tensor:
    """`x @ kernel` as one product of matrices, however many leading axes `x` has."""
    if x.shape[-1:] != kernel.shape[:1]:
        raise ShapeError(
            f"{layer.name!r} was built for {kernel.shape[0]} features on the last axis, but got "
            f"the shape {x.shape}. Use a new layer for inputs of another size."
        )
    if x.dtype.kind != "f":
        x = ws.astype(x, kernel.dtype)
    if x.ndim == 2:
        return x @ kernel
    rows = x.reshape((math.prod(x.shape[:-1]), x.shape[-1]))
    return (rows @ kernel).reshape((*x.shape[:-1], kernel.shape[1]))


class Dense(Layer):
    """`activation(x @ kernel + bias)` on the last axis, with `units` results."""

    def __init__(
        self,
        units: int,
        activation: Any = None,
        *,
        use_bias: bool = True,
        kernel_initializer: Any = "glorot_uniform",
        bias_initializer: Any = "zeros",
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.units, self.activation = count("units", units), activations.get(activation)
        self.use_bias, self._initializers = use_bias, (kernel_initializer, bias_initializer)

    def _kernel_shape(self, input_shape: Any) -> tuple[int, ...]:
        return features(self, input_shape), self.units

    def build(self, input_shape: Any) -> None:
        kernel, bias = self._initializers
        self.kernel = self.add_weight("kernel", self._kernel_shape(input_shape), initializer=kernel)
        self.bias = None
        if self.use_bias:
            self.bias = self.add_weight("bias", (self.units,), initializer=bias)

    def call(self, inputs: ws.Tensor) -> ws.Tensor:
        return self._activated(projected(self, inputs, self.kernel))

    def _activated(self, x: ws.Tensor) -> ws.Tensor:
        return with_loops(self.activation)(x if self.bias is None else x + self.bias)


class Embedding(Layer):
    """A vector of `output_dim` numbers for each whole number below `input_dim`."""

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        *,
        embeddings_initializer: Any = "uniform",
        **options: Any,
    ) -> None:
        super().__init__(**options)
        shape = count("input_dim", input_dim), count("output_dim", output_dim)
        self.embeddings = self.add_weight("embeddings", shape, initializer=embeddings_initializer)

    def call(self, inputs: ws.Tensor) -> ws.Tensor:
        size = len(self.embeddings)
        return self.embeddings[numbers_below(size, inputs, f"With input_dim={size}, an input")]


class Dropout(Layer):
    """With `training=True`, zeroes each item with probability `rate` and scales up the others."""

    def __init__(self, rate: float, **options: Any) -> None:
        super().__init__(**options)
        self.rate, self.generator = fraction("rate", rate), ws.random.Generator(self._seed)

    def call(self, inputs: ws.Tensor, training: Any = False) -> ws.Tensor:
        if not self.rate or not (isinstance(training, ws.Tensor | ws.Variable) or training):
            return inputs
        kept = self.generator.uniform(size=inputs.shape, dtype=ws.float32) >= self.rate
        dropped = ws.where(kept, inputs / (1 - self.rate), 0)
        return dropped if training is True else ws.where(training, dropped, inputs)


class Flatten(Layer):
    """Makes each example one row."""

    def call(self, inputs: ws.Tensor) -> ws.Tensor:
        return inputs.reshape((len(inputs), math.prod(inputs.shape[1:])))
