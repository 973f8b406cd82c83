"""The loop and its reverse.

A loop takes a trip count, `constants` values and a carry. Its body takes the trip number in place
of the count, and gives the next carry. Everything else is built from that: a scan reads its rows
from a constant and writes its results into the carry, and a `conditional` loop also stops when the
first value of its carry is false.

The reverse of a loop is an op of its own, which the compiler runs from checkpoints. Both of its
derivatives are the reverse of the loop's jvp, so every order stays inside the memory budget.
"""

import functools
from collections.abc import Sequence

from wavesim.autodiff.flat import Mask, chosen, influencing, jvp_graph, present, spread
from wavesim.control.call import Nested
from wavesim.control.hoisting import hoist
from wavesim.core import dtypes
from wavesim.core.dispatch import bind, replay
from wavesim.core.graph import Graph, Params, Type, flow_through
from wavesim.core.op import Derivatives
from wavesim.core.tensor import Tensor
from wavesim.ops.linear import filled, scalar

COUNT = Type((), dtypes.INT)


@functools.lru_cache(maxsize=256)
def _influences(body: Graph, constants: int) -> tuple[int, ...]:
    """For each value of the final carry, the inputs that influence it over any number of trips."""
    masks = [(v.dtype.kind in "fc") << place for place, v in enumerate(body.inputs)]
    while True:
        carry = masks[1 + constants :]
        grown = [a | b for a, b in zip(carry, flow_through(body.influences, masks), strict=True)]
        if grown == carry:
            return tuple(carry)
        masks[1 + constants :] = grown


class _WithTangents:
    """A loop that carries the tangents of another one after its own constants and carry."""

    def __init__(self, inputs: Sequence[Tensor], tangents: Derivatives, params: Params) -> None:
        body, split = params["body"], 1 + params["constants"]
        given = present(tangents)[1]
        self.carried = tuple(map(bool, flow_through(_influences(body, split - 1), given)))
        moving = given[:split] + self.carried
        added = filled(chosen(tangents, moving), chosen(inputs, moving))
        extra, count = sum(given[:split]), len(inputs)
        order = [
            *range(split),
            *range(count, count + extra),
            *range(split, count),
            *range(count + extra, count + len(added)),
        ]
        derived = jvp_graph(body, moving, self.carried)
        self.inputs = [[*inputs, *added][place] for place in order]
        self.is_primal = [place < count for place in order]
        self.params = {
            "conditional": params["conditional"],
            "body": Graph([derived.inputs[place] for place in order], derived.outputs),
            "constants": split - 1 + extra,
        }

    def run(self) -> tuple[list[Tensor], Derivatives]:
        *carry, trips, ticket = bind(LOOP, self.inputs, self.params)
        count = len(self.carried)
        return [*carry[:count], trips, ticket], [*spread(carry[count:], self.carried), None, None]

    def reverse(
        self, of_carry: Derivatives, of_tangents: Derivatives, wanted: Sequence[bool]
    ) -> Derivatives:
        """The cotangents of the first loop's inputs, from those of its carry and its tangents."""
        cotangents = [*of_carry, *chosen(of_tangents, self.carried)]
        asked = [bool(want) for want in spread(wanted, self.is_primal)]
        gradients = reverse(self.inputs, scalar(0, dtypes.INT), cotangents, asked, self.params)
        return chosen(gradients, self.is_primal)


def reverse(
    inputs: Sequence[Tensor],
    ticket: Tensor,
    cotangents: Derivatives,
    wanted: Sequence[bool],
    params: Params,
) -> Derivatives:
    body, split = params["body"], 1 + params["constants"]
    influences = _influences(body, split - 1)
    active = [*wanted[:split], *map(bool, flow_through(influences, wanted))]
    arrived = [g is not None and on for g, on in zip(cotangents, active[split:], strict=True)]
    varied = influencing(influences, arrived, active)
    if not any(varied):
        return [None] * len(inputs)
    live = varied[split:]
    seeds = filled(chosen(cotangents, live), chosen(inputs[split:], live))
    params = {"body": body, "constants": split - 1, "varied": varied}
    gradients = spread(bind(REVERSE, [*inputs, *seeds, ticket], params), varied)
    return [g if want else None for g, want in zip(gradients, wanted, strict=True)]


