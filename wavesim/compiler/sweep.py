"""The reverse of a loop as two plain graphs: one that advances a step and one that goes back."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from wavesim.autodiff.flat import chosen, vjp_graph
from wavesim.compiler.schedule import Storage
from wavesim.control.call import Nested
from wavesim.control.loop import COUNT, reverse
from wavesim.core.dispatch import Run, replay
from wavesim.core.graph import Graph, Params, Type, Value
from wavesim.core.op import Op
from wavesim.core.tensor import Tensor
from wavesim.core.trace import trace_graph
from wavesim.ops.elementwise import convert
from wavesim.ops.linear import zeros
from wavesim.ops.reductions import SUM


class _Sweep(Nested):
    """Runs `back` for each trip from the last to the first, and gives its final state.

    The inputs are the count, `constants` values, the loop's first carry, the first state and the
    loop's ticket. `names` are those of the carry.
    `advance` is the loop's body. `back` takes the trip number, the constants, the values of that
    trip's carry that are marked in `kept`, and the state.
    """

    def infer(self, types: Sequence[Type], params: Params) -> Sequence[Type]:
        return params["back"].output_types


class _Residual(Op):
    """Gives its second input, a slot of a loop's carry, whose history is then that of its first.

    The slot's `name` tells that history from any other's.
    """

    differentiable, stacks = False, True

    def infer(self, types: Sequence[Type], params: Params) -> Sequence[Type]:
        return types[1:]


SWEEP, RESIDUAL = _Sweep("sweep"), _Residual("residual")
SLOT = COUNT  # Its value is never read.


def names_of(body: Graph) -> tuple[int, ...]:
    """A name for each value of a loop's carry, which outlasts pruning.

    It tells of the whole carry's types, since a reverse that is batched or split otherwise than its
    loop must not take up what that loop left.
    """
    slots = [value.made_by(RESIDUAL) for value in body.outputs]
    first = int(Graph(body.outputs[: slots.count(None)], ()).fingerprint, 16)
    return tuple(slot.params["name"] if slot else first + k for k, slot in enumerate(slots))


def slot_count(body: Graph) -> int:
    """How many slots there are at the end of the carry."""
    return sum(value.made_by(RESIDUAL) is not None for value in body.outputs)


def histories(body: Graph) -> list[Value]:
    """For each value of the carry, what a history keeps: itself, or else its slot's residual."""
    pairs = zip(body.inputs[len(body.inputs) - len(body.outputs) :], body.outputs, strict=True)
    return [slot.inputs[0] if (slot := new.made_by(RESIDUAL)) else old for old, new in pairs]


def giving_residuals(body: Graph) -> Graph:
    """`body`, which gives each slot's residual in its place."""
    plain = len(body.outputs) - slot_count(body)
    return Graph(body.inputs, [*body.outputs[:plain], *histories(body)[plain:]])


def as_sweep(
    inputs: Sequence[Tensor], params: Params, run: Run, first: Mapping[int, Tensor] = {}
) -> list[Tensor]:
    """What the reverse of a loop gives. The state is running sums and the carry's cotangents.

    The sums start at zero, or at what `first` has for their place.
    """
    body, varied, split = params["body"], params["varied"], 1 + params["constants"]
    count, live = len(varied), varied[split:]
    summed = chosen(inputs[:split], varied)
    # A scalar's gradient gathers a term from every step, so float32 would lose digits.
    sums = [Type(x.shape, x.dtype if x.shape else SUM.accumulator(x.dtype)) for x in summed]

    def back(*values: Tensor) -> list[Tensor]:
        totals, seeds = values[count : count + len(sums)], values[count + len(sums) :]
        terms = replay(vjp_graph(body, live, varied), [*values[:count], *seeds])
        added = [
            total + convert(term, total.dtype) for total, term in zip(totals, terms, strict=False)
        ]
        return [*added, *terms[len(sums) :]]

    state = [first[k] if k in first else zeros(type) for k, type in enumerate(sums)]
    state += inputs[count:-1]
    graph = trace_graph(back, [*body.input_types, *[x.type for x in state]])
    sweep = {
        "advance": body,
        "back": graph,
        "constants": split - 1,
        "kept": (True,) * len(live),
        "names": names_of(body),
    }
    results = run(SWEEP, [*inputs[:count], *state, inputs[-1]], sweep)
    return [convert(y, x.dtype) for y, x in zip(results, chosen(inputs, varied), strict=True)]


def expected_sweep(
    inputs: Sequence[Tensor], params: Params, pruned: Callable[[Graph], Graph]
) -> tuple[tuple[str, Any], ...] | None:
    """The parameters of the sweep that would reverse this loop, if one may and needs snapshots."""
    if "followed" not in params:
        return None

    def gradients(*given: Tensor) -> list[Tensor]:
        carry = given[1 + params["constants"] :]
        found = reverse(given, given[0], carry, params["followed"], params)
        return [gradient for gradient in found if gradient is not None]

    graph = pruned(trace_graph(gradients, [x.type for x in inputs]))
    sweeps = [node.params for node in graph.nodes if node.op is SWEEP and node.params["names"]]
    return tuple(sweeps[-1].items()) if sweeps else None


def storage(params: Params, size_of: Callable[[Type], int]) -> Storage:
    """What a sweep stores, given the bytes that one array of each type takes."""
    carry = [size_of(type) for type in params["advance"].output_types]
    state = [size_of(type) for type in params["back"].output_types]
    step = sum(
        size_of(value.type) for value in chosen(histories(params["advance"]), params["kept"])
    )
    return Storage(sum(carry), step, 3 * sum(carry) + 2 * sum(state))


def shares(params: Params, share: float) -> tuple[float, float]:
    """The parts of the budget for a sweep itself, and for the sweeps inside it."""
    nested = _has_sweep(params["back"]) or _has_sweep(params["advance"])
    return (share / 2, share / 2) if nested and any(params["kept"]) else (share, share)


def _has_sweep(graph: Graph) -> bool:
    return any(node.op is SWEEP or any(map(_has_sweep, node.graphs)) for node in graph.nodes)
