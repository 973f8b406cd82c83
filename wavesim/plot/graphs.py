"""A graph of operations, as boxes and arrows."""

import itertools
from collections import defaultdict
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch
from matplotlib.path import Path

from wavesim.plot.errors import PlotError
from wavesim.plot.inputs import literal
from wavesim.plot.panels import given_axes

_MOST_OPERATIONS = 200
_CELL = np.array([1.5, 0.7])  # inches for each box and the gap around it
_BOX = np.array([0.88, 0.6])  # in cells
_ROUNDED = "round,pad=0,rounding_size=0.06"
_COLORS = {"source": "#d6e8f5", "inner": "#f2f2f2", "result": "#fbe3c4"}


def graph(graph: Any, ax: Axes | None = None) -> Axes:
    """Draw a `ws.Graph` from its inputs at the top to its results at the bottom.

    Args:
        graph: A graph of up to 200 operations, such as `compiled.graph(*arguments)`.
        ax: The Matplotlib axes to draw on and return. By default, those of a new figure.
    """
    if not hasattr(graph, "operations"):
        raise PlotError(
            f"Pass a ws.Graph, such as compiled.graph(*arguments), not a {type(graph).__name__}."
        )
    operations = list(graph.operations)
    if not 0 < len(operations) <= _MOST_OPERATIONS:
        raise PlotError(
            f"A picture holds 1 to {_MOST_OPERATIONS} operations, and this graph has "
            f"{len(operations)}. Draw a part of it, or browse it with ws.summary.graph."
        )
    sources = {node.name: [source.name for source in node.inputs] for node in operations}
    places, routes = _layout(sources)
    corners = np.array([*places.values()])
    low, high = corners.min(0) - 0.5, corners.max(0) + 0.5
    needed = (high - low) * _CELL
    (ax,) = given_axes(ax, 1, 1, tuple(needed + 0.2))
    ax.set(xlim=(low[0], high[0]), ylim=(high[1], low[1]))
    ax.set_axis_off()
    scale = min(1.2, *(np.array(ax.bbox.size) / ax.figure.dpi / needed))
    for route in routes:
        _draw_arrow(ax, [places[stop] for stop in route], scale)
    used = {route[0] for route in routes}
    for node in operations:
        role = "source" if not node.inputs else "inner" if node.name in used else "result"
        _draw_box(ax, places[node.name], _label(node), _COLORS[role], scale)
    return ax


def _label(node: Any) -> str:
    sizes = "..." if node.shape is None else ", ".join(map(str, node.shape))
    lines = (node.name, f"{node.dtype}[{sizes}]")
    return "\n".join(literal(line if len(line) <= 20 else line[:19] + "…") for line in lines)


def _layout(sources: dict[str, list[str]]) -> tuple[dict[Any, np.ndarray], list[list[Any]]]:
    """Where each operation goes, and each arrow's stops: one in each row, so it passes no box."""
    row: dict[Any, int] = {}
    for name, inputs in sources.items():
        row[name] = 1 + max((row[source] for source in inputs), default=-1)
    for name in reversed(sources):  # Just above its first use, which keeps arrows short.
        uses = [row[user] for user, inputs in sources.items() if name in inputs]
        row[name] = min(uses, default=row[name] + 1) - 1
    routes, above = [], defaultdict(list)
    for name, inputs in sources.items():
        for source in dict.fromkeys(inputs):
            passes = {(source, level): level for level in range(row[source] + 1, row[name])}
            row |= passes
            routes.append([source, *passes, name])
            for upper, lower in itertools.pairwise(routes[-1]):
                above[lower].append(upper)
    places: dict[Any, np.ndarray] = {}
    for level in range(max(row.values()) + 1):
        stops = [stop for stop in row if row[stop] == level]
        stops.sort(key=lambda stop: np.mean([places[upper][0] for upper in above[stop]] or np.inf))
        widths = np.array([1.0 if stop in sources else 0.25 for stop in stops])
        centres = widths.cumsum() - widths / 2 - widths.sum() / 2
        places |= {stop: np.array([x, level]) for stop, x in zip(stops, centres, strict=True)}
    return places, routes


def _draw_box(ax: Axes, centre: np.ndarray, label: str, color: str, scale: float) -> None:
    box = FancyBboxPatch(tuple(centre - _BOX / 2), _BOX[0], _BOX[1], _ROUNDED)
    box.set(facecolor=color, edgecolor="0.5", linewidth=0.7 * scale)
    ax.add_patch(box)
    ax.text(centre[0], centre[1], label, ha="center", va="center", size=9 * scale, usetex=False)


def _draw_arrow(ax: Axes, stops: list[np.ndarray], scale: float) -> None:
    half = np.array([0, _BOX[1] / 2])
    points = [point for stop in stops for point in (stop - half, stop + half)][1:-1]
    arrow = FancyArrowPatch(path=Path(points), arrowstyle="-|>", mutation_scale=8 * scale)
    arrow.set(color="0.35", linewidth=0.8 * scale)
    ax.add_patch(arrow)
