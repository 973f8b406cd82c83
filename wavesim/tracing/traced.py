"""One trace of a compiled function: its graph, when it holds, and how to call it."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from wavesim import devices, tree
from wavesim.arrays.conversion import asarray, with_weakness
from wavesim.compiler.prune import ready_to_run
from wavesim.control.call import Nested, call
from wavesim.core.dispatch import is_followed, is_plain
from wavesim.core.graph import Type
from wavesim.core.placement import runs_on_gpu
from wavesim.core.tensor import Tensor, data_of
from wavesim.core.trace import Trace
from wavesim.core.variable import Variable
from wavesim.errors import TracingError
from wavesim.ops.transfer import copied_to_gpu, to_device
from wavesim.rewriting import with_loops
from wavesim.tracing.reachable import Reachable
from wavesim.tracing.signature import is_run_time, unflatten
from wavesim.tracing.snapshot import Snapshot, same


class Traced:
    """A function traced for one kind of call. `values` are the run-time ones among `leaves`."""

    def __init__(
        self,
        function: Callable[..., Any],
        leaves: Sequence[Any],
        structure: tree.Structure | None,
        values: Sequence[Any],
    ) -> None:
        self._fixed = [leaf for leaf in leaves if not is_run_time(leaf)]
        roots = {"function": function} | {
            f"{type(leaf).__name__} argument {place}": leaf
            for place, leaf in enumerate(self._fixed)
        }
        roots["classes"] = _classes(structure)
        self._snapshot = Snapshot(roots)
        try:
            with Trace(limited=True) as trace:
                inputs = self._inputs(trace, leaves, values)
                outputs = self._record(function, leaves, structure, inputs)
            self._snapshot.refuse_random_draws()
            changed = self._snapshot.changed()
            _refuse_escapes({"the result": self.template} | (roots if changed else {}))
        except BaseException:
            self._snapshot.restore()
            raise
        # A call that changes Python state is run from its own trace, which no other call may use.
        returns_new = any(leaf in trace.created for leaf in self.template if type(leaf) is Variable)
        self.reusable = not (changed or returns_new or self._snapshot.has_iterator)
        self.side_effect = changed
        self.reads = list(trace.initial)
        self.writes = trace.written() if self.reusable else list(trace.assigned)
        self.is_pure = self.reusable and not self.writes
        results = [*outputs, *[trace.assigned[variable] for variable in self.writes]]
        self.graph = trace.graph(inputs, results, after=trace.initial.values())
        self.captures = list(trace.captures.values())
        self.pinned = {self._floats[value] for value in trace.pinned}  # Places among the values.
        self._assumptions, self._frozen = trace.assumptions, trace.frozen

    def _inputs(self, trace: Trace, leaves: Sequence[Any], values: Sequence[Any]) -> list[Tensor]:
        inputs = []
        self._floats = {}
        given = [leaf for leaf in leaves if is_run_time(leaf)]
        for place, (leaf, value) in enumerate(zip(given, values, strict=True)):
            array = value if type(value) is Tensor else np.asarray(value)
            weak = type(value) in (float, complex) or getattr(value, "weak", False)
            inputs.append(trace.input(Type(array.shape, array.dtype), weak))
            if isinstance(leaf, float | complex | np.inexact):
                self._floats[trace.lift(inputs[-1])] = place
                trace.floats[trace.lift(inputs[-1])] = value
        return inputs

    def _record(
        self,
        function: Callable[..., Any],
        leaves: Sequence[Any],
        structure: tree.Structure | None,
        inputs: Sequence[Tensor],
    ) -> list[Tensor]:
        remaining = iter(inputs)
        given = [next(remaining) if is_run_time(leaf) else leaf for leaf in leaves]
        arguments, keywords = unflatten(given, structure)
        result = with_loops(function)(*arguments, **keywords)
        if structure is not None:
            _refuse_changed_arguments((arguments, keywords), given, structure)
        self.template, self.structure = tree.flatten(result)
        places = [p for p, x in enumerate(self.template) if isinstance(x, Tensor | np.ndarray)]
        outputs = [asarray(self.template[place]) for place in places]
        self.results = [(place, x.weak) for place, x in zip(places, outputs, strict=True)]
        for place in places:
            self.template[place] = None
        return outputs

    def holds(self, values: Sequence[Any]) -> bool:
        """Whether tracing again, with these run-time values, would give the same graph."""
        if self._snapshot.changed() is not None:
            return False
        if self._frozen and not is_plain() and any(map(is_followed, self._frozen)):
            return False
        if not self._assumptions:
            return True
        floats = {value: values[place] for value, place in self._floats.items()}
        return all(assumption(floats) for assumption in self._assumptions)

    @cached_property
    def _compiled(self) -> Callable[[Sequence[np.ndarray]], Sequence[Any]]:
        return Nested.compiled(self.graph)

    @cached_property
    def _captures_on_gpu(self) -> list[Tensor]:
        return [*map(copied_to_gpu, self.captures)]

    def __call__(self, values: Sequence[Any]) -> Any:
        leaves = self.template.copy()
        if is_plain() and devices.gpu is None and devices.ranks is None:
            # The same as below, without the bookkeeping that only derivatives need.
            arrays = [data_of(x) if type(x) is Tensor else np.asarray(x) for x in values]
            arrays += [data_of(tensor) for tensor in self.captures]
            arrays += [data_of(variable._held) for variable in self.reads]
            made = iter(self._compiled(arrays))
            for place, weak in self.results:
                leaves[place] = Tensor(next(made), weak)
            for variable in self.writes:
                variable._held = Tensor(next(made), variable.weak)
        else:
            given, held = [*map(asarray, values)], [v.read() for v in self.reads]
            inputs = [*given, *self.captures, *held]
            if devices.gpu is not None and runs_on_gpu(x._data for x in inputs):
                inputs = [*given, *self._captures_on_gpu, *held] if is_plain() else inputs
                # A gradient then comes back to the device that its tensor is on.
                inputs = [to_device(x, devices.CUDA) for x in inputs]
            results = iter(call(ready_to_run(self.graph), inputs))
            for place, weak in self.results:
                leaves[place] = with_weakness(next(results), weak)
            for variable in self.writes:
                variable.assign(next(results))
        return tree.unflatten(self.structure, leaves)


def _classes(structure: tree.Structure | None) -> list[Any]:
    """The classes of the containers among the arguments, whose methods the function may call."""
    if structure is None or structure.kind is None:
        return []
    return [structure.kind, *[kind for child in structure.children for kind in _classes(child)]]


def _refuse_changed_arguments(call: Any, leaves: Sequence[Any], structure: tree.Structure) -> None:
    now, now_structure = tree.flatten(call)
    if now_structure != structure or not all(map(same, now, leaves, strict=False)):
        paths = zip(tree.paths(structure), now, leaves, strict=False)
        changed = [path[3:] for path, new, old in paths if not same(new, old)]
        raise TracingError(
            f"The compiled function changes its argument{changed[0] if changed else ''} in place, "
            "a side effect that its caller would not see. Return the new value, copy the "
            "container first, or keep the value in a ws.Variable and assign to it."
        )


def _refuse_escapes(roots: dict[str, Any]) -> None:
    for name, operand in Reachable(roots).operands:
        if isinstance(operand, Tensor) and operand._data is None:
            raise TracingError(
                f"The compiled function leaves a tensor in `{name}`, a side effect that would not "
                "happen again on later calls. Return it in a tuple, list, dict or dataclass, or "
                "keep it in a ws.Variable and assign to it."
            )
