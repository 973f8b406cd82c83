"""Removing dead results, carries and constants, inside loops and branches too."""

import functools
from collections.abc import Callable, Sequence

from wavesim.autodiff.flat import Mask, chosen
from wavesim.compiler.sweep import SWEEP
from wavesim.control.call import COND
from wavesim.control.loop import LOOP
from wavesim.core.graph import Graph, Node, Params, Value
from wavesim.core.op import Op
from wavesim.core.trace import is_tracing

Pruned = tuple[Mask, Mask, Params]  # The inputs and results that a node keeps, and its parameters.


@functools.lru_cache(maxsize=512)
def prune(graph: Graph, keep: Mask) -> Graph:
    """`graph` with only the outputs in `keep`. It still has all its inputs."""
    needed = set(chosen(graph.outputs, keep))
    survivors: list[tuple[Node, Pruned]] = []
    for node in reversed(graph.nodes):
        used = tuple(value in needed for value in node.outputs)
        if any(used):
            whole = (True,) * len(node.inputs), (True,) * len(used), node.params
            pruned = _RULES[node.op](node.params, used) if node.op in _RULES else whole
            needed.update(chosen(node.inputs, pruned[0]))
            survivors.append((node, pruned))
    new = {value: Value(value.type) for value in graph.inputs}
    for node, (inputs, outputs, params) in reversed(survivors):
        kept = chosen(node.outputs, outputs)
        rebuilt = Node(
            node.op, [new[v] for v in chosen(node.inputs, inputs)], params, [v.type for v in kept]
        )
        new.update(zip(kept, rebuilt.outputs, strict=True))
    return Graph([new[v] for v in graph.inputs], [new[v] for v in chosen(graph.outputs, keep)])


def ready_to_run(graph: Graph) -> Graph:
    """A traced graph, for running op by op. A loop or a branch would compute even its dead
    results, whose checks may fail. Inside a trace they go when that is compiled.
    """
    return graph if is_tracing() else prune(graph, (True,) * len(graph.outputs))


def needed_inputs(node: Node) -> Sequence[Value]:
    """Those that its results depend on. A branch's adjoint is given more than it reads."""
    if node.op is not COND:
        return node.inputs
    return chosen(node.inputs, _prune_cond(node.params, (True,) * len(node.outputs))[0])


def _either(*masks: Sequence[bool]) -> Mask:
    return tuple(map(any, zip(*masks, strict=True)))


def _taking(graph: Graph, inputs: Sequence[bool]) -> Graph:
    return Graph(chosen(graph.inputs, inputs), graph.outputs)


def _settled(body: Graph, carry: Mask) -> tuple[Graph, Mask]:
    """A body, whose last inputs are its carry, cut down to `carry` and whatever that needs."""
    while True:
        pruned = prune(body, carry)
        grown = _either(carry, pruned.used_inputs[len(body.inputs) - len(carry) :])
        if grown == carry:
            return pruned, carry
        carry = grown


def _prune_loop(params: Params, used: Mask) -> Pruned:
    if "followed" in params:  # It must match its reverse, which is not yet a sweep.
        return (True,) * len(params["body"].inputs), (True,) * len(used), params
    wanted, sweep = used[:-2], params.get("sweep") if used[-1] else None
    if params["conditional"]:
        wanted = (True, *wanted[1:])
    if sweep is not None:
        wanted = _either(wanted, [name in dict(sweep)["names"] for name in params["names"]])
    body, carry = _settled(params["body"], wanted)
    constants = body.used_inputs[1 : 1 + params["constants"]]
    inputs = (True, *constants, *carry)
    pruned: Params = {"body": _taking(body, inputs), "constants": sum(constants)}
    if "names" in params:
        pruned |= {"names": tuple(chosen(params["names"], carry)), "sweep": sweep}
    return inputs, (*carry, True, True), params | pruned


def _prune_sweep(params: Params, used: Mask) -> Pruned:
    split = 1 + params["constants"]
    back, state = _settled(params["back"], used)
    read = back.used_inputs[split : len(back.inputs) - len(state)]
    remaining = iter(read)
    kept = tuple(on and next(remaining) for on in params["kept"])
    advance, carry = _settled(params["advance"], kept)
    shared = (True, *_either(back.used_inputs[1:split], advance.used_inputs[1:split]))
    pruned = {
        "advance": _taking(advance, (*shared, *carry)),
        "back": _taking(back, (*shared, *read, *state)),
        "constants": sum(shared) - 1,
        "kept": tuple(chosen(kept, carry)),
        "names": tuple(chosen(params["names"], carry)),
    }
    return (*shared, *carry, *state, any(kept)), state, pruned


def _prune_cond(params: Params, used: Mask) -> Pruned:
    branches = [prune(graph, used) for graph in params["graphs"]]
    inputs = (True, *_either(*[branch.used_inputs[1:] for branch in branches]))
    return inputs, used, {"graphs": tuple(_taking(branch, inputs) for branch in branches)}


_RULES: dict[Op, Callable[[Params, Mask], Pruned]] = {
    LOOP: _prune_loop,
    SWEEP: _prune_sweep,
    COND: _prune_cond,
}
