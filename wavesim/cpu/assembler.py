"""From a plan to a program: each array gets memory, and gives it up after its last use."""

import ctypes
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from wavesim.compiler.kernel import Kernel
from wavesim.compiler.lowering import plan
from wavesim.compiler.points import SMALLEST_TILED
from wavesim.compiler.sweep import SWEEP
from wavesim.control.call import COND
from wavesim.control.loop import LOOP
from wavesim.core.graph import Graph, Node, Value
from wavesim.cpu.launches import Launcher
from wavesim.cpu.loops import Loops
from wavesim.cpu.program import Array, Program, dense_pitch
from wavesim.ops.library import ENSURE
from wavesim.ops.movement import RESHAPE

_SMALLEST_THREADED = 1 << 15  # Items. A smaller library call ends before a worker could wake.


def _layout(array: Array) -> dict[str, Any]:
    strides = [stride * array.type.dtype.itemsize for stride in array.strides]
    return {"shape": array.type.shape, "dtype": array.type.dtype, "strides": strides}


def as_numpy(array: Array, memory: Any) -> np.ndarray:
    return np.ndarray(buffer=memory, **_layout(array))


def _viewer(array: Array) -> Callable[[np.ndarray], np.ndarray]:
    """From a frame to the array in this slot of it."""
    memory = ctypes.c_char * (array.rows * array.pitch * array.type.dtype.itemsize)
    layout, slot = _layout(array), array.slot

    @functools.lru_cache(maxsize=4)  # In a loop, a few blocks take turns.
    def at(address: int) -> np.ndarray:
        return np.ndarray(buffer=memory.from_address(address), **layout)

    return lambda frame: at(frame.item(slot))


def _needs(step: Kernel | Node) -> list[Value]:
    if isinstance(step, Kernel):
        return [*step.sources, *filter(None, [step.base])]
    # An empty result reads nothing, so its inputs were never stored.
    empty = step.op not in _NESTED and not any(value.type.size for value in step.outputs)
    return [] if empty else list(step.inputs)


