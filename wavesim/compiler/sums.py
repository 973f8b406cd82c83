"""Adding to an array where it lies, so that a step back takes no pass over all of it.

A step that reads a few items of a long table gives that table a cotangent of zeros with a few items
placed in it, perhaps from inside a branch or a loop. Summed as it stands, that takes time in the
square of the table's length.
"""

import functools
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from wavesim.compiler.sweep import as_sweep
from wavesim.control.call import CALL, COND
from wavesim.control.loop import REVERSE
from wavesim.core.dispatch import apply, bind, replay
from wavesim.core.graph import Graph, Node, Value
from wavesim.core.tensor import Tensor
from wavesim.core.trace import trace_graph
from wavesim.ops.elementwise import ADD
from wavesim.ops.indexed import SCATTER
from wavesim.ops.linear import uniform_value
from wavesim.ops.movement import PLACE, UPDATE

_SMALLEST = 1 << 10  # Items; a pass over fewer takes no longer than an update.
_FEW = 1 / 16  # Of the array's items.


class _Sum(NamedTuple):
    """An array in memory, plus results of `nested` nodes, plus `few` items placed in zeros."""

    base: Value
    nested: list[Value]
    few: list[Node]


def _terms(value: Value, uses: Mapping[Value, int]) -> list[Value]:
    node = value.made_by(ADD)
    if node is None or uses[value] > 1 or any(v.type != value.type for v in node.inputs):
        return [] if uniform_value(value) == 0 else [value]
    return [term for operand in node.inputs for term in _terms(operand, uses)]


def _places_few(node: Node) -> bool:
    if node.op not in (SCATTER, PLACE) or uniform_value(node.inputs[0]) != 0:
        return False
    pieces = node.inputs[1:2] if node.op is SCATTER else node.inputs[1:]
    adds = node.params["add"] or (node.op is PLACE and len(pieces) == 1)
    return adds and sum(piece.type.size for piece in pieces) <= _FEW * node.outputs[0].type.size


def _can_start_from_a_total(node: Node, result: Value) -> bool:
    if node.op is REVERSE:  # It sums the cotangents of its constants, which come first.
        return node.outputs.index(result) < sum(
            node.params["varied"][: 1 + node.params["constants"]]
        )
    return node.op in (CALL, COND)


def _as_sum(value: Value, uses: Mapping[Value, int]) -> _Sum | None:
    if value.dtype.kind != "f" or value.type.size < _SMALLEST:
        return None
    bases, nested, few = [], [], []
    for term in _terms(value, uses):
        if term.node is not None and _places_few(term.node):
            few.append(term.node)
        elif term.node is not None and uses[term] == 1 and _can_start_from_a_total(term.node, term):
            nested.append(term)
        else:
            bases.append(term)
    if len(bases) != 1 or not (nested or few):
        return None
    (base,), makers = bases, [term.node for term in nested if term.node]
    if base.node is not None and (
        base.node.op is not SCATTER or any(node.order < base.node.order for node in makers)
    ):
        return None
    return _Sum(base, nested, few) if len(set(makers)) == len(makers) else None


def _adding_to(branch: Graph, places: Sequence[int], count: int) -> Graph:
    """`branch`, with a total for each of these outputs after its `count` inputs."""

    def run(*inputs: Tensor) -> list[Tensor]:
        outputs = replay(branch, inputs[:count])
        for place, total in zip(places, inputs[count:], strict=True):
            outputs[place] = total + outputs[place]
        return outputs

    types = [*branch.input_types, *[branch.output_types[place] for place in places]]
    return summed_in_place(trace_graph(run, types))


def _with_totals(
    node: Node, inputs: list[Tensor], totals: Mapping[int, Tensor]
) -> Sequence[Tensor]:
    """The results of `node`, with these added to some."""
    if node.op is REVERSE:
        return as_sweep(inputs, node.params, bind, totals)
    graphs = tuple(_adding_to(graph, list(totals), len(inputs)) for graph in node.graphs)
    return bind(node.op, [*inputs, *totals.values()], {"graphs": graphs})


def _with_few(total: Tensor, node: Node, inputs: Sequence[Tensor]) -> Tensor:
    if node.op is SCATTER:
        return apply(SCATTER, total, *inputs[1:], add=True)
    for piece, region in zip(inputs[1:], node.params["regions"], strict=True):
        total = apply(UPDATE, total, piece, regions=(region,), add=True)
    return total


@functools.lru_cache(maxsize=256)
def summed_in_place(graph: Graph) -> Graph:
    """`graph`, in which each output that is such a sum is a chain of updates to its array."""
    uses = Counter([*graph.outputs, *[value for node in graph.nodes for value in node.inputs]])
    sums = {value: found for value in graph.outputs if (found := _as_sum(value, uses))}
    if not sums:
        return graph
    sum_of = {term: value for value, found in sums.items() for term in found.nested}

    def run(*inputs: Tensor) -> list[Tensor]:
        known = dict(zip(graph.inputs, inputs, strict=True))
        latest = {value: found.base for value, found in sums.items()}
        for node in graph.nodes:
            given = [known[value] for value in node.inputs]
            terms = {place: term for place, term in enumerate(node.outputs) if term in sum_of}
            totals = {place: known[latest[sum_of[term]]] for place, term in terms.items()}
            made = (
                _with_totals(node, given, totals) if totals else bind(node.op, given, node.params)
            )
            known.update(zip(node.outputs, made, strict=True))
            latest |= {sum_of[term]: term for term in terms.values()}
        totals_of = {value: known[latest[value]] for value in sums}
        for value, found in sums.items():
            for node in found.few:
                totals_of[value] = _with_few(
                    totals_of[value], node, [known[v] for v in node.inputs]
                )
        return [totals_of.get(value, known[value]) for value in graph.outputs]

    return trace_graph(run, graph.input_types)
