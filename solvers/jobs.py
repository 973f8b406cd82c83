"""A run together with what it does besides computing: its files, its signals and its progress."""

from contextlib import ExitStack, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, Self

import wavesim as ws

from .checkpoints import Checkpoint, Keeper, size_of
from .errors import SetupError
from .progress import Progress
from .restarts import Restart
from .running import Result, Run
from .snapshots import Film, Snapshots


class Job:
    """A context that holds the checkpoint against other runs, and carries out one run."""

    def __init__(
        self, output: Snapshots | None, checkpoint: Checkpoint | None, progress: bool
    ) -> None:
        if not isinstance(output, Snapshots | None):
            raise SetupError(f"output takes Snapshots(path, ...), not {output!r}.")
        if not isinstance(checkpoint, Checkpoint | None):
            raise SetupError(f"checkpoint takes Checkpoint(path, ...), not {checkpoint!r}.")
        self.has_checkpoint = checkpoint is not None
        self.has_files = output is not None or self.has_checkpoint
        if self.has_files and ws.is_tracing():
            kind = "Snapshots" if output else "a Checkpoint"
            raise SetupError(f"A compiled function cannot write {kind}. Call run outside it.")
        if output and checkpoint and _names(output.path) & _names(checkpoint.path):
            raise SetupError(
                f"Snapshots and Checkpoint would both write {output.path}. Give each its own path."
            )
        self._output, self._checkpoint = output, checkpoint
        self._progress = Progress(progress and not ws.is_tracing())

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            if self._checkpoint is not None:
                self._interrupts = stack.enter_context(ws.storage.Interrupts())
                claim = partial(ws.storage.claim, self._checkpoint.path)
                stack.enter_context(ws.mpi.entered_by_first(claim))
            stack.enter_context(self._progress)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: Any) -> None:
        self._stack.__exit__(*exception)

    def carry_out(self, run: Run, restart: Restart | None = None) -> Result:
        """Take the run to its end, and write its files on the way. `restart` has restored it."""
        keeper, saved = None, None
        if self._checkpoint is not None:
            restart = restart or Restart(run)
            saved, path = restart.origin or (None, None)
            restart.output = self._output.path.name if self._output else restart.output
            keeper = Keeper(self._checkpoint, restart.contents, path, run.step)
        mark = restart.mark if restart else None
        film = Film(self._output, run, mark, saved) if self._output else None
        self._progress.begin(run.timeline.steps, run.step if saved else None)
        if (grid := run.equation.grid) is not None and grid.is_split:
            self._progress.say(
                f"The grid's {grid.shape[0]} rows are split over {ws.mpi.size()} ranks."
            )
        if keeper and not saved:
            # Before the frames' file is made, which ends any earlier run that had not finished.
            keeper.save()
        try:
            with film.writing() if film else nullcontext():
                self._march(run, film, keeper)
                result = run.result()
        except BaseException as error:
            if keeper and keeper.step:
                error.add_note(f"Step {keeper.step} is saved in {keeper.path}, to resume from.")
            raise
        if keeper:
            keeper.finish()
        return result

    def _march(self, run: Run, film: Film | None, keeper: Keeper | None) -> None:
        stops = [part.every for part in (film, self._checkpoint) if part and part.every]
        record_bytes = size_of(run.rows)
        if film:
            film.write_if_due()
        for rows in run.advance(stops, brief=bool(keeper or self._progress.wanted)):
            if keeper:
                self._interrupts.holding = True
            if film:
                film.write_if_due()
            self._progress.reach(run.step)
            if keeper:
                run.catch_up()  # now, or a signal would have to wait for it
                record_bytes += size_of(rows)
                last, stopping = run.step == run.timeline.steps, self._interrupts.agreed()
                if last or stopping or keeper.is_due(run.step, record_bytes):
                    keeper.save(first=film.sync if film else None)
                if stopping and not last:
                    self._interrupts.deliver()


def _names(path: Path) -> set[Path]:
    return {path.resolve(), ws.storage.partial_path(path).resolve()}
