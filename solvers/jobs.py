"""A run together with what it does besides computing: its files, its signals and its progress."""

from contextlib import ExitStack, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, Self

import wavesim as ws
from wavesim.errors import GradientError

from .checkpoints import Checkpoint, Keeper, Saved, damaged, refuse_changes, size_of
from .errors import SetupError
from .interrupts import Interrupts
from .progress import Progress
from .running import Result, Run
from .setups import Setup
from .snapshots import Film, Snapshots

_EQUATION = "the equation"


class Job:
    """A context that holds the checkpoint against other runs, and carries out one run."""

    def __init__(
        self, output: Snapshots | None, checkpoint: Checkpoint | None, progress: bool
    ) -> None:
        if not isinstance(output, Snapshots | None):
            raise SetupError(f"output takes Snapshots(path, ...), not {output!r}.")
        if not isinstance(checkpoint, Checkpoint | None):
            raise SetupError(f"checkpoint takes Checkpoint(path, ...), not {checkpoint!r}.")
        self.has_files = output is not None or checkpoint is not None
        if self.has_files and ws.is_tracing():
            kind = "Snapshots" if output else "a Checkpoint"
            raise SetupError(f"A compiled function cannot write {kind}. Call run outside it.")
        if output and checkpoint and _names(output.path) & _names(checkpoint.path):
            raise SetupError(
                f"Snapshots and Checkpoint would both write {output.path}. Give each its own path."
            )
        self._output, self._checkpoint = output, checkpoint
        self._progress, self._interrupts = Progress(progress and not ws.is_tracing()), Interrupts()
        self._resumed: tuple[Saved, Path, _Traces] | None = None

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            if self._checkpoint is not None:
                stack.enter_context(self._interrupts)
                stack.enter_context(ws.storage.claim(self._checkpoint.path))
            stack.enter_context(self._progress)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: Any) -> None:
        self._stack.__exit__(*exception)

    def restore(self, run: Run, saved: Saved, path: Path) -> None:
        """Put a new run where a checkpoint stood, if it computes the same."""
        traces = _Traces(run)
        changed = [name for name, old in saved.functions.items() if traces.digests.get(name) != old]
        refuse_changes(
            path, [f"{name} computes something else, or reads other values" for name in changed]
        )
        if traces.differentiated or any(map(ws.is_transformed, run.initial.values())):
            raise GradientError(
                f"A derivative cannot reach the steps before the checkpoint {path}. "
                "Differentiate run, which keeps within its memory by itself."
            )
        like, structure = ws.tree.flatten(run.carry)
        carry = ws.tree.leaves(saved.carry)
        counts = {
            k: saved.step // v.every + 1 for k, v in run.records.items() if k not in run.sampled
        }
        if (
            _shapes(carry) != _shapes(like)
            or _shapes(saved.variables) != _shapes(traces.variables)
            or {k: saved.records[k].shape for k in counts if k in saved.records}
            != {k: (count, *run.rows[k][0].shape[1:]) for k, count in counts.items()}
        ):
            raise damaged(path)
        run.go_to(saved.step, ws.tree.unflatten(structure, carry), saved.records, saved.sampled)
        for variable, value in zip(traces.variables, saved.variables, strict=True):
            variable.assign(value)
        self._resumed = saved, path, traces

    def carry_out(self, run: Run) -> Result:
        """Take the run to its end, and write its files on the way."""
        saved, path, traces = self._resumed or (None, None, None)
        self._keeper = keeper = self._film = None
        if self._checkpoint is not None:
            self._keeper = keeper = Keeper(self._checkpoint, path, saved and saved.step)
            self._traces = traces or _Traces(run)
            self._mark = saved.run if saved else self._traces.mark()
        self._output_name = self._output.path.name if self._output else saved and saved.output
        if self._output is not None:
            about = _setup(run).parameters()
            mark = None if keeper is None else self._mark
            self._film = Film(
                self._output, run.equation, run.initial, run.timeline, about, mark, saved
            )
        self._progress.begin(run.timeline.steps, saved and saved.step)
        if keeper is not None and saved is None:
            # Before the frames' file is made, which ends any earlier run that had not finished.
            keeper.save(partial(self._contents, run))
        try:
            with nullcontext() if self._film is None else self._film.writing():
                self._march(run)
                result = run.result()
        except BaseException as error:
            if keeper is not None and keeper.step:
                error.add_note(f"Step {keeper.step} is saved in {keeper.path}, to resume from.")
            raise
        if keeper is not None:
            keeper.finish()
        return result

    def _march(self, run: Run) -> None:
        film, keeper, interrupts = self._film, self._keeper, self._interrupts
        stops = [part.every for part in (film, self._checkpoint) if part and part.every]
        record_bytes = size_of(run.rows)
        self._write_frame(run)
        for rows in run.advance(stops, brief=keeper is not None or self._progress.shown):
            interrupts.holding = True
            record_bytes += size_of(rows)
            self._write_frame(run)
            if keeper is not None:
                run.catch_up()  # now, or a signal would have to wait for it
            self._progress.reach(run.step)
            last, stopping = run.step == run.timeline.steps, interrupts.pending is not None
            if keeper is not None and (last or stopping or keeper.is_due(run.step, record_bytes)):
                keeper.save(partial(self._contents, run))
            if stopping and not last:
                interrupts.deliver()

    def _write_frame(self, run: Run) -> None:
        if self._film is not None and self._film.wants(run.step):
            self._film.write(run.state(self._film.fields))

    def _contents(self, run: Run) -> Saved:
        if self._film is not None and run.step:
            self._film.sync()
        sampled = run.catch_up()
        for pieces in run.rows.values():
            pieces[:] = [ws.concat(pieces)] if len(pieces) > 1 else pieces
        return Saved(
            run=self._mark,
            setup=self._traces.setup,
            functions=self._traces.digests,
            timeline=run.timeline,
            initial=self._traces.initial,
            spectrum=run.spectrum,
            output=self._output_name,
            step=run.step,
            carry=ws.tree.map(ws.asarray, run.carry),
            records={name: pieces[0] for name, pieces in run.rows.items() if pieces},
            sampled=sampled,
            variables=[variable.read() for variable in self._traces.variables],
        )


