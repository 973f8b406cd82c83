"""Launches that are repeated while the buffers of a loop's carry take turns, as CUDA graphs."""

import math
from collections.abc import Iterator, Sequence

from wavesim.core.graph import Graph, Value
from wavesim.cuda.card import Array, Card, Placed
from wavesim.cuda.program import Launch, launches_of
from wavesim.cuda.stages import Stages, Step

_FEWEST_RECORDED = 48  # Launches; with fewer, making a graph takes longer than it saves.
Turns = dict[Value, Value]  # In the next round, each buffer has the memory that another has now.


class Carried:
    """The stages of a loop's body that holds only nests, and how its buffers take turns."""

    def __init__(self, graph: Graph, steps: Sequence[Step], constants: int) -> None:
        self.constants, self.entering = (
            graph.inputs[1 : 1 + constants],
            graph.inputs[1 + constants :],
        )
        stages = Stages(graph, steps, self.entering, fresh=True)
        self.stages = [item for item in stages.items if isinstance(item, list)]
        self.home, self.leaving = stages.home, stages.outputs
        self.turns = {a: self.home[b] for a, b in zip(self.entering, self.leaving, strict=True)}
        # A result with a buffer of its own next takes that of the value which it pushed out.
        follows = {result: entering for entering, result in self.turns.items()}
        for result in follows.keys() - set(self.entering):
            self.turns[result] = follows[result]
            while self.turns[result] in follows:
                self.turns[result] = follows[self.turns[result]]


def cycle_of(buffer: Value, turns: Turns) -> list[Value]:
    cycle = [buffer]
    while turns.get(cycle[-1], buffer) is not buffer:
        cycle.append(turns[cycle[-1]])
    return cycle


def repeat(
    card: Card, launches: Sequence[Launch], memory: dict[Value, Array], turns: Turns, times: int
) -> None:
    """`memory` gains the buffers that it lacks, and ends as the next round would find it."""
    for buffer in (*turns, *[buffer for launch in launches for buffer in launch.buffers]):
        if buffer not in memory:
            memory[buffer] = card.empty(*buffer.type)

    def placed(rounds: int) -> Iterator[Placed]:
        for _ in range(rounds):
            for code, buffers in launches:
                yield code, tuple([card.address(memory[buffer]) for buffer in buffers])
            memory.update({buffer: memory[other] for buffer, other in turns.items()})

    total = times * len(launches)
    period = math.lcm(*[len(cycle_of(buffer, turns)) for buffer in turns])
    # Recording a launch costs about twice what starting a graph does.
    rounds = period * math.ceil(math.sqrt(total / 2) / (period * len(launches)) or 1)
    if total >= _FEWEST_RECORDED and times >= 2 * rounds:
        card.repeat(tuple(placed(rounds)), times // rounds)
        times %= rounds
    for code, addresses in placed(times):
        card.launch(code, addresses)


class Stepwise:
    """A loop that makes one launch for each stage of each step."""

    def __init__(self, card: Card, body: Carried) -> None:
        self._card, self._body = card, body
        self._launches = [x for stage in body.stages for x in launches_of(stage, body.home)]
        card.prepare([launch.code for launch in self._launches])

    def __call__(
        self, steps: int, constants: Sequence[Array], carry: Sequence[Array]
    ) -> list[Array]:
        body = self._body
        memory = dict(zip((*body.constants, *body.entering), (*constants, *carry), strict=True))
        repeat(self._card, self._launches, memory, body.turns, steps)
        pairs = zip(body.entering, carry, strict=True)
        return [memory[buffer].reshape(before.shape) for buffer, before in pairs]
