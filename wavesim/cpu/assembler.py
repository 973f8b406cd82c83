"""From a plan to a program: each array gets memory, and gives it up after its last use."""

import ctypes
from collections.abc import Mapping, Sequence

import numpy as np

from wavesim import settings
from wavesim.autodiff.flat import chosen
from wavesim.compiler import schedule
from wavesim.compiler.kernel import Kernel
from wavesim.compiler.lowering import plan
from wavesim.compiler.sweep import SWEEP, shares, storage
from wavesim.control.call import COND
from wavesim.control.loop import COUNT, LOOP
from wavesim.core.graph import Graph, Node, Params, Value
from wavesim.cpu import machine as m
from wavesim.cpu.cache import function_address
from wavesim.cpu.printer import print_kernel
from wavesim.cpu.program import Array, Program, dense_pitch
from wavesim.cpu.workspace import block_bytes
from wavesim.ops.library import ENSURE
from wavesim.ops.movement import RESHAPE

_WORK_PER_THREAD = 100_000  # Operations; with fewer, handing them over takes longer than they do.


def as_numpy(array: Array, memory: object) -> np.ndarray:
    size = array.type.dtype.itemsize
    strides = [stride * size for stride in array.strides]
    return np.ndarray(array.type.shape, array.type.dtype, memory, 0, strides)  # type: ignore[arg-type]


def _view(frame: np.ndarray, array: Array) -> np.ndarray:
    nbytes = array.rows * array.pitch * array.type.dtype.itemsize
    return as_numpy(array, (ctypes.c_char * nbytes).from_address(int(frame[array.slot])))


def _needs(step: Kernel | Node) -> list[Value]:
    if isinstance(step, Kernel):
        return [*step.sources, *filter(None, [step.base])]
    # An empty result reads nothing, so its inputs were never stored.
    return list(step.inputs) if step.op in _NESTED or step.outputs[0].type.size else []


