"""Reverse mode: record the ops, then walk them backwards."""

import itertools
from collections.abc import Sequence

import numpy as np

from wavesim import settings
from wavesim.core.dispatch import Observer, bind
from wavesim.core.graph import Params
from wavesim.core.op import Derivatives, Op
from wavesim.core.tensor import Tensor

# An op, its inputs, its outputs, its parameters, and which of the inputs were followed.
_Entry = tuple[Op, Sequence[Tensor], Sequence[Tensor], Params, list[bool]]


class Recorder(Observer):
    """The ops that depend on the watched tensors, in the order they ran."""

    def __init__(self) -> None:
        self._entries: list[_Entry] = []
        self._watched: dict[int, Tensor] = {}
        self._followed: set[int] = set()  # Those and the entries keep these ids from being reused.
        self._shared: set[int] = set()
        self._memory: int | None = None

    def watch(self, tensor: Tensor, *, private: bool = False) -> None:
        if not private and id(tensor) not in self._followed:
            self._shared.add(id(tensor))
        self._watched[id(tensor)] = tensor
        self._followed.add(id(tensor))

    def follows(self, tensor: Tensor) -> bool:
        return id(tensor) in self._followed

    def among(self, tensors: Sequence[Tensor]) -> list[bool]:
        return [*map(self._followed.__contains__, map(id, tensors))]

    def owns(self, tensor: Tensor) -> bool:
        return id(tensor) in self._followed and id(tensor) not in self._shared

    def handle(
        self, op: Op, inputs: Sequence[Tensor], params: Params, followed: list[bool]
    ) -> Sequence[Tensor]:
        outputs = bind(op, inputs, op.recorded(params, followed))
        known = len(self._followed)
        for y in itertools.compress(outputs, op.flow(followed, len(outputs), params)):
            if y.dtype.kind in "fc":
                self._followed.add(id(y))
        if len(self._followed) > known:
            self._entries.append((op, inputs, outputs, params, followed))
            self._memory = settings.current.get().memory
        return outputs

    def backward(
        self, targets: Sequence[Tensor], cotangents: Derivatives, sources: Sequence[Tensor]
    ) -> list[Tensor | None]:
        """The cotangent of each source; None for one that the targets do not depend on."""
        # A budget set around the forward pass alone still means its gradient.
        if self._memory is not None and settings.current.get().memory is None:
            with settings.options(memory=self._memory):
                return self.backward(targets, cotangents, sources)
        kept = set(map(id, sources))
        entries = self._entries[:] if kept == self._watched.keys() else self._downstream_of(kept)
        totals: dict[int, Tensor] = {}

        def accumulate(tensors: Sequence[Tensor], terms: Derivatives) -> None:
            for key, term in zip(map(id, tensors), terms, strict=True):
                if term is not None:
                    totals[key] = totals[key] + term if key in totals else term

        with np.errstate(all="ignore"):
            accumulate(targets, cotangents)
            for op, inputs, outputs, params, wanted in reversed(entries):
                keys = [*map(id, outputs)]
                if not totals.keys().isdisjoint(keys):
                    arrived = [*map(totals.get, keys)]
                    for key in keys:
                        if key not in kept:
                            totals.pop(key, None)
                    accumulate(inputs, op.vjp(inputs, outputs, arrived, wanted, params))
        return [*map(totals.get, map(id, sources))]

    def _downstream_of(self, sources: set[int]) -> list[_Entry]:
        """The entries that depend on these tensors, each with the inputs through which it does."""
        reached, found = set(sources), []
        for op, inputs, outputs, params, _ in self._entries:
            wanted = [id(tensor) in reached for tensor in inputs]
            if any(wanted):
                flowed = itertools.compress(outputs, op.flow(wanted, len(outputs), params))
                reached.update(self._followed.intersection(map(id, flowed)))
                found.append((op, inputs, outputs, params, wanted))
        return found

    def clear(self) -> None:
        self._entries, self._watched, self._followed, self._shared = [], {}, set(), set()
