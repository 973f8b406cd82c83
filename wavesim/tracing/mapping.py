"""`vmap` and `map`: one function over a batch, all at once or item by item."""

import builtins
import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

from wavesim import settings, tree, world
from wavesim.arrays.conversion import asarray
from wavesim.arrays.shaping import moveaxis, stack
from wavesim.compiler.prune import ready_to_run
from wavesim.control.batching import run_batched
from wavesim.control.each import EACH
from wavesim.core.deferring import deferrable
from wavesim.core.dispatch import bind
from wavesim.core.graph import Type
from wavesim.core.tensor import Tensor
from wavesim.core.trace import Trace
from wavesim.errors import DTypeError, ShapeError, TracingError
from wavesim.rewriting import with_loops
from wavesim.tracing.bodies import without_side_effects
from wavesim.tracing.effects import ORDER
from wavesim.tracing.loops import runs_in_python

Item = Callable[[Sequence[Tensor]], Any]


def _over_rows(item: Item, rows: Sequence[Tensor], *, at_once: bool) -> Any:
    """The results of `item` for each row of `rows`, stacked."""
    sizes = {row.shape[0] if row.shape else 0 for row in rows}
    if len(sizes) != 1 or 0 in sizes:
        raise ShapeError(
            "A batch needs one size above zero on the axes that are mapped, but its arrays have "
            f"the shapes {[row.shape for row in rows]} with that axis first. Give the rows as "
            "an array or a list, since a tuple or a dict holds several batches."
        )
    (size,) = sizes
    if runs_in_python():
        results = [item([row[place] for row in rows]) for place in range(size)]
        return tree.map(lambda *parts: stack(parts), *results)

    def record() -> tuple[Any, Trace]:
        # An item of a map runs on one rank.
        with settings.options(mpi=None if at_once else False), Trace(limited=True) as trace:
            inputs = [trace.input(Type(row.shape[1:], row.dtype)) for row in rows]
            leaves, structure = tree.flatten(item(inputs))
            leaves += [trace.assigned[ORDER]] if ORDER in trace.assigned else []
            graph = trace.graph(inputs, builtins.map(asarray, leaves), trace.initial.values())
        return (trace, graph, structure), trace

    trace, graph, structure = without_side_effects(record, {"function": item})
    if written := [variable for variable in trace.written() if variable is not ORDER]:
        raise TracingError(
            f"A mapped function assigns to {written[0].label}, or draws random numbers, "
            "but its items run in no order. Return the values, or draw them first and map them."
        )
    inputs = [*rows, *trace.captures.values(), *[variable.read() for variable in trace.initial]]
    mapped = tuple(place < len(rows) for place in range(len(inputs)))
    if at_once:
        results = run_batched(ready_to_run(graph), inputs, mapped, size)
    else:
        if settings.current.get().mpi:
            world.joined()
        each = {"graph": graph, "count": size, "mapped": mapped}
        results = [*bind(EACH, inputs, each | {"summed": (False,) * len(graph.outputs)})]
    if ORDER in trace.assigned:
        ORDER.assign(results[-1].max())
    return tree.unflatten(structure, results)


def _axes_of_leaves(axes: Any, values: Any, name: str) -> list[int | None]:
    """An axis for each leaf of `values`, from a tree that may stop short of them."""
    if axes is None or isinstance(axes, int):
        return [axes] * len(tree.leaves(values))
    if isinstance(axes, dict) and isinstance(values, dict) and axes.keys() == values.keys():
        return [a for key, value in values.items() for a in _axes_of_leaves(axes[key], value, name)]
    if (
        isinstance(axes, tuple | list)
        and isinstance(values, tuple | list)
        and len(axes) == len(values)
    ):
        return [a for pair in zip(axes, values, strict=True) for a in _axes_of_leaves(*pair, name)]
    raise ShapeError(f"{name} has {axes!r} where the values are {tree.flatten(values)[1]}.")


def vmap(function: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0) -> Callable[..., Any]:
    """A function that runs `function` on a whole batch at once, as array operations.

    `in_axes` gives the batch's axis in the arguments: one for all, or one for each, with None for
    an argument that the items share. Keyword arguments are mapped along their first axis.
    `out_axes` says where the batch goes in the results.
    """

    @functools.wraps(function, updated=())
    def batched(*arguments: Any, **keywords: Any) -> Any:
        leaves, structure = tree.flatten((arguments, keywords))
        axes = _axes_of_leaves((in_axes, 0), (arguments, keywords), "in_axes")
        pairs = list(zip(leaves, axes, strict=True))

        def item(row: Sequence[Tensor]) -> Any:
            given = iter(row)
            filled = [leaf if axis is None else next(given) for leaf, axis in pairs]
            positional, named = tree.unflatten(structure, filled)
            return with_loops(function)(*positional, **named)

        rows = [moveaxis(leaf, axis, 0) for leaf, axis in pairs if axis is not None]
        result = _over_rows(item, rows, at_once=True)
        stacked, shape = tree.flatten(result)
        places = _axes_of_leaves(out_axes, result, "out_axes")
        if None in places:
            raise ShapeError("out_axes must give the batch an axis in every result, not None.")
        return tree.unflatten(
            shape, [moveaxis(y, 0, a) for y, a in zip(stacked, places, strict=True)]
        )

    return deferrable(batched)


def _stacked(items: list[Any]) -> Any:
    """A list of rows as one array, or a list of records as one record of arrays."""
    try:
        if items and isinstance(items[0], dict):
            return {key: _stacked([item[key] for item in items]) for key in items[0]}
        if items and isinstance(items[0], tuple) and any(builtins.map(_has_axes, items[0])):
            with contextlib.suppress(ValueError):
                return asarray(items)
            return tuple(asarray(list(column)) for column in zip(*items, strict=True))
        return asarray(items)
    except DTypeError as error:
        raise DTypeError(
            f"ws.map takes numbers for each item, not a {type(items[0]).__name__}. Map over the "
            "numbers in which the items differ, and build the rest inside the function."
        ) from error


def _has_axes(value: Any) -> bool:
    return isinstance(value, list | tuple) or bool(getattr(value, "shape", ()))


def map(function: Callable[[Any], Any], xs: Any) -> Any:
    """`function` of each row of `xs`, stacked. `xs` is an array, a list or a tree of arrays.

    Unlike `vmap` it runs item by item, one on each thread, so its memory and its gradient's do not
    grow with the batch. Inside a compiled function, or if they print or call back, the items take
    turns, each on every thread. Under MPI the items are first shared out among the ranks.
    """
    leaves, structure = tree.flatten(_stacked(xs) if isinstance(xs, list) else xs)

    def item(row: Sequence[Tensor]) -> Any:
        return with_loops(function)(tree.unflatten(structure, row))

    return _over_rows(item, [asarray(leaf) for leaf in leaves], at_once=False)