class Assembler:
    """Emits one graph. It consumes the inputs that are owned, and its outputs are owned."""

    def __init__(
        self, program: Program, graph: Graph, inputs: Sequence[Array], share: float
    ) -> None:
        self._program, self._share = program, share
        self._plan = plan(graph)
        self._arrays = dict(zip(self._plan.graph.inputs, inputs, strict=True))
        self._dying: list[Value] = []

    def emit(self, destinations: Mapping[int, Array] = {}) -> list[Array]:
        """The outputs. A kernel writes those with a destination straight there."""
        graph, steps = self._plan
        self._destinations = {graph.outputs[place]: to for place, to in destinations.items()}
        last_use = {value: place for place, step in enumerate(steps) for value in _needs(step)}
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

    def _inner(self, graph: Graph, inputs: Sequence[Array], share: float) -> list[Array]:
        return Assembler(self._program, graph, inputs, share).emit()

    def _kernel(self, kernel: Kernel) -> list[Array]:
        program, sources = self._program, [self._arrays[value] for value in kernel.sources]
        if kernel.base is not None:
            results = [program.writable(self._taken([kernel.base], kernel.sources)[0])]
        else:
            spare = [value for value in self._dying if self._arrays[value].owned]
            results = [self._result(kernel, value, spare) for value in kernel.results]
        arrays = [*sources, *results]
        values = [*kernel.sources, *kernel.results]
        source, numbers, tasks = print_kernel(
            kernel, {value: array.strides for value, array in zip(values, arrays, strict=True)}
        )
        threads = max(1, min(tasks, kernel.work // _WORK_PER_THREAD))
        program.most_threads = max(program.most_threads, threads)
        function, scratch = function_address(source), program.reserve(len(arrays))
        details = (function, program.table(numbers), tasks, threads, kernel.work, scratch)
        program.emit(m.LAUNCH, *details, *[array.slot for array in arrays])
        return results

    def _result(self, kernel: Kernel, value: Value, spare: list[Value]) -> Array:
        if value in self._destinations:
            return self._destinations[value]
        for source in spare:
            if kernel.can_overwrite(source, value):
                spare.remove(source)
                return self._program.allocate(value.type, reuse=self._arrays[source])
        return self._program.allocate(value.type)

    def _node(self, node: Node) -> list[Array]:
        program = self._program
        if node.op in _NESTED:
            return _NESTED[node.op](self, node)
        (type,) = [value.type for value in node.outputs]
        if not type.size:
            return [program.allocate(type)]
        if node.op is RESHAPE:
            (source,) = self._taken(node.inputs)
            if source.pitch != dense_pitch(source.type):
                source = program.writable(source, dense_pitch(source.type))
            return [Array(source.slot, type, dense_pitch(type))]
        inputs = [self._arrays[value] for value in node.inputs]

        def evaluate(frame: np.ndarray) -> None:
            (value,) = node.op.evaluate([_view(frame, array) for array in inputs], node.params)
            _view(frame, result)[...] = value

        if node.op is ENSURE:
            result = program.share(inputs[0])
            with program.when(program.read(inputs[1]), program.register(1)):
                program.call_python(evaluate)
        else:
            result = program.allocate(type)
            program.call_python(evaluate)
        return [result]

    def _cond(self, node: Node) -> list[Array]:
        program = self._program
        flag, one = program.read(self._arrays[node.inputs[0]]), program.register(1)
        inputs = self._taken(node.inputs)
        results = [program.slot(value.type) for value in node.outputs]
        for graph, test in zip(
            node.params["graphs"], [(flag, one), (program.zero, flag)], strict=True
        ):
            with program.when(*test):
                program.move_all(results, self._inner(graph, inputs, self._share))
        return results

    def _entering(self, node: Node) -> tuple[int, list[Array], list[Array]]:
        """A loop's count in a register, its constants, and its other inputs to consume."""
        split = 1 + node.params["constants"]
        count = self._program.read(self._arrays[node.inputs[0]])
        constants = [self._arrays[value].borrowed for value in node.inputs[1:split]]
        rest = self._taken(node.inputs[split:], node.inputs[:split])
        return count, constants, self._program.gathered(rest)

    def _trip(
        self, body: Graph, number: int, given: Sequence[Array], carry: Sequence[Array], share: float
    ) -> None:
        program = self._program
        index = program.boxed(number, COUNT) if body.used_inputs[0] else Array(0, COUNT, 1, False)
        program.move_all(carry, self._inner(body, [index, *given, *carry], share))

    def _loop(self, node: Node) -> list[Array]:
        program = self._program
        count, constants, carry = self._entering(node)
        trips = program.register(0)

        def stop_unless_wanted() -> None:
            if node.params["conditional"]:
                with program.when(program.read(carry[0]), program.register(1)):
                    program.emit(m.SET, count, 0)

        stop_unless_wanted()
        with program.repeat(trips, count):
            self._trip(node.params["body"], trips, constants, carry, self._share)
            program.emit(m.ADD, trips, trips, 1)
            stop_unless_wanted()
        return [*carry, program.boxed(trips, COUNT)]

    def _sweep(self, node: Node) -> list[Array]:
        program, params = self._program, node.params
        count, constants, rest = self._entering(node)
        carry, state = rest[: len(params["kept"])], rest[len(params["kept"]) :]
        kept = chosen(carry, params["kept"])
        own, inner = shares(params, self._share)
        step = program.register()

        def stack(code: int, arrays: Sequence[Array]) -> None:
            for array in arrays if code == m.PUSH else reversed(arrays):
                program.emit(code, array.slot)

        def go_back(start: int, stop: int) -> None:
            program.emit(m.ADD, step, stop, 0)
            with program.repeat(start, step):
                program.emit(m.ADD, step, step, -1)
                stack(m.POP, kept)
                self._trip(params["back"], step, [*constants, *kept], state, inner)

        if not kept:
            go_back(program.zero, count)
            return state
        table, row, end = self._schedule(params, count, own)
        with program.when(program.zero, count):
            stack(m.PUSH, carry)
        program.release(*carry)
        with program.repeat(row, end):
            start, stop, reverse = (program.read(table, row, field) for field in range(3))
            program.emit(m.ADD, row, row, 3)
            program.emit(m.ADD, step, start, 0)
            last = program.register()
            program.emit(m.ADD, last, stop, -1)
            stack(m.POP, carry)
            one = program.register(1)
            with program.when(reverse, one):
                stack(m.PUSH, carry)
                program.emit(m.ADD, last, stop, 0)
            with program.repeat(step, last):
                with program.when(program.zero, reverse):
                    stack(m.PUSH, kept)
                self._trip(params["advance"], step, constants, carry, inner)
                program.emit(m.ADD, step, step, 1)
            with program.when(reverse, one):
                stack(m.PUSH, carry)
                program.release(*carry)
            with program.when(program.zero, reverse):
                stack(m.PUSH, kept)
                program.release(*carry)
                go_back(start, stop)
        return state

    def _schedule(self, params: Params, count: int, share: float) -> tuple[Array, int, int]:
        """The table of actions, chosen at run time, and registers with its start and its end."""
        program, sizes = self._program, storage(params, block_bytes)
        table, end = program.slot(COUNT), program.register()

        def choose(frame: np.ndarray) -> np.ndarray:
            steps, budget = max(int(frame[count]), 0), settings.current.get().memory
            actions = schedule.actions(schedule.choose(steps, sizes, budget, share))
            frame[table.slot], frame[end] = actions.ctypes.data, actions.size
            return actions

        program.call_python(choose)
        return table, program.register(0), end


_NESTED = {COND: Assembler._cond, LOOP: Assembler._loop, SWEEP: Assembler._sweep}
