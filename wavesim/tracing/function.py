"""`ws.function`: trace on first use, then call compiled code."""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from wavesim import devices, settings, tree
from wavesim.arrays.conversion import asarray
from wavesim.compiler.explain import explain
from wavesim.core.dispatch import state
from wavesim.core.placement import refuse_mixed
from wavesim.errors import WavesimError
from wavesim.graphs.listing import listed
from wavesim.rewriting import with_loops
from wavesim.tracing.signature import Signature, classify
from wavesim.tracing.traced import Traced

# A trace keeps what it captured alive, so old ones are dropped.
_MOST_SIGNATURES, _MOST_VARIANTS = 32, 8


class Function:
    """A compiled function. `trace_count` says how often its Python code has been traced."""

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise TypeError(f"ws.function compiles a function, not a {type(function).__name__}.")
        functools.update_wrapper(self, function, updated=())
        self.__wrapped__ = function
        self.trace_count = 0
        self._signature = Signature(function)
        self._traces: dict[Hashable, list[Traced]] = {}

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        if state.trace is not None or settings.current.get().eager:
            return self._uncompiled(arguments, keywords)
        if state.graph is not None:
            return state.graph.deferred(self, arguments, keywords)
        if devices.gpu is not None:
            refuse_mixed((*arguments, *keywords.values()))
        traced, values = self._traced(arguments, keywords)
        try:
            return traced(values)
        except WavesimError as error:
            if error.clearer_uncompiled and traced.is_pure:
                self._uncompiled(arguments, keywords)
            raise

    def _uncompiled(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        arguments, keywords = _with_tensors((arguments, keywords))
        return _with_tensors(with_loops(self.__wrapped__)(*arguments, **keywords))

    def _traced(
        self, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> tuple[Traced, Sequence[Any]]:
        leaves, structure = self._signature.flatten(arguments, keywords)
        keys, values = classify(leaves)
        # Whether a grid is split is decided as it is traced.
        key = (structure, devices.ranks and settings.current.get().mpi, *keys)
        variants = self._traces.get(key, [])
        for traced in variants:
            if traced.holds(values):
                return traced, values
        self.trace_count += 1
        traced = Traced(self.__wrapped__, leaves, structure, values)
        if traced.reusable:
            kept = list(self._traces.items())[1 - _MOST_SIGNATURES :]
            self._traces = dict(kept) | {key: [traced, *variants][:_MOST_VARIANTS]}
        return traced, values

    def explain(self, /, *arguments: Any, **keywords: Any) -> str:
        """What the compiler makes of this call: its loops, nests, memory traffic and plan."""
        traced, _ = self._traced(arguments, keywords)
        report = explain(traced.graph, getattr(self, "__name__", "function"))
        if traced.side_effect is not None:
            report += f"\nThis call changes `{traced.side_effect}`, so the next one is traced anew."
        return report

    def graph(self, /, *arguments: Any, **keywords: Any) -> Any:
        """The operations of this call as a `ws.Graph`, to print, draw or log."""
        traced, values = self._traced(arguments, keywords)
        inputs: list[tuple[str, str | None]] = [("argument", None)] * len(values)
        inputs += [("constant", None)] * len(traced.captures)
        return listed(traced.graph, inputs + [("variable", v.name) for v in traced.reads])

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else _Method(self, instance)

    def __reduce__(self) -> Any:
        # By name, as a plain function, where this has taken the name of the one it wraps.
        module = __import__(self.__module__, fromlist=["*"])
        named = getattr(module, getattr(self, "__qualname__", ""), None) is self
        return self.__qualname__ if named else (Function, (self.__wrapped__,))  # type: ignore[attr-defined]


class _Method(functools.partial):
    """A compiled method of one instance."""

    func: Any

    @property
    def trace_count(self) -> int:
        return self.func.trace_count

    def explain(self, /, *arguments: Any, **keywords: Any) -> str:
        return self.func.explain(*self.args, *arguments, **keywords)

    def graph(self, /, *arguments: Any, **keywords: Any) -> Any:
        return self.func.graph(*self.args, *arguments, **keywords)


def _with_tensors(values: Any) -> Any:
    if not any(isinstance(leaf, np.ndarray) for leaf in tree.leaves(values)):
        return values
    return tree.map(lambda leaf: asarray(leaf) if isinstance(leaf, np.ndarray) else leaf, values)


def function(python_function: Callable[..., Any]) -> Function:
    """Compile a function of tensors into fused kernels. Use it as a decorator.

    Tensors, arrays and Python floats are run-time values. A new shape or dtype, any other new
    argument, or a change to a global, closure or attribute that it reads causes a new trace.
    """
    return Function(python_function)
