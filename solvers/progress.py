"""Showing how far a run has come: a bar for a person, and a rare line for a log."""

import sys
import time
from typing import Any, Self

import wavesim as ws

_LOG_PAUSE = 60.0  # s
_COUNTS = "{n_fmt}/{total_fmt} steps, {rate_noinv_fmt}, {elapsed} gone, {remaining} left"


class Progress:
    """A context that says "Compiling" until the first steps are done, and then counts them."""

    def __init__(self, wanted: bool) -> None:
        self.wanted, self.shown = wanted, wanted and ws.mpi.rank() == 0
        self._bar: Any = None
        self._total = 0
        self._first: tuple[int, float] | None = None
        self._entered = self._logged = time.monotonic()

    def __enter__(self) -> Self:
        if self.shown and (sys.stderr.isatty() or "ipykernel" in sys.modules):
            self._bar = _bar(desc="Compiling...", bar_format="{desc}", leave=False)
        return self

    def __exit__(self, error_type: type[BaseException] | None, *details: object) -> None:
        if self._bar is not None:
            self._bar.close()
        elif self.shown and error_type is None:
            seconds = time.monotonic() - self._entered
            print(
                f"Simulated {self._total}/{self._total} steps in {seconds:.1f} s", file=sys.stderr
            )

    def begin(self, total: int, resumed: int | None) -> None:
        """Take the number of steps, and the step of the checkpoint that the run goes on from."""
        self._total = total
        if resumed is not None:
            self.say(f"resuming from step {resumed}")

    def say(self, line: str) -> None:
        """Print a line, clear of the bar."""
        if self.shown:
            if self._bar is not None:
                self._bar.clear()
            print(line, flush=True)
            if self._bar is not None:
                self._bar.refresh()

    def reach(self, step: int) -> None:
        """Count the steps up to `step`. The first ones include compiling, so they set no rate."""
        now = time.monotonic()
        if self._first is None:
            self._first = step, now
            if self._bar is not None:
                self._bar.close()
                look = "Simulating {percentage:3.0f}%|{bar}| " + _COUNTS
                self._bar = _bar(total=self._total, initial=step, bar_format=look)
        elif self._bar is not None:
            self._bar.update(step - self._bar.n)
        elif self.shown and now - self._logged >= _LOG_PAUSE:
            from tqdm import tqdm

            self._logged, (first, began) = now, self._first
            counts = tqdm.format_meter(
                step, self._total, now - began, unit=" steps", initial=first, bar_format=_COUNTS
            )
            print(f"Simulating: {counts}", file=sys.stderr, flush=True)


def _bar(**options: Any) -> Any:
    from tqdm import tqdm

    return tqdm(unit=" steps", dynamic_ncols=True, miniters=1, **options)
