"""A picture of a fit: the data with the model, the residuals and the loss."""

import contextlib
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

import wavesim as ws
from wavesim.errors import ShapeError
from wavesim.fitting.observations import check_shapes
from wavesim.fitting.parameters import numbers
from wavesim.fitting.report import printable
from wavesim.fitting.result import FitResult

_SIZE = (11.0, 6.0)
_MOST_SERIES, _MOST_POINTS = 10, 5000
_SHOWN = 8  # Robust thresholds; an outlier beyond would flatten all the rest.
_TEXT: dict[str, Any] = {"parse_math": False}


def _is_far(result: FitResult, residuals: Any) -> np.ndarray:
    return np.abs(residuals) > (_SHOWN * result._robust[1] if result._robust else np.inf)


def _positions(result: FitResult, x: Any) -> list[Any]:
    """`x` for each array. One that it leaves out, or that a shared `x` does not suit, has None."""
    data, axis = result._data, result.time_axis or 0
    if isinstance(x, dict) and set(x) <= set(data.structure.keys):
        return data.for_each(dict.fromkeys(data.structure.keys) | x, "x")
    each = data.for_each(x, "x")
    if any(given is not x for given in each):
        return each
    lengths = [part.series(np.empty(part.shape), axis).shape[:1] for part in data.shown]
    return [x if np.shape(x) == n else None for n in lengths] if np.shape(x) in lengths else each


def _series(result: FitResult, x: Any, observed: Any, level: float) -> list[dict[str, Any]]:
    """The arrays to draw for each series, in order of position."""
    data, axis, found = result._data, result.time_axis or 0, []
    edges = map(ws.tree.leaves, (result.residuals, result.fitted, *result.band(level)))
    given = _positions(result, x), data.for_each(observed, "observed")
    for part, positions, measured, residuals, *curves in zip(
        data.shown, *given, *edges, strict=True
    ):
        arrays = {"residuals": residuals}
        if part.observed is not None:
            arrays["data"] = part.real(part.observed).numpy()
        elif measured is not None:
            measured = np.asarray(part.real(numbers(measured, "observed", "biufc")))
            check_shapes(part.shape, measured.shape)
            arrays["data"], curves = measured, [curve + measured for curve in curves]
        arrays = {k: np.where(_is_far(result, residuals), np.nan, a) for k, a in arrays.items()}
        arrays |= dict(zip(("fit", "lower", "upper"), curves, strict=True))
        arrays = {
            key: part.series(np.broadcast_to(array, part.shape), axis)
            for key, array in arrays.items()
        }
        steps, count = arrays["lower"].shape
        positions = np.arange(steps) if positions is None else np.asarray(positions)
        if positions.shape != (steps,):
            raise ShapeError(f"x{part.name} has the shape {positions.shape}, not ({steps},).")
        rows = np.argsort(positions, kind="stable")[:: max(1, -(-steps // _MOST_POINTS))]
        for column in range(count):
            name = part.name.strip("[]'.") + f" {column}" * (count > 1)
            own = {key: array[rows, column] for key, array in arrays.items()}
            found.append(own | {"x": positions[rows], "name": printable(name.strip())})
    return found


def draw(
    result: FitResult,
    path: Any,
    x: Any,
    observed: Any,
    xlabel: str | None,
    ylabel: str,
    level: float,
) -> Figure:
    every = _series(result, x, observed, level)
    shown = every[:: -(-len(every) // _MOST_SERIES)]
    blank = contextlib.nullcontext(Figure(figsize=_SIZE, layout="compressed"))
    with blank if path is None else ws.plot.figure(path, size=_SIZE) as figure:
        layout: dict[str, Any] = {"width_ratios": [2.4, 1], "height_ratios": [2, 1]}
        axes = figure.subplot_mosaic([["fit", "loss"], ["residuals", "spread"]], **layout)
        axes["residuals"].sharex(axes["fit"])
        axes["spread"].sharey(axes["residuals"])
        _draw_series(axes["fit"], axes["residuals"], shown)
        some = f", {len(shown)} of {len(every)} series" * (len(shown) < len(every))
        residuals = result._residuals[result._data.measured()]
        far = _is_far(result, residuals)
        some += f", without {far.sum()} far outlier(s)" * bool(far.any())
        what = "Data and fit" if "data" in shown[0] else "Model minus data"
        axes["fit"].set_title(f"{what}, with its {100 * level:g}% band{some}")
        axes["fit"].set_ylabel(ylabel, **_TEXT)
        default = "index" if x is None else "x"
        axes["residuals"].set_xlabel(default if xlabel is None else xlabel, **_TEXT)
        weighted = any(part.weights is not None for part in result._data.parts)
        axes["residuals"].set_ylabel("weighted residual" if weighted else "residual")
        axes["spread"].hist(residuals[~far], bins=30, orientation="horizontal", color="0.6")
        axes["spread"].set_xlabel("count")
        axes["loss"].plot(result.history, ".-", color="black")
        axes["loss"].set(
            title="Loss" if result.converged else "Loss: not converged", xlabel="iteration"
        )
        axes["loss"].set_yscale("log" if (result.history > 0).any() else "linear")
        axes["loss"].xaxis.set_major_locator(MaxNLocator(nbins=5, integer=True, min_n_ticks=1))
    return figure


def _draw_series(top: Any, bottom: Any, shown: list[dict[str, Any]]) -> None:
    lines = []
    for place, series in enumerate(shown):
        x, color = series["x"], f"C{place}"
        dots = {"color": color, "markersize": 5 if len(x) * len(shown) < 300 else 2, "alpha": 0.5}
        if "data" in series:
            top.plot(x, series["data"], ".", **dots)
        top.fill_between(x, series["lower"], series["upper"], color=color, alpha=0.3, linewidth=0)
        lines += top.plot(x, series["fit"], color=color, linewidth=1.2)
        bottom.plot(x, series["residuals"], ".", **dots)
    bottom.axhline(0, color="black", linewidth=0.8)
    if len(shown) > 1:
        legend = top.legend(lines, [series["name"] for series in shown], ncols=1 + len(shown) // 6)
        for text in legend.get_texts():
            text.set(**_TEXT)
