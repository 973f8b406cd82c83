"""The devices by name, and what the layers below the GPU back end know of it."""

from typing import Any

import numpy as np

from wavesim.errors import DeviceError

CPU, CUDA = "cpu", "cuda"

# The back end sits above the layers that use it. It sets `start_gpu` when it is imported, and
# `gpu` stays None until a GPU is asked for, so that other programs pay for one test and no more.
start_gpu: Any = None
gpu: Any = None
ranks: Any = None  # Likewise the back end for several MPI ranks, if this process is one.


class DeviceArray:
    """The values of a tensor on the GPU: a dense CuPy array that nothing changes."""

    __slots__ = ("array", "dtype", "shape")

    def __init__(self, array: Any) -> None:
        self.array, self.shape, self.dtype = array, array.shape, array.dtype

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(gpu.card.download(self.array), dtype)


def checked(device: object) -> str:
    """The name of a device that is ready for use."""
    global gpu
    if not isinstance(device, str) or device not in (CPU, CUDA):
        raise DeviceError(
            f"There is no device {device!r}. The choices are 'cpu' and 'cuda'. A process uses one "
            "GPU, which the variable CUDA_VISIBLE_DEVICES chooses."
        )
    if device == CUDA and gpu is None:
        gpu = start_gpu()
    return device
