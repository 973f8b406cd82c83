"""From a run to what a checkpoint holds, and back."""

from pathlib import Path
from typing import Any

import wavesim as ws
from wavesim.errors import GradientError

from .checkpoints import Saved, damaged, refuse_changes
from .errors import SetupError
from .running import Run


class Restart:
    """Saves and restores one run. Make it before the run's first step.

    Attributes:
        mark: A hash of all that decides the run.
        output: The name of the run's file of frames.
        origin: The checkpoint that the run was restored from, and its path.
    """

    def __init__(self, run: Run) -> None:
        self._run, setup, start = run, run.setup(), run.timeline.start
        # Only the user's own functions are compared by trace, which a new version may change.
        own = setup.functions()
        names = ", ".join(repr(name) for name in own if not name.startswith("record."))
        label = f"the equation (see {names})"
        traces = {label: ws.storage.fingerprint(run.compute, start, run.carry)}
        self._functions = {label: traces[label].digest} if names else {}
        for name, gauge in run.gauges.items():
            label = f"the record {name!r}"
            traces[label] = ws.storage.fingerprint(gauge.measure, start, run.initial)
            if any(f"{function}.".startswith(f"record.{name}.") for function in own):
                self._functions[label] = traces[label].digest
        self._setup = setup.fingerprint()
        self._differentiated = any(trace.differentiated for trace in traces.values())
        at_rest = not run.equation.needs_state and all(map(_is_zeros, run.initial.values()))
        self._initial = {} if at_rest else run.initial
        self._variables = list(dict.fromkeys(v for trace in traces.values() for v in trace.state))
        parts = [self._setup, self._functions, start, self._initial, self._variables]
        self.mark = ws.storage.digest(parts)
        self.output: str | None = None
        self.origin: tuple[Saved, Path] | None = None

    def contents(self) -> Saved:
        """Where the run stands."""
        run, sampled = self._run, self._run.catch_up()
        for pieces in run.rows.values():
            pieces[:] = [ws.concat(pieces)] if len(pieces) > 1 else pieces
        return Saved(
            run=self.mark,
            setup=self._setup,
            functions=self._functions,
            timeline=run.timeline,
            initial=self._initial,
            spectrum=run.spectrum,
            output=self.output,
            step=run.step,
            carry=ws.tree.map(ws.asarray, run.carry),
            records={name: pieces[0] for name, pieces in run.rows.items() if pieces},
            sampled=sampled,
            variables=[variable.read() for variable in self._variables],
        )

    def restore(self, saved: Saved, path: Path) -> None:
        """Put the run where a checkpoint of its set-up stood, if its functions are the same too."""
        run, timeline = self._run, self._run.timeline
        changed = [
            name for name, old in saved.functions.items() if self._functions.get(name) != old
        ]
        refuse_changes(
            path, [f"{x} computes something else, or reads other values" for x in changed]
        )
        if timeline.steps < saved.step:
            raise SetupError(
                f"The checkpoint {path} is at step {saved.step} (t={timeline.time(saved.step):g}), "
                f"which is past this run's end at step {timeline.steps}. Ask for a later end, or "
                "start a new run."
            )
        if self._differentiated or any(map(ws.is_transformed, run.initial.values())):
            raise GradientError(
                f"A derivative cannot reach the steps before the checkpoint {path}. "
                "Differentiate run, which keeps within its memory by itself."
            )
        if not self._fits(saved):
            raise damaged(path)
        carry = ws.tree.unflatten(ws.tree.flatten(run.carry)[1], ws.tree.leaves(saved.carry))
        run.go_to(saved.step, carry, saved.records, saved.sampled)
        for variable, value in zip(self._variables, saved.variables, strict=True):
            variable.assign(value)
        self.mark, self.output, self.origin = saved.run, saved.output, (saved, path)

    def _fits(self, saved: Saved) -> bool:
        run = self._run
        rows = {
            name: (saved.step // entry.every + 1, *run.rows[name][0].shape[1:])
            for name, entry in run.records.items()
            if name not in run.sampled
        }
        return (
            _shapes([saved.carry, saved.variables]) == _shapes([run.carry, self._variables])
            and {k: x.shape for k, x in saved.records.items() if k not in run.sampled} == rows
            and set(saved.sampled) == set(run.sampled)
        )


def _is_zeros(field: ws.Tensor) -> bool:
    return not ws.any((field != 0) | ws.signbit(field)).item()  # -0.0 is not


def _shapes(arrays: Any) -> list[tuple[int, ...]]:
    return [ws.shape(array) for array in ws.tree.leaves(arrays)]
