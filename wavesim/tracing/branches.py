"""`cond`: a branch chosen when the compiled code runs."""

from collections.abc import Callable
from typing import Any

from wavesim import tree
from wavesim.arrays.conversion import asarray, with_weakness
from wavesim.control.call import COND
from wavesim.core import dtypes
from wavesim.core.dispatch import bind
from wavesim.core.dtypes import kind_of
from wavesim.core.graph import Graph
from wavesim.core.tensor import Tensor
from wavesim.core.trace import Trace, is_tracing
from wavesim.errors import ShapeError
from wavesim.ops.elementwise import convert
from wavesim.rewriting import with_loops
from wavesim.tracing.bodies import without_side_effects
from wavesim.tracing.loops import predicate


def cond(
    pred: Any, true_fun: Callable[..., Any], false_fun: Callable[..., Any], *operands: Any
) -> Any:
    """`true_fun(*operands)` if the scalar `pred` is true, and else `false_fun(*operands)`.

    Only the chosen branch runs. Both must give the same structure and shapes.
    """
    flag = predicate(pred, "The condition of cond")
    operands = tree.map(asarray, operands)
    if not is_tracing():
        return tree.map(asarray, (true_fun if flag else false_fun)(*operands))

    def traced(branch: Callable[..., Any]) -> tuple[Trace, Any]:
        def record() -> tuple[tuple[Trace, Any], Trace]:
            with Trace() as trace:
                return (trace, tree.map(asarray, with_loops(branch)(*operands))), trace

        return without_side_effects(record, {"branch": branch})

    (otherwise, other_result), (taken, result) = traced(false_fun), traced(true_fun)
    leaves, structure = tree.flatten(result)
    others = tree.flatten_like(structure, other_result, "The result of the false branch")
    pairs = list(zip(others, leaves, strict=True))
    for path, (no, yes) in zip(tree.paths(structure, "result"), pairs, strict=True):
        if no.shape != yes.shape:
            raise ShapeError(
                f"The {path} of cond has shape {yes.shape} in the true branch but {no.shape} in "
                "the false one. Give both the same shape."
            )
    common = [dtypes.common(kind_of(no), kind_of(yes)) for no, yes in pairs]
    traces = (otherwise, taken)
    written = list(dict.fromkeys(variable for trace in traces for variable in trace.written()))
    outputs: list[list[Tensor]] = []
    for trace, results in zip(traces, (others, leaves), strict=True):
        with trace:
            outputs.append([*map(convert, results, common), *map(trace.current_value, written)])
            for tensor in outputs[-1]:
                trace.lift(tensor)
    read = list(dict.fromkeys(variable for trace in traces for variable in trace.initial))
    captured = list({id(x): x for trace in traces for x in trace.captures.values()}.values())
    graphs = tuple(
        Graph(
            map(trace.lift, [trace.input(flag.type), *map(trace.entry_value, read), *captured]),
            map(trace.lift, results),
        )
        for trace, results in zip(traces, outputs, strict=True)
    )
    inputs = [flag, *[variable.read() for variable in read], *captured]
    final = bind(COND, inputs, {"graphs": graphs})
    for variable, tensor in zip(written, final[len(pairs) :], strict=True):
        variable.assign(tensor)
    weak = [no.weak and yes.weak for no, yes in pairs]
    return tree.unflatten(structure, map(with_weakness, final, weak))
