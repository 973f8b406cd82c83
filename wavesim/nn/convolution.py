"""Convolution layers, on inputs shaped (batch, ..., channels)."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import wavesim as ws
from wavesim.errors import ShapeError
from wavesim.nn.layers import Dense, features, projected
from wavesim.nn.options import count, named

Sizes = int | Sequence[int]
_PAD_MODES = {"valid": "constant", "same": "constant", "causal": "constant", "periodic": "wrap"}


class Conv(Dense):
    """A `Dense` of `filters` units over each window of the axes between batch and channels.

    As in Keras, the kernel is not reversed and is shaped (*kernel_size, channels, filters).
    `padding` is "valid", "same", "causal", or "periodic", which is "same" wrapped around.
    The sizes are one number, or one for each axis.
    """

    rank: int | None = None

    def __init__(
        self,
        filters: int,
        kernel_size: Sizes,
        strides: Sizes = 1,
        padding: str = "valid",
        *,
        dilation_rate: Sizes = 1,
        activation: Any = None,
        **options: Any,
    ) -> None:
        super().__init__(count("filters", filters), activation, **options)
        self._mode, self.padding = named(padding, _PAD_MODES, "padding"), padding.lower()
        self.kernel_size, self.strides, self.dilation_rate = kernel_size, strides, dilation_rate

    def _per_axis(self, name: str, shape: Any) -> list[int]:
        sizes, rank = getattr(self, name), self.rank or max(len(shape) - 2, 1)
        sizes = list(sizes) if isinstance(sizes, Sequence) else [sizes] * rank
        if len(sizes) != rank or len(shape) != rank + 2:
            raise ShapeError(
                f"{self.name!r} with {name}={sizes} takes the axes "
                f"(batch, {'size, ' * len(sizes)}channels), not the shape {shape}. "
                "Add a missing axis with x[None] or x[..., None]."
            )
        return [count(name, size) for size in sizes]

    def _kernel_shape(self, input_shape: Any) -> tuple[int, ...]:
        channels = features(self, input_shape)
        return *self._per_axis("kernel_size", input_shape), channels, self.units

    def call(self, inputs: ws.Tensor) -> ws.Tensor:
        *window, channels, filters = self.kernel.shape
        if inputs.ndim != len(window) + 2 or inputs.shape[-1] != channels:
            raise ShapeError(
                f"{self.name!r} was built for (batch, {'size, ' * len(window)}{channels}), but got "
                f"the shape {inputs.shape}. Use a new layer for such inputs."
            )
        strides = self._per_axis("strides", inputs.shape)
        gaps = self._per_axis("dilation_rate", inputs.shape)
        reaches = [(width - 1) * gap for width, gap in zip(window, gaps, strict=True)]
        margins = map(self._margins, inputs.shape[1:-1], reaches, strides, strict=True)
        padded = ws.pad(inputs, [(0, 0), *margins, (0, 0)], mode=self._mode)
        spans = [size - reach for size, reach in zip(padded.shape[1:-1], reaches, strict=True)]
        if min(spans) < 1:
            raise ShapeError(
                f"The window of {self.name!r} spans {[reach + 1 for reach in reaches]}, more than "
                f'inputs of shape {inputs.shape}. Use a smaller one, or padding="same".'
            )

        def tap(offset: tuple[int, ...]) -> ws.Tensor:
            axes = zip(offset, gaps, spans, strides, strict=True)
            return padded[:, *[slice(o * gap, o * gap + n, step) for o, gap, n, step in axes]]

        patches = ws.concat([tap(offset) for offset in np.ndindex(*window)], axis=-1)
        return self._activated(projected(self, patches, self.kernel.reshape((-1, filters))))

    def _margins(self, size: int, reach: int, stride: int) -> tuple[int, int]:
        if self.padding in ("valid", "causal"):
            return (reach if self.padding == "causal" else 0), 0
        total = max(reach - (size - 1) % stride, 0)
        return total // 2, total - total // 2


class Conv1D(Conv):
    """`Conv` on inputs shaped (batch, length, channels)."""

    rank = 1


class Conv2D(Conv):
    """`Conv` on inputs shaped (batch, height, width, channels)."""

    rank = 2


class Conv3D(Conv):
    """`Conv` on inputs shaped (batch, depth, height, width, channels)."""

    rank = 3
