"""How a call becomes a node of a `ws.Graph`: it meets a value that only a session has."""

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any, cast

from wavesim import devices
from wavesim.core.placement import refuse_mixed
from wavesim.errors import TracingError


class Pending(TracingError):
    """A value of `graph` was needed outside a session."""

    def __init__(self, graph: Any, what: str) -> None:
        super().__init__(
            f"{what} has a value only while a Session runs its graph. Fetch it with session.run, "
            "or wrap the code that needs it in ws.function, which makes that code one node."
        )
        self.graph = graph


def deferrable[F: Callable[..., Any]](function: F) -> F:
    """`function`, or a node that calls it later if it needs a value that only a session has."""

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        if devices.gpu is not None:
            refuse_mixed((*arguments, *keywords.values()))
        try:
            return function(*arguments, **keywords)
        except Pending as pending:
            if not pending.graph.takes_nodes():
                raise
            graph = pending.graph
        return graph.deferred(function, arguments, keywords)

    return cast(F, call)


def make_deferrable(namespace: dict[str, Any], names: Iterable[str]) -> None:
    """Wrap the functions that a module exports. Among themselves, they call the bare ones."""
    for name in names:
        if inspect.isfunction(namespace.get(name)):
            namespace[name] = deferrable(namespace[name])
