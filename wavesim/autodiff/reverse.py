"""Reverse mode: record the ops, then walk them backwards."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wavesim import settings
from wavesim.core.dispatch import Observer, bind
from wavesim.core.graph import Params
from wavesim.core.op import Derivatives, Op
from wavesim.core.tensor import Tensor


class _Entry(NamedTuple):
    op: Op
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]
    params: Params


class Recorder(Observer):
    """The ops that depend on the watched tensors, in the order they ran."""

    def __init__(self) -> None:
        self._entries: list[_Entry] = []
        self._watched: dict[int, Tensor] = {}
        self._derived: set[int] = set()  # The entries keep these alive, so their ids are unique.
        self._memory: int | None = None

    def watch(self, tensor: Tensor, *, private: bool = False) -> None:
        self._watched[id(tensor)] = tensor
        if private:
            self._derived.add(id(tensor))

    def follows(self, tensor: Tensor) -> bool:
        return id(tensor) in self._derived or id(tensor) in self._watched

    def owns(self, tensor: Tensor) -> bool:
        return id(tensor) in self._derived

    def handle(self, op: Op, inputs: Sequence[Tensor], params: Params) -> Sequence[Tensor]:
        followed = [*map(self.follows, inputs)]
        outputs = bind(op, inputs, op.recorded(params, followed))
        reached = op.flow(followed, len(outputs), params)
        derived = [
            id(y) for y, on in zip(outputs, reached, strict=True) if on and y.dtype.kind in "fc"
        ]
        if derived:
            self._derived.update(derived)
            self._entries.append(_Entry(op, inputs, outputs, params))
            self._memory = settings.current.get().memory
        return outputs

    def backward(
        self, targets: Sequence[Tensor], cotangents: Derivatives, sources: Sequence[Tensor]
    ) -> list[Tensor | None]:
        """The cotangent of each source; None for one that the targets do not depend on."""
        kept = set(map(id, sources))
        entries = self._downstream_of(kept)
        totals: dict[int, Tensor] = {}

        def accumulate(tensors: Sequence[Tensor], terms: Derivatives) -> None:
            for tensor, term in zip(tensors, terms, strict=True):
                if term is not None:
                    key = id(tensor)
                    totals[key] = totals[key] + term if key in totals else term

        # A budget set around the forward pass alone still means its gradient.
        memory = settings.current.get().memory or self._memory
        with np.errstate(all="ignore"), settings.options(memory=memory):
            accumulate(targets, cotangents)
            for (op, inputs, outputs, params), wanted in reversed(entries):
                arrived = [
                    totals.get(key) if key in kept else totals.pop(key, None)
                    for key in map(id, outputs)
                ]
                if any(cotangent is not None for cotangent in arrived):
                    accumulate(inputs, op.vjp(inputs, outputs, arrived, wanted, params))
        return [totals.get(id(source)) for source in sources]

    def _downstream_of(self, sources: set[int]) -> list[tuple[_Entry, list[bool]]]:
        """The entries that depend on these tensors, each with the inputs through which it does."""
        reached, found = set(sources), []
        for entry in self._entries:
            wanted = [id(tensor) in reached for tensor in entry.inputs]
            if any(wanted):
                flowed = entry.op.flow(wanted, len(entry.outputs), entry.params)
                reached.update(
                    key
                    for key, on in zip(map(id, entry.outputs), flowed, strict=True)
                    if on and key in self._derived
                )
                found.append((entry, wanted))
        return found

    def clear(self) -> None:
        self._entries, self._watched, self._derived = [], {}, set()
