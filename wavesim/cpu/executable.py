"""A compiled graph: from NumPy arrays to NumPy arrays."""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from wavesim import settings
from wavesim.compiler.components import in_components
from wavesim.compiler.kernel import Kernel
from wavesim.compiler.lowering import plan
from wavesim.compiler.simplify import optimised
from wavesim.core.graph import Graph
from wavesim.cpu import frame, machine
from wavesim.cpu.assembler import Assembler, as_numpy
from wavesim.cpu.entry import enter
from wavesim.cpu.program import Array, Program, dense_pitch
from wavesim.cpu.threads import Crew
from wavesim.cpu.workspace import HANDED_OVER, Workspace, local

_crew = Crew()


class Executable:
    """The inputs that are `in_blocks` must be in their `_slots` before each call."""

    def __init__(self, graph: Graph, in_blocks: Sequence[bool] = ()) -> None:
        graph, steps = plan(optimised(in_components(graph)))
        direct = {
            value
            for step in steps
            if isinstance(step, Kernel) and step.base is None
            for value in step.results
        }
        # Python allocates these outputs. The others are large, and leave with their blocks.
        given = [
            place
            for place, value in enumerate(graph.outputs)
            if value in direct or value.type.nbytes < HANDED_OVER
        ]
        self._types = [graph.outputs[place].type for place in given]
        types = [*graph.input_types, *self._types]
        program = self._program = Program(len(types))
        arrays = [Array(program.reserve(2), type, dense_pitch(type), False, True) for type in types]
        self._slots = {}
        for place, array in enumerate(arrays):
            if any(in_blocks[place : place + 1]):
                arrays[place] = program.slot(array.type)
                self._slots[place] = arrays[place].slot
                program.size_classes.add(arrays[place].size_class)
            else:
                program.emit(machine.BIND, array.slot, frame.REGISTERS + place)
        destinations = dict(zip(given, arrays[len(graph.inputs) :], strict=True))
        outputs = Assembler(program, graph, arrays[: len(graph.inputs)], 1.0).emit(destinations)
        self._handed: list[tuple[int, Array]] = []
        for place, array in enumerate(outputs):
            if place in destinations:
                program.copy(destinations[place], array)
                program.release(array)
            else:
                self._handed.append((place, program.writable(array)))
        program.emit(machine.END, 0, 0)
        self._code = program.table(program.code)
        self._size_classes = frozenset(program.size_classes)
        self._pack: Any = struct.Struct(f"{3 + len(types)}q").pack_into

    @staticmethod
    def result(array: Array, block: np.ndarray) -> np.ndarray:
        return as_numpy(array, block.view(np.uint8)[0, frame.HEADER :])

    def _workspace(self) -> Workspace:
        workspace = local.workspace
        if workspace.words < self._program.words:
            workspace.reserve(self._program.words, _crew.address)
        return workspace

    def __call__(self, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        program, workspace = self._program, self._workspace()
        threads = 1
        if program.most_threads > 1:
            threads = min(program.most_threads, settings.threads())
            if threads > _crew.size:
                _crew.grow(threads, enter)
        inputs = [x if x.flags.c_contiguous else x.copy() for x in inputs]
        outputs = [np.empty(*type) for type in self._types]
        self._pack(
            workspace.frame, 8 * frame.PROGRAM, self._code, 0, threads, *map(id, inputs + outputs)
        )
        try:
            if status := enter(workspace.address, 0, 0, 0):
                self._finish(workspace, status)
            for place, array in self._handed:
                block = workspace.hand_over(array.slot, array.size_class)
                outputs.insert(place, self.result(array, block))
        except BaseException:
            workspace.reset()
            raise
        return outputs

    def _finish(self, workspace: Workspace, status: int) -> None:
        """Do what the machine asks of Python, until it is done."""
        alive = {}
        while status != machine.DONE:
            detail = int(workspace.frame[frame.DETAIL])
            if status == machine.WANTS_MEMORY:
                workspace.supply(detail, self._size_classes)
            elif status == machine.WANTS_PYTHON:
                if detail in self._program.want_cores:
                    _crew.rest()
                alive[detail] = self._program.callbacks[detail](workspace.frame)
            status = enter(workspace.address, 0, 0, 0)
