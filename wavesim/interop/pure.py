"""A call of a compiled function, frozen as a pure function of arrays.

Another framework asks for derivatives later and perhaps in another thread, so whatever the
function closes over must stay as it was at the call.
"""

import contextvars
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import wavesim as ws
from wavesim.autodiff.flat import Mask, chosen, jvp_graph, vjp_graph
from wavesim.control.batching import _batched_graph
from wavesim.control.call import call
from wavesim.core.graph import Graph, Type
from wavesim.errors import WavesimError
from wavesim.tracing.effects import ORDER
from wavesim.tracing.function import Function


class InteropError(WavesimError, TypeError):
    """Something that cannot cross between wavesim and another framework."""


@dataclass(frozen=True, eq=False)
class Pure:
    """A graph, of whose inputs the `open` ones are arguments and the others `constants`."""

    graph: Graph
    open: Mask
    constants: tuple[ws.Tensor, ...]
    context: contextvars.Context  # It holds the caller's `ws.options`.

    @property
    def result_types(self) -> Sequence[Type]:
        return self.graph.output_types

    def __call__(self, *arrays: Any) -> Sequence[ws.Tensor]:
        given, constants = iter(arrays), iter(self.constants)
        inputs = [ws.asarray(next(given)) if on else next(constants) for on in self.open]
        inputs = [
            *map(ws.astype, inputs, [type.dtype for type in self.graph.input_types], strict=True)
        ]
        return self.context.copy().run(call, self.graph, inputs)

    def _for_inputs(self, mask: Sequence[bool]) -> Mask:
        """A mask of the arguments as one of all the inputs."""
        marks = iter(mask)
        return tuple(on and bool(next(marks)) for on in self.open)

    def _as(self, graph: Graph) -> Pure:
        more = (True,) * (len(graph.inputs) - len(self.open))
        return Pure(graph, self.open + more, self.constants, self.context)

    def vjp(self, given: Sequence[bool], wanted: Sequence[bool]) -> Pure:
        """From the arguments and the cotangents of the given results, to the wanted gradients."""
        return self._as(vjp_graph(self.graph, tuple(given), self._for_inputs(wanted)))

    def jvp(self, moving: Sequence[bool], wanted: Sequence[bool]) -> Pure:
        """From the arguments and the moving ones' tangents, to the results and wanted tangents."""
        return self._as(jvp_graph(self.graph, self._for_inputs(moving), tuple(wanted)))

    def batched(self, mapped: Sequence[bool], size: int) -> Pure:
        """For arguments of which the mapped ones, like every result, have a new first axis."""
        return self._as(_batched_graph(self.graph, self._for_inputs(mapped), size))


@dataclass(frozen=True)
class Call:
    """`pure(*arguments)` gives the leaves of the result, and `packed` puts them in its tree."""

    pure: Pure
    arguments: list[Any]
    packed: Callable[[Sequence[Any]], Any]
    is_current: Callable[[], bool]  # Whether what the function closes over is still the same.


class Freezer:
    """Freezes the calls of one function. `type_of` is a foreign array's type, and else None."""

    def __init__(self, function: Callable[..., Any], type_of: Callable[[Any], Type | None]) -> None:
        self._compiled = function if isinstance(function, Function) else ws.function(function)
        self._type_of = type_of

    def __call__(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Call:
        leaves, structure = ws.tree.flatten((arguments, keywords))
        foreign = {}
        for place, leaf in enumerate(leaves):
            if (type := self._type_of(leaf)) is not None:
                leaves[place] = _stand_in(type)
                foreign[id(leaves[place])] = leaf
        traced, values = self._compiled._traced(*ws.tree.unflatten(structure, leaves))
        if not traced.reusable:  # It may only have built its layers.
            traced, values = self._compiled._traced(*ws.tree.unflatten(structure, leaves))
        _refuse_effects(traced)
        held = [variable.read() for variable in traced.reads]
        inputs = [*values, *traced.captures, *held]
        open = tuple(id(value) in foreign for value in inputs)
        constants = tuple(ws.asarray(x) for x, on in zip(inputs, open, strict=True) if not on)
        if ws.is_tracing() or any(map(ws.is_transformed, constants)):
            raise InteropError(
                "This op belongs to another framework, so wavesim cannot compile or differentiate "
                "it. Call the function that it wraps."
            )

        def packed(results: Sequence[Any]) -> Any:
            leaves = traced.template.copy()
            for (place, _), result in zip(traced.results, results, strict=False):
                leaves[place] = result
            return ws.tree.unflatten(traced.structure, leaves)

        def is_current() -> bool:
            pairs = zip(traced.reads, held, strict=True)
            return all(v is ORDER or v.read() is then for v, then in pairs)

        pure = Pure(traced.graph, open, constants, contextvars.copy_context())
        return Call(pure, [foreign[id(x)] for x in chosen(inputs, open)], packed, is_current)


def bridged(
    function: Callable[..., Any],
    type_of: Callable[[Any], Type | None],
    run: Callable[[Call], Sequence[Any]],
) -> Callable[..., Any]:
    """`function` for a framework that can `run` a frozen call."""
    freeze = Freezer(function, type_of)

    @functools.wraps(function, updated=())
    def op(*arguments: Any, **keywords: Any) -> Any:
        frozen = freeze(arguments, keywords)
        real([*chosen(frozen.pure.graph.input_types, frozen.pure.open), *frozen.pure.result_types])
        return frozen.packed(run(frozen))

    return op


def _stand_in(type: Type) -> ws.Tensor:
    """A tensor to trace with, which takes no memory."""
    return ws.Tensor(np.broadcast_to(ws.zeros((), type.dtype).numpy(), type.shape))


def _refuse_effects(traced: Any) -> None:
    written = [variable for variable in traced.writes if variable is not ORDER]  # Checks may stay.
    if written or not traced.reusable:
        what = written[0].label if written else f"`{traced.side_effect or 'an iterator'}`"
        raise InteropError(
            f"The function changes {what}, by an assignment or a random draw. Another framework "
            "may run it again or not at all, so pass state and noise in and out as arguments."
        )


def real(types: Sequence[Type]) -> list[bool]:
    """Which of these values have derivatives."""
    if any(type.dtype.kind == "c" for type in types):
        raise InteropError(
            "Frameworks disagree on the gradients of complex numbers. Pass and return the real "
            "and imaginary parts apart."
        )
    return [type.dtype.kind == "f" for type in types]