class _Loop(Nested):
    """Gives the final carry, the number of trips made, and a ticket.

    A loop that is `followed` by a gradient leaves snapshots behind, which its reverse can claim
    with the ticket to save one forward sweep. They are only a cache: any ticket gives one result.
    """

    def recorded(self, params: Params, followed: Sequence[bool]) -> Params:
        return params if params["conditional"] else params | {"followed": tuple(followed)}

    def infer(self, types: Sequence[Type], params: Params) -> Sequence[Type]:
        return [*params["body"].output_types, COUNT, COUNT]

    def influences(self, params: Params) -> Sequence[int]:
        return [*_influences(params["body"], params["constants"]), 0, 0]

    def jvp(
        self, inputs: Sequence[Tensor], tangents: Derivatives, params: Params
    ) -> tuple[Sequence[Tensor], Derivatives]:
        return _WithTangents(inputs, tangents, params).run()

    def vjp(
        self,
        inputs: Sequence[Tensor],
        outputs: Sequence[Tensor],
        cotangents: Derivatives,
        wanted: Sequence[bool],
        params: Params,
    ) -> Derivatives:
        trips = outputs[-2] if params["conditional"] else inputs[0]
        return reverse([trips, *inputs[1:]], outputs[-1], cotangents[:-2], wanted, params)


class _Reverse(Nested):
    """From a loop's inputs, its `varied` carry's cotangents and its ticket, to the gradients."""

    def infer(self, types: Sequence[Type], params: Params) -> Sequence[Type]:
        return chosen(types, params["varied"])

    def influences(self, params: Params) -> Sequence[int]:
        return [-1] * sum(params["varied"])

    @staticmethod
    def _parts(params: Params) -> tuple[int, Mask, Params]:
        varied, constants = params["varied"], params["constants"]
        forward = {"body": params["body"], "constants": constants, "conditional": False}
        return len(varied), varied[1 + constants :], forward

    def jvp(
        self, inputs: Sequence[Tensor], tangents: Derivatives, params: Params
    ) -> tuple[Sequence[Tensor], Derivatives]:
        count, live, forward = self._parts(params)
        moved = _WithTangents(inputs[:count], tangents[:count], forward).reverse(
            spread(tangents[count:-1], live), spread(inputs[count:-1], live), params["varied"]
        )
        return bind(self, inputs, params), chosen(moved, params["varied"])

    def vjp(
        self,
        inputs: Sequence[Tensor],
        outputs: Sequence[Tensor],
        cotangents: Derivatives,
        wanted: Sequence[bool],
        params: Params,
    ) -> Derivatives:
        count, live, forward = self._parts(params)
        along = _WithTangents(inputs[:count], spread(cotangents, params["varied"]), forward)
        of_inputs = along.reverse(
            [None] * len(live), spread(inputs[count:-1], live), wanted[:count]
        )
        of_seeds = chosen(along.run()[1], live) if any(wanted[count:]) else [None] * sum(live)
        return [
            g if want else None
            for g, want in zip([*of_inputs, *of_seeds, None], wanted, strict=True)
        ]


LOOP, REVERSE = _Loop("loop"), _Reverse("reverse")


def loop(
    body: Graph,
    count: Tensor,
    constants: Sequence[Tensor],
    carry: Sequence[Tensor],
    *,
    conditional: bool,
) -> Sequence[Tensor]:
    """The final carry of a loop. Invariants leave it first, so that their derivatives do too."""
    before, body = hoist(body, len(constants))
    constants = replay(before, constants)
    params = {"body": body, "constants": len(constants), "conditional": conditional}
    return bind(LOOP, [count, *constants, *carry], params)[:-2]
