"""What the rest of wavesim asks of the ranks: to evaluate the ops that need them all."""

import functools
import re
import zlib
from collections.abc import Sequence

import numpy as np

from wavesim import devices, settings
from wavesim.compiler.sweep import SWEEP
from wavesim.control.call import COND, Nested, alone
from wavesim.control.each import EACH
from wavesim.control.loop import LOOP, REVERSE
from wavesim.core.graph import Graph, Node, Params
from wavesim.core.op import Op
from wavesim.core.placement import runs_on_gpu
from wavesim.devices import DeviceArray
from wavesim.mpi.arrays import Array, SplitArray, checksum, is_large, ranks, split_of, whole
from wavesim.mpi.flattening import flattened
from wavesim.mpi.items import run_items
from wavesim.mpi.loops import Loops
from wavesim.mpi.splits import asks_for_ranks
from wavesim.mpi.stages import Stages
from wavesim.ops.transfer import SPLIT


class Ranks:
    def __init__(self) -> None:
        self._loops = Loops(self._run)
        self._stages = functools.lru_cache(maxsize=1024)(
            lambda graph, splits, eager: Stages(graph, splits, self._run_alone, eager)
        )

    def evaluate(self, op: Op, arrays: Sequence[Array], params: Params) -> list[Array] | None:
        """The results of `op`, or None if this rank can compute them alone."""
        is_split, nested = SplitArray in map(type, arrays), isinstance(op, Nested)
        if not (is_split or op is SPLIT or nested) or not settings.current.get().mpi:
            return None
        graph = alone(op, arrays, params)
        if not is_split and not asks_for_ranks(graph):
            return None
        if op is SPLIT and not is_split and not is_large(arrays[0].shape):
            return None
        on_gpu = devices.gpu is not None and runs_on_gpu(arrays)
        if on_gpu and op is not EACH:
            return None
        arrays = [np.asarray(x) if isinstance(x, DeviceArray) else x for x in arrays]
        task = f"computing {', '.join(map(str, graph.output_types[:3]))} (#{_name(graph)})"
        # Each rank counts its own tickets.
        ranks().meet(task, checksum(arrays[:-1] if op is REVERSE else arrays))
        if on_gpu:
            with settings.options(device=devices.CUDA):
                return [*map(devices.gpu.upload, run_items([*map(whole, arrays)], params))]
        with np.errstate(all="ignore"):
            made = self._stages(flattened(graph), tuple(map(split_of, arrays)), not nested)(arrays)
        return [array if is_large(array.shape) else whole(array) for array in made]

    def _run(self, graph: Graph, arrays: Sequence[Array], share: float) -> list[Array]:
        return self._stages(graph, tuple(map(split_of, arrays)), False)(arrays, share)

    def _run_alone(self, node: Node, arrays: list[Array], share: float) -> Sequence[Array]:
        op, params = node.op, node.params
        if op is EACH:
            return run_items([*map(whole, arrays)], params)
        if any(map(split_of, arrays)) or any(map(asks_for_ranks, node.graphs)):
            if op is COND:
                return self._run(params["graphs"][bool(arrays[0])], arrays, share)
            if op in (LOOP, SWEEP):
                return (self._loops.loop if op is LOOP else self._loops.sweep)(node, arrays, share)
        given = [*map(whole, arrays)]
        return ranks().together("computing", lambda: [*map(np.asarray, op.evaluate(given, params))])


@functools.lru_cache(maxsize=1024)
def _name(graph: Graph) -> str:
    """Unlike a graph's fingerprint, which may hold addresses, it is the same on every rank."""
    steps = repr([graph.input_types, *[(node.op, node.params) for node in graph.nodes]])
    inner = [_name(part) for node in graph.nodes for part in node.graphs]
    text = re.sub(r" at 0x\w+|Graph\(\w+\)", "", steps) + "".join(inner)
    return f"{zlib.crc32(text.encode()):08x}"
