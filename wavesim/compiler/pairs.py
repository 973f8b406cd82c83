"""Complex values as pairs of real ones, so that kernels need no complex type."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from wavesim.arrays import maths
from wavesim.compiler.transforms import with_joined_transforms
from wavesim.control.call import INTERPRET, Nested
from wavesim.control.loop import REVERSE
from wavesim.core import dtypes
from wavesim.core.dispatch import apply, bind
from wavesim.core.graph import Graph, Node, Type, Value
from wavesim.core.op import constant_of
from wavesim.core.tensor import Tensor
from wavesim.core.trace import trace_graph
from wavesim.ops.elementwise import COMPLEX, CONVERT, Elementwise, convert, scale
from wavesim.ops.linear import Linear, broadcast, scalar, uniform_value, zeros
from wavesim.ops.matmul import MATMUL

Parts = Sequence[Tensor]  # One for a real value, and two for a complex one.
Arrays = Callable[[Sequence[np.ndarray]], Sequence[Any]]


def _count(value: Value | Tensor) -> int:
    return 1 + (value.dtype.kind == "c")


def _doubled[T](marks: Iterable[T], values: Iterable[Value]) -> tuple[T, ...]:
    return tuple(m for m, value in zip(marks, values, strict=False) for _ in range(_count(value)))


def _grouped[T](items: Iterable[T], values: Iterable[Value]) -> list[list[T]]:
    remaining = iter(items)
    return [[next(remaining) for _ in range(_count(value))] for value in values]


def _flat[T](groups: Iterable[Sequence[T]]) -> list[T]:
    return [item for group in groups for item in group]


def _is_compiled(node: Node) -> bool:
    return isinstance(node.op, Nested) and node.op is not INTERPRET


def _is_real(graph: Graph) -> bool:
    values = [*graph.inputs, *[value for node in graph.nodes for value in node.outputs]]
    inner = [g for node in graph.nodes if _is_compiled(node) for g in node.graphs]
    return all(value.dtype.kind != "c" for value in values) and all(map(_is_real, inner))


@functools.lru_cache(maxsize=256)
def in_pairs(graph: Graph) -> Graph:
    """`graph` with each complex value replaced by its real part and then its imaginary part."""
    if _is_real(graph):
        return graph
    graph = with_joined_transforms(graph)

    def paired(*inputs: Tensor) -> list[Tensor]:
        parts: dict[Value, Parts] = dict(
            zip(graph.inputs, _grouped(inputs, graph.inputs), strict=True)
        )
        for node in graph.nodes:
            made = _paired_node(node, [parts[value] for value in node.inputs])
            parts.update(zip(node.outputs, _grouped(made, node.outputs), strict=True))
        return _flat(parts[value] for value in graph.outputs)

    types = [Type(value.shape, dtypes.real_part(value.dtype)) for value in graph.inputs]
    return trace_graph(paired, _doubled(types, graph.inputs))


def with_pairs(graph: Graph, compile: Callable[[Graph], Arrays]) -> Arrays:
    """A function for `graph`, from a compiler of real graphs."""
    run = compile(in_pairs(graph))
    if all(value.dtype.kind != "c" for value in (*graph.inputs, *graph.outputs)):
        return run

    def run_complex(inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        made = run(_flat((x.real, x.imag) if x.dtype.kind == "c" else (x,) for x in inputs))
        return [
            COMPLEX.function(*parts) if len(parts) == 2 else parts[0]
            for parts in _grouped(made, graph.outputs)
        ]

    return run_complex


def _paired_node(node: Node, inputs: list[Parts]) -> Parts:
    op, params, result = node.op, node.params, node.outputs[0]
    if _is_compiled(node):
        return _paired_nested(node, inputs)
    if all(value.dtype.kind != "c" for value in (*node.inputs, *node.outputs)):
        return bind(op, _flat(inputs), params)
    real = dtypes.real_part(result.dtype)
    if (number := constant_of(result)) is not None:
        return scalar(number.real, real), scalar(number.imag, real)
    if op is CONVERT and result.dtype.kind != "b":
        parts = [*inputs[0], zeros(inputs[0][0].type)]
        return [convert(part, real) for part in parts[: _count(result)]]
    if op is MATMUL:
        (a, b), (c, d) = inputs
        return a @ c - b @ d, a @ d + b @ c
    if op.name in _FORMULAS:
        return [broadcast(part, result.shape) for part in _FORMULAS[op.name](*inputs)]
    moves = isinstance(op, Elementwise) and op.name in _ON_EACH_PART
    if moves or (isinstance(op, Linear) and op.has_real_weights):
        return [apply(op, *[x[side] for x in inputs], **params) for side in (0, -1)]
    return _interpreted(node, inputs)


def _interpreted(node: Node, inputs: list[Parts]) -> Parts:
    def alone(*given: Tensor) -> list[Tensor]:
        groups = _grouped(given, node.inputs)
        joined = [apply(COMPLEX, *parts) if len(parts) == 2 else parts[0] for parts in groups]
        made = bind(node.op, joined, node.params)
        return _flat((maths.real(y), maths.imag(y))[: _count(y)] for y in made)

    flat = _flat(inputs)
    return bind(INTERPRET, flat, {"graphs": (trace_graph(alone, [x.type for x in flat]),)})


def _conjugates(groups: Iterable[Parts]) -> list[Tensor]:
    return _flat((parts[0], -parts[1]) if len(parts) == 2 else parts for parts in groups)


def _paired_nested(node: Node, inputs: list[Parts]) -> Parts:
    params = dict(node.params)
    for key, value in node.params.items():
        if key in ("body", "graph"):
            params[key] = in_pairs(value)
        elif key == "graphs":
            params[key] = tuple(map(in_pairs, value))
        elif key == "constants":
            params[key] = len(_flat(inputs[1 : 1 + value]))
        elif key in ("followed", "varied", "mapped", "summed"):
            params[key] = _doubled(value, node.outputs if key == "summed" else node.inputs)
    if node.op is not REVERSE:
        return bind(node.op, _flat(inputs), params)
    # A complex cotangent is the conjugate of its two parts' cotangents.
    seeds = len(node.params["varied"])
    made = bind(REVERSE, [*_flat(inputs[:seeds]), *_conjugates(inputs[seeds:])], params)
    return _conjugates(_grouped(made, node.outputs))


def _times(x: Tensor, y: Tensor) -> Tensor | None:
    """None if a factor is the zero part of a real or imaginary number."""
    zero = any(v._value is not None and uniform_value(v._value) == 0 for v in (x, y))
    return None if zero else x * y


def _product(z: Parts, w: Parts) -> Parts:
    (a, b), (c, d) = z, w
    return [
        sum(terms[1:], terms[0]) if terms else scalar(0, a.dtype)
        for pair in ((_times(a, c), _times(b, -d)), (_times(a, d), _times(b, c)))
        for terms in [[term for term in pair if term is not None]]
    ]


def _quotient(z: Parts, w: Parts) -> Parts:
    if w[1]._value is not None and uniform_value(w[1]._value) == 0:
        return z[0] / w[0], z[1] / w[0]
    # Squares of the parts as they stand could overflow.
    size = maths.stop_gradient(maths.maximum(abs(w[0]), abs(w[1])))
    c, d = (maths.where(size == 0, unit, part / size) for part, unit in zip(w, (1, 0), strict=True))
    return [part / ((c * c + d * d) * size) for part in _product(z, (c, -d))]


def _scaled(g: Parts, slope: Parts) -> Parts:
    (a, b), (c, d) = g, slope
    return scale(a, c) - scale(b, d), scale(a, d) + scale(b, c)


_ON_EACH_PART = {"stop_gradient", "where", "add", "subtract", "negative", "positive"}
_FORMULAS: dict[str, Callable[..., Parts]] = {
    "complex": lambda a, b: (*a, *b),
    "imag": lambda z: z[1:],
    "conj": lambda z: (z[0], -z[1]),
    "multiply": _product,
    "square": lambda z: _product(z, z),
    "divide": _quotient,
    "scale": _scaled,
    "magnitude": lambda z: [maths.hypot(*z)],
    "exp": lambda z: [maths.exp(z[0]) * turn(z[1]) for turn in (maths.cos, maths.sin)],
    "equal": lambda z, w: [(z[0] == w[0]) & (z[1] == w[1])],
    "not_equal": lambda z, w: [(z[0] != w[0]) | (z[1] != w[1])],
    "isnan": lambda z: [maths.isnan(z[0]) | maths.isnan(z[1])],
    "isfinite": lambda z: [maths.isfinite(z[0]) & maths.isfinite(z[1])],
}
