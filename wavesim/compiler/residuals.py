"""Letting a loop's gradient store values from inside each step, in place of the step's state.

The step back reads some values of the step, and any set that cuts them off from the state will do.
This takes the smallest such set, and among equals the latest, which leaves least to compute again.
For a wave that is the force, so the adjoint repeats none of the step's stencils.
"""

import functools
import hashlib
from collections.abc import Container, Mapping, Sequence

import numpy as np

from wavesim.autodiff.flat import chosen
from wavesim.compiler.fusion import estimates, is_fusable
from wavesim.compiler.prune import needed_inputs
from wavesim.compiler.sweep import RESIDUAL, SLOT
from wavesim.core.dispatch import apply, replay
from wavesim.core.graph import Graph, Node, Params, Value, ancestors
from wavesim.core.tensor import Tensor
from wavesim.core.trace import subgraph, trace_graph
from wavesim.ops.indexed import SCATTER
from wavesim.ops.movement import UPDATE

_BYTES_TO_KEEP = 512  # What keeping a value costs, besides its items.
_CHEAP = 8  # Operations, which take no longer than one more store.
_IF_CHEAP, _IF_COSTLY = 9 / 8, 15 / 16  # The price of a byte, where that of the state's is 1.
_PARTS, _UNCUT = 1 << 22, 1 << 30  # SciPy's capacities are int32.


def with_residuals(sweep: Params) -> Params:
    """A simplified sweep, whose `advance` has a slot for each residual that `back` now reads."""
    given = sweep["advance"], sweep["back"], sweep["constants"], sweep["kept"]
    back, chosen_names = _reading_residuals(*given)
    if not chosen_names:
        return sweep
    advance, names = _with_slots(sweep["advance"], chosen_names), sweep["names"] + chosen_names
    return sweep | {"advance": advance, "back": back, "kept": (True,) * len(names), "names": names}


def with_slots_for(body: Graph, names: Container[int]) -> Graph:
    """A loop's simplified body, with the slots that its sweep has among these `names`."""
    return _with_slots(body, tuple(name for name in _by_name(body) if name in names))


def _by_name(body: Graph) -> dict[int, Value]:
    """The values that follow from the carry.

    A name tells of all their operations, but not of the constants: a batch of gradients may have a
    copy of those for each item, where its loop has one.
    """
    carry = body.inputs[len(body.inputs) - len(body.outputs) :]
    numbers, outline = {value: k for k, value in enumerate(carry)}, list[object]()
    for node in body.nodes:
        if not numbers.keys().isdisjoint(node.inputs):
            types = [value.type for value in node.outputs]
            outline += [node.op.name, node.params, [*map(numbers.get, node.inputs)], types]
            numbers.update((value, len(numbers)) for value in node.outputs)
    first = int.from_bytes(hashlib.blake2b(repr(outline).encode(), digest_size=16).digest())
    return {first + number: value for value, number in numbers.items() if value.node}


@functools.lru_cache(maxsize=256)
def _with_slots(body: Graph, names: tuple[int, ...]) -> Graph:
    """`body`, whose carry ends with a slot for each of these values."""
    named, count, carried = _by_name(body), len(body.inputs), len(body.outputs)
    whole = Graph(body.inputs, [*body.outputs, *[named[name] for name in names]])

    def step(*inputs: Tensor) -> list[Tensor]:
        made = replay(whole, inputs[:count])
        slots = zip(made[carried:], inputs[count:], names, strict=True)
        return made[:carried] + [apply(RESIDUAL, x, slot, name=name) for x, slot, name in slots]

    return trace_graph(step, [*body.input_types, *[SLOT] * len(names)]) if names else body


@functools.lru_cache(maxsize=256)
def _reading_residuals(
    advance: Graph, back: Graph, constants: int, kept: tuple[bool, ...]
) -> tuple[Graph, tuple[int, ...]]:
    """`back` taking the whole carry and then the best residuals, and their names."""
    named, split, count = _by_name(advance), 1 + constants, len(advance.inputs)
    inner = Graph(advance.inputs, named.values())

    # In one trace, what the step back computes again is the very value that the step computes.
    def together(*inputs: Tensor) -> list[Tensor]:
        read = [*inputs[:split], *chosen(inputs[split:count], kept), *inputs[count:]]
        return [*replay(inner, inputs[:count]), *replay(back, read)]

    both = trace_graph(together, advance.input_types + back.input_types[split + sum(kept) :])
    forward, results = both.outputs[: len(named)], both.outputs[len(named) :]
    prices = _prices(ancestors(forward), both.inputs[split:count])
    nodes = ancestors(results)
    read = {v for node in nodes if node.outputs[0] not in prices for v in needed_inputs(node)}
    wanted = prices.keys() & read.union(results)
    cut = _latest_cheapest_cut(prices, wanted) if any(value.node for value in wanted) else ()
    residuals = {name: v for name, v in zip(named, forward, strict=True) if v.node and v in cut}
    if not residuals:
        return back, ()
    inputs = [*both.inputs[:count], *residuals.values(), *both.inputs[count:]]
    return subgraph(inputs, results), tuple(residuals)


def _prices(nodes: Sequence[Node], carry: Sequence[Value]) -> dict[Value, float]:
    """What it would cost to keep each value that follows from the carry."""
    cost, _ = estimates(nodes)
    in_place = {node.inputs[0] for node in nodes if node.op in (UPDATE, SCATTER)}
    weights = dict.fromkeys(carry, 1.0)
    for node in nodes:
        before = [weights[value] for value in node.inputs if value in weights]
        for value in node.outputs if before else ():
            costly = cost[value] > _CHEAP or _IF_COSTLY in before or not is_fusable(node)
            weights[value] = _IF_COSTLY if costly else _IF_CHEAP
    # To keep what the step goes on to change would take a copy, which ends a time tile.
    return {
        v: np.inf if v.node and v in in_place else weight * (v.type.nbytes + _BYTES_TO_KEEP)
        for v, weight in weights.items()
    }


def _latest_cheapest_cut(prices: Mapping[Value, float], wanted: Container[Value]) -> set[Value]:
    """Each value is a pipe as wide as its price. The flow is from the carry to those `wanted`."""
    from scipy.sparse import csgraph, csr_array

    source, sink, inlets = 0, 1, {value: 2 * k for k, value in enumerate(prices, start=1)}
    part = sum(price for value, price in prices.items() if value.node is None) / _PARTS
    pipes: dict[tuple[int, int], float] = {}
    for value, inlet in inlets.items():
        pipes[inlet, inlet + 1] = min(np.ceil(prices[value] / part), _UNCUT)
        feeds = (
            [inlets[v] + 1 for v in value.node.inputs if v in inlets] if value.node else [source]
        )
        pipes |= {(feed, inlet): _UNCUT for feed in feeds}
        if value in wanted:
            pipes[inlet + 1, sink] = _UNCUT
    size, ends = 2 + 2 * len(inlets), np.array(list(pipes), np.int32).T
    widths = csr_array((np.array(list(pipes.values()), np.int32), tuple(ends)), (size, size))
    spare = widths - csgraph.maximum_flow(widths, source, sink).flow
    draining = set(csgraph.breadth_first_order((spare > 0).T, sink, return_predecessors=False))
    return {v for v, inlet in inlets.items() if inlet + 1 in draining and inlet not in draining}
