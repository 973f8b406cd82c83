"""What a contestant hands over to be timed."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Job(NamedTuple):
    """`run` gives the finished answer, as anything that NumPy can read.

    `reset` restores what a run overwrote. It is called before each run and is not timed.
    `device_bytes` is the memory that a run needs, from a library whose pool would hide that.
    """

    run: Callable[[], Any]
    reset: Callable[[], None] = lambda: None
    device_bytes: int | None = None
