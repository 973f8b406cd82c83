"""One graph run for each item of a batch, apart: on threads, or in compiled code as a loop."""

import functools
import os
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from wavesim import settings
from wavesim.autodiff.flat import chosen, influencing, jvp_graph, present, spread, vjp_graph
from wavesim.control.call import Nested
from wavesim.control.loop import COUNT, loop
from wavesim.core.dispatch import apply, bind, replay
from wavesim.core.graph import Graph, Params, Type, flow_through, inner_graphs
from wavesim.core.op import Derivatives
from wavesim.core.tensor import Tensor
from wavesim.core.trace import trace_graph
from wavesim.ops.indexed import GATHER, SCATTER
from wavesim.ops.linear import scalar, zeros


@functools.lru_cache(maxsize=1)
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """Lasting threads, which keep their working memory. A forked child needs its own."""
    return ThreadPoolExecutor(threads, "wavesim-map")


@functools.lru_cache(maxsize=256)
def _logs(graph: Graph) -> bool:
    return any(node.op.name == "callback" for part in inner_graphs(graph) for node in part.nodes)


class _Each(Nested):
    """Runs `graph` on each of `count` rows of its `mapped` inputs; the others are shared.

    Results are stacked, but for the `summed` ones, which are added up in the items' order.
    """

    def infer(self, types: Sequence[Type], params: Params) -> Sequence[Type]:
        return [
            type if summed else Type((params["count"], *type.shape), type.dtype)
            for type, summed in zip(params["graph"].output_types, params["summed"], strict=True)
        ]

    def influences(self, params: Params) -> Sequence[int]:
        return params["graph"].influences

    def evaluate(self, arrays: Sequence[np.ndarray], params: Params) -> Sequence[Any]:
        options, count = settings.current.get(), params["count"]
        threads = settings.threads()
        # With few items, the threads are better spent inside each. Logging must keep its order.
        if threads == 1 or count < threads or _logs(params["graph"]):
            return super().evaluate(arrays, params)
        run, pool = Nested.compiled(params["graph"]), _pool(threads, os.getpid())
        alone = settings.Options(options.memory, threads=1, sharers=threads, mpi=False)
        results = [np.zeros(*type) for type in self.infer((), params)]

        def item(row: int) -> Sequence[np.ndarray]:
            settings.current.set(alone)
            pairs = zip(arrays, params["mapped"], strict=True)
            return run([x[row, ...] if mapped else x for x, mapped in pairs])

        running: deque[Future[Sequence[np.ndarray]]] = deque()
        try:
            for row in range(count):
                # Few items are under way at once, so that results waiting to be added are few.
                ahead = range(row + len(running), min(row + 2 * threads, count))
                running.extend(pool.submit(item, later) for later in ahead)
                made = running.popleft().result()
                for result, part, summed in zip(results, made, params["summed"], strict=True):
                    result[... if summed else row] += part
        finally:
            for future in running:
                future.cancel()
        return results

    def jvp(
        self, inputs: Sequence[Tensor], tangents: Derivatives, params: Params
    ) -> tuple[Sequence[Tensor], Derivatives]:
        given, moving = present(tangents)
        reached = tuple(map(bool, flow_through(self.influences(params), moving)))
        derived = {
            "graph": jvp_graph(params["graph"], moving, reached),
            "mapped": (*params["mapped"], *chosen(params["mapped"], moving)),
            "summed": (*params["summed"], *chosen(params["summed"], reached)),
        }
        results = bind(self, [*inputs, *given], params | derived)
        return results[: len(reached)], spread(results[len(reached) :], reached)

    def vjp(
        self,
        inputs: Sequence[Tensor],
        outputs: Sequence[Tensor],
        cotangents: Derivatives,
        wanted: Sequence[bool],
        params: Params,
    ) -> Derivatives:
        given, arrived = present(cotangents)
        reached = influencing(self.influences(params), arrived, wanted)
        derived = {
            "graph": vjp_graph(params["graph"], arrived, reached),
            "mapped": (*params["mapped"], *[not on for on in chosen(params["summed"], arrived)]),
            "summed": tuple(not on for on in chosen(params["mapped"], reached)),
        }
        return spread(bind(self, [*inputs, *given], params | derived), reached)


EACH = _Each("each")


def as_loop(inputs: Sequence[Tensor], params: Params) -> Sequence[Tensor]:
    """What `EACH` gives, by one loop over the items."""
    types = EACH.infer((), params)

    def body(row: Tensor, *rest: Tensor) -> list[Tensor]:
        pairs = zip(rest, params["mapped"], strict=False)
        made = replay(params["graph"], [apply(GATHER, x, row) if on else x for x, on in pairs])
        return [
            result + part if summed else apply(SCATTER, result, part, row, add=True)
            for result, part, summed in zip(
                rest[len(inputs) :], made, params["summed"], strict=True
            )
        ]

    graph = trace_graph(body, [COUNT, *[x.type for x in inputs], *types])
    count = scalar(params["count"], COUNT.dtype)
    return loop(graph, count, inputs, [zeros(type) for type in types], conditional=False)
