"""Which device work runs on, and the refusal of tensors that are on different ones."""

import sys
from collections.abc import Iterable, Iterator
from typing import Any

from wavesim import settings
from wavesim.devices import CPU, CUDA, DeviceArray
from wavesim.errors import DeviceError


def runs_on_gpu(arrays: Iterable[Any]) -> bool:
    """Whether work on these arrays belongs on the GPU."""
    chosen = settings.current.get().device
    return DeviceArray in map(type, arrays) if chosen is None else chosen == CUDA


def _operands(items: Iterable[Any], depth: int = 2) -> Iterator[Any]:
    for item in items:
        if depth and isinstance(item, list | tuple | dict):
            yield from _operands(item.values() if isinstance(item, dict) else item, depth - 1)
        elif hasattr(item, "_has_device") and item._has_device():
            yield item


def refuse_mixed(arguments: Iterable[Any]) -> None:
    """Raise if the caller of this function's caller passed tensors on both devices.

    wavesim's own code may mix them, since it makes its small tables on the CPU.
    """
    found = {x.device: x for x in _operands(arguments) if x.shape or x.device == CUDA}
    if len(found) < 2 or settings.current.get().device is not None:
        return
    if not sys._getframe(2).f_globals.get("__name__", "").startswith("wavesim."):
        raise DeviceError(
            f"A tensor on the CPU ({found[CPU].type}) meets one on the GPU ({found[CUDA].type}). "
            'Move one with .to_device("cuda"), or run the code under ws.options(device="cuda").'
        )