class _Traces:
    """What tells a run from any other, and the variables that it changes as it goes."""

    def __init__(self, run: Run) -> None:
        setup, start = _setup(run), run.timeline.start
        own = setup.functions()
        # Only the user's own functions are compared by trace, which a new version may change.
        names = ", ".join(repr(name) for name in own if not name.startswith("record."))
        traces = {
            f"{_EQUATION} (see {names})": ws.storage.fingerprint(run.compute, start, run.carry)
        }
        compared = list(traces) if names else []
        for name, gauge in run.gauges.items():
            label = f"the record {name!r}"
            traces[label] = ws.storage.fingerprint(gauge.measure, start, run.initial)
            compared += [label] * any(f"{x}.".startswith(f"record.{name}.") for x in own)
        self.setup, self._start = setup.fingerprint(), start
        self.digests = {name: traces[name].digest for name in compared}
        self.variables = list(dict.fromkeys(v for trace in traces.values() for v in trace.state))
        self.differentiated = any(trace.differentiated for trace in traces.values())
        zeros = not run.equation.needs_state and not any(
            field.numpy().tobytes().strip(b"\0") for field in run.initial.values()
        )
        self.initial = {} if zeros else run.initial

    def mark(self) -> str:
        """A hash of all that decides the run, taken before its first step."""
        parts = [self.setup, self.digests, self._start, self.initial, self.variables]
        return ws.storage.digest(parts)


def _setup(run: Run) -> Setup:
    return Setup(run.equation, run.integrator, run.timeline.dt, run.records)


def _names(path: Path) -> set[Path]:
    return {path.resolve(), ws.storage.partial_path(path).resolve()}


def _shapes(arrays: list[Any]) -> list[tuple[int, ...]]:
    return [ws.shape(array) for array in arrays]
