"""Joining the Fourier transforms of several axes into one call, with no transposes around it."""

from collections.abc import Sequence

from wavesim.compiler.sparse import inputs_of, value_of
from wavesim.core.dispatch import apply, bind, replay
from wavesim.core.graph import Graph, Params
from wavesim.core.op import Op, constant_of
from wavesim.core.tensor import Tensor
from wavesim.core.trace import trace_graph
from wavesim.ops.elementwise import MULTIPLY
from wavesim.ops.fourier import FOURIER, axes_of
from wavesim.ops.movement import PERMUTE, permute

# The kinds that one call can do in turn. A real transform's own axis is the call's last.
_JOINED = {
    ("fft", "fft"): "fft",
    ("rfft", "fft"): "rfft",
    ("ifft", "ifft"): "ifft",
    ("ifft", "irfft"): "irfft",
}


def with_joined_transforms(graph: Graph) -> Graph:
    if not any(node.op is FOURIER for node in graph.nodes):
        return graph
    return trace_graph(lambda *inputs: replay(graph, inputs, _run), graph.input_types)


def _unpermuted(x: Tensor) -> tuple[Tensor, tuple[int, ...]]:
    """A tensor, and the order of its axes that gives `x`."""
    if (node := value_of(x).made_by(PERMUTE)) is None:
        return x, tuple(range(x.ndim))
    source, order = _unpermuted(inputs_of(x, node)[0])
    return source, tuple(order[axis] for axis in node.params["axes"])


def _unscaled(x: Tensor) -> tuple[Tensor, Tensor | None]:
    """`x` before a normalisation. Another factor may be what keeps the next transform in range."""
    if (node := value_of(x).made_by(MULTIPLY)) is not None:
        source, factor = inputs_of(x, node)
        number = constant_of(value_of(factor))
        if number is not None and not number.imag and 0.5 / source.size <= number.real <= 1:
            return source, factor
    return x, None


def _run(op: Op, inputs: Sequence[Tensor], params: Params) -> Sequence[Tensor]:
    if op is not FOURIER or "axes" in params:
        return bind(op, inputs, params)
    x, order = _unpermuted(inputs[0])
    scaled, factor = _unscaled(x)
    source, inner = _unpermuted(scaled)
    earlier, axis = value_of(source).made_by(FOURIER), inner[order[-1]] - x.ndim
    kind = earlier and _JOINED.get((earlier.params["kind"], params["kind"]))
    if earlier is None or kind is None or axis in axes_of(earlier.params):
        return [permute(apply(op, x, **params, axes=(order[-1] - x.ndim,)), order)]
    axes = axes_of(earlier.params)
    axes, n = (
        ((axis, *axes), earlier.params["n"]) if kind == "rfft" else ((*axes, axis), params["n"])
    )
    result = permute(apply(op, *inputs_of(source, earlier), kind=kind, n=n, axes=axes), inner)
    if factor is not None:
        result = result * (factor.real if kind == "irfft" else factor)
    return [permute(result, order)]
