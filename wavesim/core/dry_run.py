"""Running code for its result alone."""

import contextlib
from collections.abc import Iterator

from wavesim.core.dispatch import Observer, state
from wavesim.core.tensor import Tensor
from wavesim.core.variable import Variable


class _FirstValues(Observer):
    def __init__(self) -> None:
        self.values: dict[Variable, Tensor] = {}

    def follows(self, tensor: Tensor) -> bool:
        return False

    def notice(self, variable: Variable, tensor: Tensor) -> None:
        self.values.setdefault(variable, tensor)


@contextlib.contextmanager
def dry_run() -> Iterator[None]:
    """A block, or as a decorator a function, whose assignments and random draws are undone.

    It serves to try a user's function out, without that call counting as a real one.
    """
    trace, first = state.trace, _FirstValues()
    first.start()
    try:
        yield
    finally:
        first.stop()
        for variable, tensor in first.values.items():
            if trace is not None and tensor is trace.initial.get(variable):
                trace.assigned.pop(variable, None)
            else:
                variable._hold(tensor)
