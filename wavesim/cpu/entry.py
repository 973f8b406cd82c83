"""The machine's entry points, as Python calls them. Each lets go of the interpreter meanwhile."""

import ctypes

from wavesim.cpu import machine
from wavesim.cpu.cache import function_address

enter = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * 4)(function_address(machine.SOURCE))


def count_references(frame: int, block: int, change: int) -> None:
    enter(frame, 0, block, change)


def release_stack(frame: int, top: int) -> None:
    enter(frame, 0, top, 0)
