"""What goes on around a search: its history, callback, progress bar and checkpoint."""

import contextlib
import math
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from wavesim import mpi
from wavesim.fitting.errors import FitError
from wavesim.fitting.space import Space, Values

_QUIET_START, _LOG_PAUSE = 2.0, 60.0  # s


class Progress(NamedTuple):
    """What a callback is given after each iteration, counted from 1."""

    iteration: int
    loss: float
    values: Values


class Journal:
    """A context in which a search reports its iterations. However that ends, the last is saved.

    Attributes:
        history: The loss at the start and after each iteration.
        saved: The state to go on from, if a checkpoint was found.
        halt: Why the search has to stop now, or nothing.
    """

    def __init__(
        self,
        space: Space,
        *,
        iterations: int,
        callback: Callable[[Progress], Any] | None,
        progress: bool | None,
        checkpoint: Any,
        options: dict[str, Any],
        open_ended: bool,
    ) -> None:
        if not isinstance(iterations, int | np.integer) or iterations < 0:
            raise FitError(f"iterations must be a whole number from 0 up, not {iterations!r}.")
        if callback is not None and not callable(callback):
            raise FitError(f"callback must be a function, not {callback!r:.60}.")
        path = getattr(checkpoint, "path", checkpoint)
        if path is not None and not isinstance(path, str | os.PathLike):
            raise FitError(f"checkpoint must be the path of a file, not {checkpoint!r:.60}.")
        self._space, self._limit, self._callback = space, int(iterations), callback
        self._path, self._options = path, options
        self._writes = not (mpi.is_on() and mpi.rank())
        self._progress, self._total = (
            progress if mpi.rank() == 0 else False,
            None if open_ended else self._limit,
        )
        self.history: list[float] = []
        self.saved: dict[str, Any] | None = None
        self._stopped = False
        self._file: Any = None
        self._bar: Any = None
        self._unsaved: dict[str, Any] | None = None

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            if self._path is not None:
                from wavesim.fitting.checkpoints import Checkpoint, describe
                from wavesim.storage import Interrupts, claim

                stack.enter_context(Interrupts())  # SIGTERM then leaves by an exception too.
                stack.enter_context(mpi.entered_by_first(partial(claim, self._path)))
                self._file = Checkpoint(Path(self._path), describe(self._space, self._options))
                self.saved = mpi.on_first(self._file.read)
                if self.saved is not None:
                    self.history = self.saved["history"].tolist()
                stack.callback(self._save)
            watched = (sys.stderr is not None and sys.stderr.isatty()) or "ipykernel" in sys.modules
            if self._progress or (self._progress is None and watched):
                self._bar = stack.enter_context(self._open_bar(watched))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *details: Any) -> None:
        self._stack.__exit__(*details)

    def _open_bar(self, watched: bool) -> Any:
        from tqdm import tqdm

        return tqdm(
            desc="Fitting",
            total=self._total,
            initial=self.iteration,
            dynamic_ncols=True,
            miniters=1,
            mininterval=0.1 if watched else _LOG_PAUSE,
            maxinterval=math.inf,
            delay=0 if self._progress else _QUIET_START,
        )

    @property
    def iteration(self) -> int:
        return max(len(self.history) - 1, 0)

    @property
    def halt(self) -> str:
        if self._stopped:
            return "the callback stopped it"
        return f"it reached its limit of {self._limit} iterations" * (self.iteration >= self._limit)

    def confirm(self, loss: float, precision: float) -> None:
        """Refuse the checkpoint unless `loss`, computed afresh at its point, is the one saved."""
        assert self.saved is not None
        before = self.saved["loss"]
        # Another processor may round differently, most of all where the residuals cancel.
        slack = (
            16
            * precision
            * math.sqrt(abs(before))
            * math.sqrt(max(abs(before), abs(self.history[0])))
        )
        if not abs(loss - before) <= slack:
            raise self._file.refusal(
                f"the function or its data differ, since the loss at the saved values was "
                f"{before:.12g} and is {loss:.12g}"
            )
        if self._progress:
            print(f"resuming from iteration {self.iteration}", flush=True)

    def record(self, x: np.ndarray, loss: float, state: Callable[[], dict[str, Any]]) -> None:
        """Take the start or an iteration. `state` gives what else is needed to go on from it."""
        self.history.append(float(loss))
        self.keep(x, loss, state)
        if not self.iteration:
            return
        if self._bar is not None:
            self._bar.set_postfix_str(f"loss {loss:.6g}", refresh=False)
            self._bar.update()
        if self._callback is not None:
            answer = self._callback(Progress(self.iteration, float(loss), self._space.values(x)))
            self._stopped |= isinstance(answer, bool | np.bool) and bool(answer)

    def keep(self, x: np.ndarray, loss: float, state: Callable[[], dict[str, Any]]) -> None:
        """Make this the point that a checkpoint holds."""
        if self._file is not None and self._writes:
            point = {"x": x, "loss": float(loss), "history": np.array(self.history)}
            self._unsaved = point | state()
            if self._file.is_due():
                self._save()

    def _save(self) -> None:
        if self._unsaved is not None:
            self._file.write(self._unsaved)
            self._unsaved = None
