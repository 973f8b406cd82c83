"""A whole graph as one op."""

import functools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from wavesim.autodiff.flat import Mask, influencing, jvp_graph, present, spread, vjp_graph
from wavesim.core.dispatch import bind, replay, state
from wavesim.core.graph import Graph, Node, Params, Type, Value, flow_through
from wavesim.core.op import Derivatives, Op
from wavesim.core.tensor import Tensor
from wavesim.core.trace import subgraph, trace_graph
from wavesim.ops.movement import is_view


class Nested(Op):
    """An op that only compiled code evaluates."""

    reads_memory = True
    # The compiler sits above this layer, and sets this when it is imported.
    compiled: ClassVar[Callable[[Graph], Callable[[Sequence[np.ndarray]], Sequence[Any]]]]

    def influences(self, params: Params) -> Sequence[int]:
        """As `Graph.influences`."""
        raise NotImplementedError

    def flow(self, masks: Sequence[int], count: int, params: Params) -> Sequence[int]:
        return flow_through(self.influences(params), masks)

    def evaluate(self, arrays: Sequence[np.ndarray], params: Params) -> Sequence[Any]:
        return Nested.compiled(alone(self, arrays, params))(arrays)


def alone(op: Op, arrays: Sequence[np.ndarray], params: Params) -> Graph:
    """The graph of one op on such arrays."""
    return _alone(op, tuple(Type(x.shape, x.dtype) for x in arrays), tuple(params.items()))


@functools.lru_cache(maxsize=2048)
def _alone(op: Op, types: tuple[Type, ...], params: tuple[tuple[str, Any], ...]) -> Graph:
    return trace_graph(lambda *inputs: bind(op, inputs, dict(params)), types)


class Choice(Nested):
    """Runs one of its `graphs` on its inputs. Its derivative is the same choice of theirs."""

    def infer(self, types: Sequence[Type], params: Params) -> Sequence[Type]:
        return params["graphs"][0].output_types

    def influences(self, params: Params) -> Sequence[int]:
        each = zip(*[graph.influences for graph in params["graphs"]], strict=True)
        return [functools.reduce(int.__or__, masks) for masks in each]

    def _derived(
        self,
        derive: Callable[..., Graph],
        masks: tuple[Mask, Mask],
        inputs: list[Tensor],
        params: Params,
    ) -> Sequence[Tensor]:
        return bind(self, inputs, {"graphs": tuple(derive(g, *masks) for g in params["graphs"])})

    def jvp(
        self, inputs: Sequence[Tensor], tangents: Derivatives, params: Params
    ) -> tuple[Sequence[Tensor], Derivatives]:
        given, moving = present(tangents)
        reached = tuple(map(bool, flow_through(self.influences(params), moving)))
        results = self._derived(jvp_graph, (moving, reached), [*inputs, *given], params)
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
        results = self._derived(vjp_graph, (arrived, reached), [*inputs, *given], params)
        return spread(results, reached)


class _Call(Choice):
    def evaluate(self, arrays: Sequence[np.ndarray], params: Params) -> Sequence[Any]:
        return Nested.compiled(params["graphs"][0])(arrays)


class _Interpret(Choice):
    """Runs its graph with NumPy, in compiled code too."""

    def evaluate(self, arrays: Sequence[np.ndarray], params: Params) -> Sequence[Any]:
        def run(op: Op, inputs: Sequence[Any], params: Params) -> Sequence[Any]:
            return [np.asarray(result) for result in op.evaluate(inputs, params)]

        with np.errstate(all="ignore"):
            return replay(params["graphs"][0], arrays, run)  # type: ignore[arg-type]


CALL, INTERPRET = _Call("call"), _Interpret("interpret")
COND = Choice("cond")  # The second graph if the first input is true, and else the first.


def call(graph: Graph, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
    """Run `graph` compiled, in view of whatever derivatives are being taken."""
    if state.observers:
        return replay(_in_stages(graph), inputs)
    return bind(CALL, inputs, {"graphs": (graph,)})


@functools.lru_cache(maxsize=256)
def _in_stages(graph: Graph) -> Graph:
    """`graph` as its loops with calls between them.

    The adjoint of a call computes its values again, which is cheap unless they come from a loop.
    """
    stage_of: dict[Value, int] = defaultdict(int)
    stages: dict[int, list[Node]] = defaultdict(list)
    everywhere: set[Value] = set()  # Constants, which each stage makes for itself.
    for node in graph.nodes:
        if everywhere.issuperset(node.inputs) and (not node.inputs or is_view(node)):
            everywhere.update(node.outputs)
            continue
        latest = max(stage_of[value] for value in node.inputs)
        # Straight-line code takes the even stages and nested ops the odd ones.
        stage = latest | 1 if isinstance(node.op, Nested) else latest + latest % 2
        stages[stage].append(node)
        stage_of.update(dict.fromkeys(node.outputs, stage))
    leaving = set(graph.outputs)
    for stage, nodes in stages.items():
        leaving.update(v for node in nodes for v in node.inputs if stage_of[v] != stage)

    def staged(*inputs: Tensor) -> list[Tensor]:
        tensors = dict(zip(graph.inputs, inputs, strict=True))
        for stage, nodes in sorted(stages.items()):
            entering = list({v: None for node in nodes for v in node.inputs if v in tensors})
            results = [v for node in nodes for v in node.outputs if v in leaving]
            part, given = subgraph(entering, results), [tensors[v] for v in entering]
            made = replay(part, given) if stage % 2 else bind(CALL, given, {"graphs": (part,)})
            tensors.update(zip(results, made, strict=True))
        return replay(Graph(tensors, graph.outputs), list(tensors.values()))

    return trace_graph(staged, graph.input_types)
