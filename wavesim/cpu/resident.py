"""Arrays that stay in the machine's own layout between calls, so that none has to be copied."""

from collections.abc import Sequence

import numpy as np

from wavesim.autodiff.flat import Mask
from wavesim.compiler.pairs import in_pairs
from wavesim.core.graph import Graph, Shape, Type
from wavesim.cpu import compiled
from wavesim.cpu.executable import Executable
from wavesim.cpu.program import Array
from wavesim.cpu.workspace import HANDED_OVER, local, padded_pitch


class _Resident(np.ndarray):
    """All of the array in a block. A view of it has no `block`."""

    block: np.ndarray | None = None


def _in_block(array: Array, block: np.ndarray) -> np.ndarray:
    made = Executable.result(array, block).view(_Resident)
    made.block = block if array.pitch == padded_pitch(array.type) else None
    return made


def empty(shape: Shape, dtype: np.dtype) -> np.ndarray:
    """As `np.empty`, but ready for a `ResidentExecutable`."""
    type = Type(shape, dtype)
    if type.nbytes < HANDED_OVER:
        return np.empty(*type)
    array = Array(0, type, padded_pitch(type))
    return _in_block(array, local.workspace.new_blocks(array.size_class))


def resident(array: np.ndarray) -> np.ndarray:
    if array.nbytes < HANDED_OVER or getattr(array, "block", None) is not None:
        return array
    made = empty(array.shape, array.dtype)
    made[...] = array
    return made


class ResidentExecutable(Executable):
    """It reads its large inputs where they are, and may write over those that are `spent`."""

    result = staticmethod(_in_block)

    def __init__(self, graph: Graph) -> None:
        self._on_pairs = None
        if any(value.dtype.kind == "c" for value in (*graph.inputs, *graph.outputs)):
            self._on_pairs = compiled(graph)
        else:
            large = [value.type.nbytes >= HANDED_OVER for value in graph.inputs]
            super().__init__(in_pairs(graph), tuple(large))

    def run(self, inputs: Sequence[np.ndarray], spent: Mask) -> Sequence[np.ndarray]:
        if self._on_pairs is not None:
            return self._on_pairs(inputs)
        inputs, workspace = [*map(resident, inputs)], self._workspace()
        for place, slot in self._slots.items():
            block = inputs[place].block  # type: ignore[attr-defined]
            workspace.take_in(slot, block, for_good=spent[place])
            inputs[place] = block  # It is dense, so it is not copied.
        return self(inputs)
