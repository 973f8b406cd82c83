"""Splitting the fields of short vectors in a loop, such as `[n, m, 3]`, into their components.

A short last axis would leave most lanes idle, and a short first one would leave tiles no rows.
Apart, the components are ordinary fields, and a sum across them is arithmetic that fuses.

The choice rests on the body alone, so a loop and its reverse agree on what a snapshot holds.
"""

import functools
import itertools
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from wavesim.autodiff.flat import chosen
from wavesim.compiler.bundled_ops import Inseparable, Splitter
from wavesim.compiler.bundles import (
    LONGEST_SHORT,
    Axes,
    Bundle,
    cells,
    places,
    short_axes,
    whole,
    without,
)
from wavesim.compiler.simplify import as_products
from wavesim.control.call import CALL, INTERPRET, Nested
from wavesim.control.loop import LOOP, REVERSE
from wavesim.core.dispatch import apply, bind, replay
from wavesim.core.graph import Graph, Node, Params, Shape, Type, with_inner
from wavesim.core.op import Op
from wavesim.core.tensor import Tensor
from wavesim.core.trace import trace_graph
from wavesim.ops.elementwise import Elementwise
from wavesim.ops.library import CUMULATIVE_SUM, MATMUL
from wavesim.ops.reductions import SUM, Reduction

_FEWEST_CELLS = 1 << 10  # With fewer, compiling more code takes longer than it saves.
_SHORTEST_LIST = 64  # Of vectors that are no field, as particles are beside their pairs.
_MOST_OPERATIONS = 600  # In a step, which bounds the time to compile.
Tensors = Sequence[Tensor]


class _Split(NamedTuple):
    body: Graph
    axes: list[Axes]  # Along which each input of the original is split.


@functools.lru_cache(maxsize=256)
def in_components(graph: Graph) -> Graph:
    """`graph` with its loops split where they can be. Its inputs and outputs are unchanged."""
    if not any(isinstance(node.op, Nested) for node in graph.nodes):
        return graph
    return trace_graph(lambda *inputs: replay(graph, inputs, _run), graph.input_types)


def _run(op: Op, inputs: Tensors, params: Params) -> Tensors:
    if not isinstance(op, Nested) or op is INTERPRET:
        return bind(op, inputs, params)
    split = _split(params["body"]) if op in (LOOP, REVERSE) else None
    if split is None:
        return bind(op, inputs, with_inner(params, in_components))
    count, first_carry = len(split.axes), 1 + params["constants"]
    parts = [_apart(x, axes) for x, axes in zip(inputs[:count], split.axes, strict=True)]
    changed = {"body": split.body, "constants": sum(map(len, parts[1:first_carry]))}
    for key in params.keys() & {"followed", "varied"}:
        changed[key] = tuple(on for on, x in zip(params[key], parts, strict=True) for _ in x)
    # A reverse also takes cotangents and a ticket. A loop also gives its trips and a ticket.
    given = list(zip(params["body"].input_types, split.axes, strict=True))
    if op is REVERSE:
        seeds = chosen(split.axes[first_carry:], params["varied"][first_carry:])
        parts += [_apart(x, axes) for x, axes in zip(inputs[count:], [*seeds, ()], strict=True)]
    results = iter(bind(op, [part for x in parts for part in x], params | changed))
    made = given[first_carry:] if op is LOOP else chosen(given, params["varied"])
    return [*[_taken(results, type.shape, axes).at({}) for type, axes in made], *results]


def _apart(x: Tensor, axes: Axes) -> list[Tensor]:
    return [whole(x).at(fixed) for fixed in places(x.shape, axes)]


def _taken(parts: Iterable[Tensor], shape: Shape, axes: Axes) -> Bundle:
    return Bundle(shape, axes, list(itertools.islice(parts, math.prod(shape[a] for a in axes))))


def _opened(op: Op, inputs: Tensors, params: Params) -> Tensors:
    """Calls, and products with small matrices, as the ops that they are made of."""
    if op is CALL:
        return replay(params["graphs"][0], inputs, _opened)
    if op is MATMUL and len(short_axes((*inputs[0].shape[-2:], inputs[1].shape[-1]))) > 1:
        products = as_products(*inputs)
        return [apply(SUM, products, axes=(products.ndim - 2,))]
    return bind(op, inputs, params)


def _gains(node: Node, splitter: Splitter) -> bool:
    """Whether it has short rows or mixes components. A mere batch of fields is fast as it is."""
    before, after = (node.inputs or node.outputs)[0].shape, node.outputs[0].shape
    counts = [math.prod(shape) // cells(shape) for shape in (before, after)]
    mixes = counts[1] < counts[0] and cells(after) == cells(before)
    mixes |= node.op is CUMULATIVE_SUM and node.params["axis"] in short_axes(before)
    return bool(splitter.field_axes(before)) and (1 < before[-1] <= LONGEST_SHORT or mixes)


@functools.lru_cache(maxsize=256)
def _split(original: Graph) -> _Split | None:
    body = trace_graph(lambda *inputs: replay(original, inputs, _opened), original.input_types)
    shapes = [node.outputs[0].shape for node in body.nodes if isinstance(node.op, Elementwise)]
    shapes += [node.inputs[0].shape for node in body.nodes if isinstance(node.op, Reduction)]
    most = max(map(cells, shapes), default=0)
    splitter = Splitter(most // 2)
    sizes = {shape[axis] for shape in shapes for axis in splitter.field_axes(shape)} - {1}
    if most < _FEWEST_CELLS or not sizes or any(isinstance(n.op, Nested) for n in body.nodes):
        return None
    if not any(_gains(node, splitter) for node in body.nodes):
        return None

    def axes_of(shape: Shape) -> Axes:
        is_list = cells(shape) >= _SHORTEST_LIST and shape[-1] in sizes
        return splitter.field_axes(shape) or (len(shape) - 1,) * is_list

    def step(*inputs: Tensor) -> list[Tensor]:
        given = iter(inputs)
        bundles = {v: _taken(given, v.shape, axes_of(v.shape)) for v in body.inputs}
        operations = 0
        for node in body.nodes:
            made = splitter.run(node, [bundles[value] for value in node.inputs])
            bundles.update(zip(node.outputs, made, strict=True))
            operations += len(made[0].parts) * isinstance(node.op, Elementwise)
            if operations > _MOST_OPERATIONS:
                raise Inseparable
        return [
            splitter.at(bundles[value], fixed)
            for value in body.outputs
            for fixed in places(value.shape, axes_of(value.shape))
        ]

    axes = [axes_of(value.shape) for value in body.inputs]
    types = [
        Type(without(value.shape, along), value.dtype)
        for value, along in zip(body.inputs, axes, strict=True)
        for _ in places(value.shape, along)
    ]
    try:
        return _Split(trace_graph(step, types), axes)
    except Inseparable:
        return None
