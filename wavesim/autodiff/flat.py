"""Both modes for functions of flat lists of tensors, and through those for graphs."""

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence

from wavesim.arrays.conversion import _alias
from wavesim.autodiff.forward import Tangents
from wavesim.autodiff.reverse import Recorder
from wavesim.core.dispatch import replay
from wavesim.core.graph import Graph
from wavesim.core.op import Derivatives
from wavesim.core.tensor import Tensor
from wavesim.core.trace import trace_graph
from wavesim.ops.linear import filled

Mask = tuple[bool, ...]
Flat = Callable[[list[Tensor]], Sequence[Tensor]]


def chosen[T](items: Iterable[T], mask: Iterable[object]) -> list[T]:
    return list(itertools.compress(items, mask))


def spread[T](items: Iterable[T], mask: Iterable[object]) -> list[T | None]:
    """The inverse of `chosen`, with None in the gaps."""
    remaining = iter(items)
    return [next(remaining) if on else None for on in mask]


def present(derivatives: Derivatives) -> tuple[list[Tensor], Mask]:
    return [d for d in derivatives if d is not None], tuple(d is not None for d in derivatives)


def push_forward(
    function: Flat, primals: Sequence[Tensor], tangents: Derivatives
) -> tuple[Sequence[Tensor], list[Tensor | None]]:
    forward = Tangents()
    inputs = list(primals)
    for place, tangent in enumerate(tangents):
        if tangent is not None:
            inputs[place] = _alias(inputs[place], inputs[place].weak)
            forward.attach(inputs[place], tangent)
    forward.start()
    try:
        outputs = function(inputs)
    finally:
        forward.stop()
    return outputs, [forward.of(output) for output in outputs]


def pull_back(
    function: Flat, primals: Sequence[Tensor], wanted: Sequence[bool]
) -> tuple[Sequence[Tensor], Callable[[Derivatives], list[Tensor | None]]]:
    """The outputs, and a function from their cotangents to those of the wanted primals."""
    recorder = Recorder()
    # Aliases tell a primal from the same tensor reached through a closure.
    inputs = [_alias(x, x.weak) if want else x for x, want in zip(primals, wanted, strict=True)]
    sources = chosen(inputs, wanted)
    for source in sources:
        recorder.watch(source, private=True)
    recorder.start()
    try:
        outputs = function(inputs)
    finally:
        recorder.stop()
    return outputs, lambda cotangents: recorder.backward(outputs, cotangents, sources)


@functools.lru_cache(maxsize=256)
def jvp_graph(graph: Graph, moving: Mask, wanted: Mask) -> Graph:
    """From the inputs and the tangents of the moving ones, to the outputs and wanted tangents."""
    count = len(graph.inputs)

    def derived(*inputs: Tensor) -> list[Tensor]:
        outputs, tangents = push_forward(
            functools.partial(replay, graph), inputs[:count], spread(inputs[count:], moving)
        )
        return [*outputs, *filled(chosen(tangents, wanted), chosen(outputs, wanted))]

    return trace_graph(derived, graph.input_types + chosen(graph.input_types, moving))


@functools.lru_cache(maxsize=256)
def vjp_graph(graph: Graph, given: Mask, wanted: Mask) -> Graph:
    """From the inputs and the given cotangents of the outputs, to the wanted inputs' cotangents."""
    count = len(graph.inputs)

    def derived(*inputs: Tensor) -> list[Tensor]:
        _, backward = pull_back(functools.partial(replay, graph), inputs[:count], wanted)
        return filled(backward(spread(inputs[count:], given)), chosen(inputs, wanted))

    return trace_graph(derived, graph.input_types + chosen(graph.output_types, given))


def influencing(influences: Iterable[int], given: Iterable[object], wanted: Sequence[bool]) -> Mask:
    """Those of the wanted inputs that influence any of the given outputs."""
    bits = functools.reduce(int.__or__, chosen(influences, given), 0)
    return tuple(want and bool(bits >> place & 1) for place, want in enumerate(wanted))
