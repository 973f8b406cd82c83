"""What a contestant hands over to be timed."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Job(NamedTuple):
    """`run` gives the finished answer, as anything that NumPy can read.

    `reset` restores what a run overwrote. It is called before each run and is not timed.
    """

    run: Callable[[], Any]
    reset: Callable[[], None] = lambda: None
