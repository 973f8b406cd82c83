"""A plan in words."""

import math
from collections.abc import Iterator

from wavesim import settings
from wavesim.compiler.components import in_components
from wavesim.compiler.kernel import Kernel
from wavesim.compiler.lowering import plan
from wavesim.compiler.pairs import in_pairs
from wavesim.compiler.points import ROW_ORDER
from wavesim.compiler.schedule import choose
from wavesim.compiler.simplify import optimised
from wavesim.compiler.sweep import SWEEP, giving_residuals, shares, storage
from wavesim.compiler.tiling import tiling
from wavesim.control.call import COND
from wavesim.control.loop import LOOP
from wavesim.core.graph import Graph, Node
from wavesim.core.op import constant_of
from wavesim.ops.library import ENSURE
from wavesim.ops.movement import RESHAPE
from wavesim.settings import format_bytes


def explain(graph: Graph, name: str) -> str:
    inputs, outputs = (", ".join(map(repr, t)) for t in (graph.input_types, graph.output_types))
    lines = _steps(optimised(in_components(in_pairs(graph))), 1.0)
    return "\n".join([f"{name}({inputs}) -> {outputs or 'nothing'}", *_indented(lines)])


def _indented(lines: Iterator[str]) -> Iterator[str]:
    return (f"  {line}" for line in lines)


def _steps(graph: Graph, share: float) -> Iterator[str]:
    steps = plan(graph).steps
    last_read = {
        value: place
        for place, step in enumerate(steps)
        for value in ([*step.sources, step.base] if isinstance(step, Kernel) else step.inputs)
    }
    for place, step in enumerate(steps):
        if isinstance(step, Kernel):
            if step.base is not None and (
                last_read[step.base] > place or step.base in graph.outputs
            ):
                yield f"copy of {step.base.type}, which is still needed as it was"
            yield from _kernel(step)
        elif step.op is LOOP:
            body = step.params["body"]
            trips = "until done" if step.params["conditional"] else _trips(step)
            carry = format_bytes(sum(type.nbytes for type in body.output_types))
            yield f"loop, {trips}, carrying {carry}:"
            yield from _indented(_body(body, step.params["constants"], share))
        elif step.op is SWEEP:
            yield from _sweep(step, share)
        elif step.op is COND:
            for title, branch in zip(("if", "else"), reversed(step.params["graphs"]), strict=True):
                yield f"{title}:"
                yield from _indented(_steps(branch, share))
        elif step.op is ENSURE:
            yield f"check: {step.params['message']}"
        elif step.op is RESHAPE:
            yield f"reshape to {step.outputs[0].type}, which stops fusion"
        elif step.op is ROW_ORDER:
            yield f"sort {step.inputs[0].type.size} point(s) by row"
        elif step.outputs[0].type.size:
            yield f"library call: {_name(step)} -> {step.outputs[0].type}, which stops fusion"


def _name(node: Node) -> str:
    inner = [part.op.name for graph in node.graphs for part in graph.nodes]
    return ", ".join(n for n in inner if n not in ("complex", "convert", "imag")) or node.op.name


def _body(graph: Graph, constants: int, share: float) -> Iterator[str]:
    graph = giving_residuals(graph)
    tiles = tiling(plan(graph), constants)
    if isinstance(tiles, str):
        yield f"plain sweeps: {tiles}"
    else:
        yield f"time tiles: a step reaches {tiles.reach} row(s){', on a ring' * tiles.ring}"
    yield from _steps(graph, share)


def _trips(node: Node) -> str:
    count = constant_of(node.inputs[0])
    return "trips counted at run time" if count is None else f"{count} trips"


def _sweep(node: Node, share: float) -> Iterator[str]:
    yield f"reverse loop, {_trips(node)}:"
    own, inner = shares(node.params, share)
    constants = node.params["constants"]
    if not any(node.params["kept"]):
        yield "  memory: the adjoint reads no forward value, so nothing is kept or run again"
    else:
        sizes, count = storage(node.params, lambda type: type.nbytes), constant_of(node.inputs[0])
        yield (
            f"  memory: each step keeps {format_bytes(sizes.step)}, "
            f"a snapshot takes {format_bytes(sizes.snapshot)}"
        )
        if count is not None:
            schedule = choose(max(int(count), 0), sizes, settings.current.get().memory, own)
            yield (
                f"  schedule: segments of {schedule.segment} steps and {schedule.snapshots} "
                f"snapshots in {format_bytes(schedule.bytes(sizes))}, "
                f"{schedule.sweeps:.1f} forward sweeps"
            )
        yield "  forward step:"
        yield from _indented(_indented(_body(node.params["advance"], constants, inner)))
    yield "  adjoint step:"
    yield from _indented(_indented(_body(node.params["back"], constants, inner)))


def _kernel(kernel: Kernel) -> Iterator[str]:
    cells = math.prod(kernel.space)
    if kernel.order is not None and kernel.base is None:
        yield f"read {cells} point(s)"
        return
    if cells == 1 and kernel.base is None:
        yield f"scalar work, {len(kernel.results)} result(s)"
        return
    size = " x ".join(map(str, kernel.space)) or "1"
    if kernel.base is not None:
        yield f"update in place of {size} items of {kernel.base.type}"
        return
    read, written = (
        [array for array in arrays if 4 * array.type.size >= cells]
        for arrays in (kernel.sources, kernel.results)
    )
    traffic = sum(array.dtype.itemsize for array in (*read, *written))
    reductions = sum(store.combine is not None for store in kernel.guarded.stores)
    yield (
        f"nest over {size}: reads {len(read)} and writes {len(written)} array(s), "
        f"{traffic} bytes and {kernel.cost} operations per cell"
        + (f", {reductions} reduction(s)" if reductions else "")
        + ("" if kernel.is_parallel else ", on one thread")
    )
    if kernel.reason:
        yield f"  fusion stops here: {kernel.reason}"
