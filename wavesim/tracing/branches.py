"""`cond`: a branch chosen when the compiled code runs."""

import types
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from wavesim import tree
from wavesim.arrays.conversion import asarray, with_weakness
from wavesim.control.call import COND
from wavesim.core import dtypes
from wavesim.core.dispatch import bind
from wavesim.core.dtypes import kind_of
from wavesim.core.graph import Graph, Type
from wavesim.core.tensor import Tensor
from wavesim.core.trace import Trace, is_tracing
from wavesim.errors import ShapeError
from wavesim.ops.elementwise import convert
from wavesim.ops.linear import zeros
from wavesim.rewriting import with_loops
from wavesim.tracing.bodies import without_side_effects
from wavesim.tracing.loops import predicate
from wavesim.tracing.reachable import MISSING


class Fork:
    """The two sides of a branch, traced. In each pair, the false side comes first."""

    def __init__(
        self,
        flag: Tensor,
        sides: Sequence[Callable[[], Any]],
        roots: Mapping[str, Any],
        ignored: Iterable[types.CellType] = (),
    ) -> None:
        def traced(side: Callable[[], Any]) -> tuple[Trace, Any]:
            def record() -> tuple[tuple[Trace, Any], Trace]:
                with Trace(limited=True, block=True) as trace:
                    return (trace, side()), trace

            return without_side_effects(record, roots, ignored)

        self._flag = flag
        self.traces, self.results = zip(*reversed([*map(traced, reversed(sides))]), strict=True)

    def joined(self, pairs: Sequence[Sequence[Any]]) -> list[Tensor]:
        """The item of each pair from the side that runs. A missing one is of no matter."""
        sides: list[list[Any]] = []
        for place, trace in enumerate(self.traces):
            with trace:
                sides.append([x if (x := pair[place]) is MISSING else asarray(x) for pair in pairs])
        present = [[x for x in pair if x is not MISSING] for pair in zip(*sides, strict=True)]
        common = [Type(xs[0].shape, dtypes.common(*map(kind_of, xs))) for xs in present]
        written = list(dict.fromkeys(v for trace in self.traces for v in trace.written()))
        outputs = []
        for trace, side in zip(self.traces, sides, strict=True):
            with trace:
                rows = zip(side, common, strict=True)
                made = [zeros(type) if x is MISSING else convert(x, type.dtype) for x, type in rows]
                outputs.append([*map(trace.lift, [*made, *map(trace.current_value, written)])])
        read = list(dict.fromkeys(variable for trace in self.traces for variable in trace.initial))
        captured = list({id(x): x for t in self.traces for x in t.captures.values()}.values())
        graphs = tuple(
            Graph(map(t.lift, [t.input(self._flag.type), *map(t.entry_value, read), *captured]), ys)
            for t, ys in zip(self.traces, outputs, strict=True)
        )
        inputs = [self._flag, *[variable.read() for variable in read], *captured]
        final = bind(COND, inputs, {"graphs": graphs}) if outputs[0] else []
        for variable, tensor in zip(written, final[len(pairs) :], strict=True):
            variable.assign(tensor)
        weak = [all(x.weak for x in xs) for xs in present]
        return [*map(with_weakness, final[: len(pairs)], weak, strict=True)]


def cond(
    pred: Any, true_fun: Callable[..., Any], false_fun: Callable[..., Any], *operands: Any
) -> Any:
    """`true_fun(*operands)` if the scalar `pred` is true, and else `false_fun(*operands)`.

    Only the chosen branch runs. Both must give the same structure and shapes.
    """
    flag = predicate(pred, "The condition of cond")
    operands = tree.map(asarray, operands)

    def side(branch: Callable[..., Any]) -> Callable[[], Any]:
        return lambda: tree.map(asarray, with_loops(branch)(*operands))

    if not is_tracing():
        return side(true_fun if flag else false_fun)()
    fork = Fork(flag, [side(false_fun), side(true_fun)], {"branches": (true_fun, false_fun)})
    leaves, structure = tree.flatten(fork.results[1])
    others = tree.flatten_like(structure, fork.results[0], "The result of the false branch")
    pairs = list(zip(others, leaves, strict=True))
    for path, (no, yes) in zip(tree.paths(structure, "result"), pairs, strict=True):
        if no.shape != yes.shape:
            raise ShapeError(
                f"The {path} has shape {yes.shape} if the condition is true but {no.shape} if it "
                "is false. Give both the same shape."
            )
    return tree.unflatten(structure, fork.joined(pairs))
