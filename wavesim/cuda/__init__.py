"""The GPU back end: the same plans as the CPU's, printed as CUDA and run through CuPy."""

from typing import Any

from wavesim import devices


def _start() -> Any:
    from wavesim.cuda.backend import Gpu
    from wavesim.cuda.card import Card

    return Gpu(Card())


devices.start_gpu = _start
