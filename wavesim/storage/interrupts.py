"""Holding Ctrl-C and SIGTERM back until a run has saved its work."""

import signal
import threading
import time
from types import FrameType
from typing import Any, Self

from wavesim import mpi

_ECHO = 0.5  # s: `timeout` and other wrappers send a signal twice


class Interrupts:
    """A context in which a signal waits for `deliver`, once `holding` is set.

    A second Ctrl-C does not wait. Only the main thread gets signals, so elsewhere it does nothing.

    Attributes:
        holding: Whether there is work to lose.
        pending: The signal that is waiting, if any.
    """

    def __init__(self) -> None:
        self.holding = False
        self.pending: int | None = None
        self._since = 0.0
        self._handlers: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if (handler := signal.getsignal(number)) not in (signal.SIG_IGN, None):
                    self._handlers[number] = handler
                    signal.signal(number, self._receive)
        return self

    def __exit__(self, error_type: type[BaseException] | None, *details: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)
        if error_type is None:
            self.deliver()

    def agreed(self) -> bool:
        """Whether a signal is waiting. One that any MPI rank has then waits on them all."""
        if number := mpi.largest(self.pending or 0):
            self.pending = number
        return bool(number)

    def deliver(self, frame: FrameType | None = None) -> None:
        """Pass a waiting signal to the handler that it was meant for, or exit if there is none."""
        if self.pending is not None:
            if not callable(handler := self._handlers[self.pending]):
                raise SystemExit(128 + self.pending)
            handler(self.pending, frame)
            # Only now, because an exception that is raised inside a finaliser gets lost.
            self.pending = None

    def _receive(self, number: int, frame: FrameType | None) -> None:
        if self.pending is None:
            self.pending, self._since = number, time.monotonic()
        elif number != signal.SIGINT or time.monotonic() - self._since < _ECHO:
            return
        else:
            self.deliver(frame)
        if not self.holding:
            self.deliver(frame)
