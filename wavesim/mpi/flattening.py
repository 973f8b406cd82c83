"""A graph without calls and dead work, in which the reverse of each loop is a sweep."""

import functools
from collections.abc import Sequence

from wavesim.autodiff.custom import CUSTOM
from wavesim.compiler.prune import prune
from wavesim.compiler.sweep import SWEEP, as_sweep, expected_sweep, names_of
from wavesim.control.call import CALL, COND, INTERPRET
from wavesim.control.loop import LOOP, REVERSE
from wavesim.core.dispatch import bind, replay
from wavesim.core.graph import Graph, Params
from wavesim.core.op import Op
from wavesim.core.tensor import Tensor
from wavesim.core.trace import trace_graph


@functools.lru_cache(maxsize=256)
def flattened(graph: Graph) -> Graph:
    return prune(_inlined(graph), (True,) * len(graph.outputs))


def _inlined(graph: Graph) -> Graph:
    return trace_graph(lambda *inputs: replay(graph, inputs, _run), graph.input_types)


def _run(op: Op, inputs: Sequence[Tensor], params: Params) -> Sequence[Tensor]:
    if op in (CALL, INTERPRET):
        return replay(params["graphs"][0], inputs, _run)
    if op is CUSTOM:
        return inputs[: params["count"]]
    if op is REVERSE:
        return as_sweep(inputs, params, _run)
    if op is COND:
        params = {"graphs": tuple(map(_inlined, params["graphs"]))}
    elif op is SWEEP:
        params = params | {key: _inlined(params[key]) for key in ("advance", "back")}
    elif op is LOOP:
        params = params | {
            "body": _inlined(params["body"]),
            "names": names_of(params["body"]),
            "sweep": expected_sweep(inputs, params, flattened),
        }
        params.pop("followed", None)
    return bind(op, inputs, params)
