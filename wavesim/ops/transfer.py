"""Ops that only say where values are: on which device, or split among the ranks."""

from collections.abc import Sequence

import numpy as np

from wavesim import devices
from wavesim.core.dispatch import apply, state
from wavesim.core.graph import Params, Type
from wavesim.core.tensor import Tensor, data_of
from wavesim.ops.linear import Linear


class _Transfer(Linear):
    """It never enters a graph, since a graph runs whole on one device."""

    def placed(self, arrays: Sequence[np.ndarray], params: Params) -> Sequence[np.ndarray]:
        return [_on(params["device"], arrays[0])]

    def transpose(
        self, g: Tensor, inputs: Sequence[Tensor], position: int, params: Params
    ) -> Tensor:
        return to_device(g, inputs[0].device)


class _Split(Linear):
    """Its input, of which each rank holds some rows of `axis`. That is counted from the last."""

    stacks = True

    def evaluate(self, arrays: Sequence[np.ndarray], params: Params) -> Sequence[np.ndarray]:
        return arrays

    def infer(self, types: Sequence[Type], params: Params) -> Sequence[Type]:
        return types

    def transpose(
        self, g: Tensor, inputs: Sequence[Tensor], position: int, params: Params
    ) -> Tensor:
        return apply(self, g, **params)


TRANSFER, SPLIT = _Transfer("transfer"), _Split("split")


def _on(device: str, array: np.ndarray) -> np.ndarray:
    return devices.gpu.upload(array) if device == devices.CUDA else np.asarray(array)


def to_device(x: Tensor, device: str) -> Tensor:
    """`x` on `device`. While tracing, asking for the GPU makes the whole graph run there."""
    if state.trace is not None:
        if devices.checked(device) == devices.CUDA:
            state.trace.root.lift(devices.gpu.token)
        return x
    if devices.checked(device) == x.device:
        return x
    moved = apply(TRANSFER, x, device=device)
    moved.weak = x.weak
    return moved


def copied_to_gpu(x: Tensor) -> Tensor:
    """The values of `x` on the GPU, which no derivative follows."""
    return Tensor(_on(devices.CUDA, data_of(x)), x.weak)