class Assembler:
    """Emits one graph. It consumes the inputs that are owned, and its outputs are owned.

    `share` is its part of the memory budget. With a count of `constants`, it is a loop's body.
    """

    def __init__(
        self,
        program: Program,
        graph: Graph,
        inputs: Sequence[Array],
        share: float,
        constants: int | None = None,
    ) -> None:
        self._program, self._share = program, share
        self._plan = plan(graph)
        self._arrays = dict(zip(self._plan.graph.inputs, inputs, strict=True))
        self._launcher = Launcher(program, self._plan, constants)
        self._dying: list[Value] = []

    def emit(
        self, destinations: Mapping[int, Array] = {}, optional: Mapping[int, int] = {}
    ) -> list[Array]:
        """The outputs. A kernel writes those with a destination straight there.

        Each that is `optional` has a register, and may be left out while that is zero.
        """
        graph, steps = self._plan
        self._destinations = {graph.outputs[place]: to for place, to in destinations.items()}
        last_use = {value: place for place, step in enumerate(steps) for value in _needs(step)}
        self._optional = {
            value: optional[place]
            for place, value in enumerate(graph.outputs)
            if place in optional and value not in last_use and graph.outputs.count(value) == 1
        }
        last_use |= dict.fromkeys(graph.outputs, len(steps))
        self._release([value for value in graph.inputs if value not in last_use])
        for place, step in enumerate(steps):
            self._dying = [v for v in dict.fromkeys(_needs(step)) if last_use[v] == place]
            results = step.results if isinstance(step, Kernel) else step.outputs
            made = self._kernel(step) if isinstance(step, Kernel) else self._node(step)
            self._arrays.update(zip(results, made, strict=True))
            self._release([*self._dying, *[value for value in results if value not in last_use]])
        self._dying = list(dict.fromkeys(graph.outputs))
        outputs = []
        for place, value in enumerate(graph.outputs):
            array = self._arrays[value]
            # A fresh slot for an input, since the caller may move another output into its old one.
            keep = value.node is not None and value not in graph.outputs[place + 1 :]
            outputs.append(self._arrays.pop(value) if keep else self._program.share(array))
        self._release(self._dying)
        return outputs

    def _release(self, values: Sequence[Value]) -> None:
        self._program.release(*[self._arrays.pop(v) for v in values if v in self._arrays])

    def _taken(self, values: Sequence[Value], keeping: Sequence[Value] = ()) -> list[Array]:
        """Owned arrays for a step to consume. Ours go first, so that it can work in place."""
        arrays = [self._program.share(self._arrays[value]) for value in values]
        self._release([v for v in values if v in self._dying and v not in keeping])
        return arrays

    def _kernel(self, kernel: Kernel) -> list[Array]:
        program, sources = self._program, [self._arrays[value] for value in kernel.sources]
        optional = [value for value in kernel.plain_results if value in self._optional]
        if kernel.base is not None:
            results = [program.writable(self._taken([kernel.base], kernel.sources)[0])]
        else:
            spare = [value for value in self._dying if self._arrays[value].owned]
            results = [
                self._if_wanted(value) if value in optional else self._result(kernel, value, spare)
                for value in kernel.results
            ]
        values = [*kernel.sources, *kernel.results]
        self._launcher.emit(kernel, dict(zip(values, [*sources, *results], strict=True)), optional)
        return results

    def _if_wanted(self, value: Value) -> Array:
        flag, layout = self._optional[value], self._launcher.layout(value)
        return self._program.allocate_if(flag, value.type, layout)

    def _result(self, kernel: Kernel, value: Value, spare: list[Value]) -> Array:
        if value in self._destinations:
            return self._destinations[value]
        layout = self._launcher.layout(value)
        for source in spare:
            if kernel.can_overwrite(source, value):
                spare.remove(source)
                return self._program.allocate(value.type, None, self._arrays[source], layout)
        return self._program.allocate(value.type, layout=layout)

    def _node(self, node: Node) -> list[Array]:
        program = self._program
        if node.op in _NESTED:
            return _NESTED[node.op](self, node)
        types = [value.type for value in node.outputs]
        if not _needs(node):
            return [program.allocate(type) for type in types]
        if node.op is RESHAPE:
            (source,) = self._taken(node.inputs)
            if source.pitch != dense_pitch(source.type):
                source = program.writable(source, dense_pitch(source.type))
            return [Array(source.slot, types[0], dense_pitch(types[0]))]
        inputs = [self._arrays[value] for value in node.inputs]
        is_check = node.op is ENSURE
        results = [program.share(inputs[0])] if is_check else [*map(program.allocate, types)]
        sources, targets = [*map(_viewer, inputs)], [*map(_viewer, results)]

        def evaluate(frame: np.ndarray) -> None:
            arrays = [view(frame) for view in sources]
            node.op.evaluate_into([view(frame) for view in targets], arrays, node.params)

        if is_check:
            with program.when(program.read(inputs[1]), program.register(1)):
                program.call_python(evaluate)
        else:
            items = sum(array.type.size for array in (*inputs, *results))
            program.call_python(evaluate, wants_cores=items >= _SMALLEST_THREADED)
        return results

    def _cond(self, node: Node) -> list[Array]:
        program = self._program
        flag, one = program.read(self._arrays[node.inputs[0]]), program.register(1)
        inputs = self._taken(node.inputs)
        results = [program.slot(value.type) for value in node.outputs]
        for graph, test in zip(
            node.params["graphs"], [(flag, one), (program.zero, flag)], strict=True
        ):
            with program.when(*test):
                program.move_all(results, Assembler(program, graph, inputs, self._share).emit())
        return results

    def _loop(self, node: Node) -> list[Array]:
        program, split = self._program, 1 + node.params["constants"]
        count = program.read(self._arrays[node.inputs[0]])
        rest = program.gathered(self._taken(node.inputs[split:], node.inputs[:split]))
        constants = [self._arrays[value].borrowed for value in node.inputs[1:split]]
        # A coefficient field is read at every step, so it pays to copy it onto cache lines.
        shapes = {array.type.shape for array in rest if array.type.size >= SMALLEST_TILED}
        constants = [
            program.writable(array) if array.outside and array.type.shape in shapes else array
            for array in constants
        ]

        def body(
            graph: Graph,
            inputs: Sequence[Array],
            fixed: int,
            share: float,
            optional: Mapping[int, int],
        ) -> list[Array]:
            return Assembler(program, graph, inputs, share, fixed).emit(optional=optional)

        loops = Loops(program, body, count, [array.borrowed for array in constants], self._share)
        results = (loops.loop if node.op is LOOP else loops.sweep)(node.params, rest)
        program.release(*constants)
        return results


_NESTED = {COND: Assembler._cond, LOOP: Assembler._loop, SWEEP: Assembler._loop}
