"""The picture of a formula fitted to a table."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

import wavesim as ws
from wavesim.cli.regression import Regression
from wavesim.readers.errors import printable

_CURVE_POINTS = 600
_MOST_DOTS = 20_000
_LONGEST_LABEL = 90


def draw(path: Path, regression: Regression, result: Any, *, free: Sequence[str]) -> None:
    """Draw the data and the fit above the residuals, against the one input or the fitted values."""
    fitted = regression.evaluate(regression.right, result.values)
    left, inputs = regression.left, regression.inputs
    x = regression.data[inputs[0]] if len(inputs) == 1 else fitted
    shown = slice(None, None, len(x) // _MOST_DOTS + 1)
    dots = {"color": "0.35", "markersize": 6 if len(x) < 300 else 2}
    with ws.plot.figure(path, size=(8, 6)) as figure:
        top, bottom = figure.subplots(2, 1, sharex=True, height_ratios=(3, 1))
        top.plot(x[shown], regression.observed[shown], ".", label="data", **dots)
        grid = np.linspace(x.min(), x.max(), _CURVE_POINTS)
        if len(inputs) == 1:
            curve, margin = _curve(regression, result, free, {inputs[0]: grid})
            top.plot(grid, curve, "C0", label="fit")
            if np.isfinite(margin).any():
                top.fill_between(
                    grid, curve - margin, curve + margin, alpha=0.25, label="95% band of the fit"
                )
        else:
            top.plot(grid, grid, "C0", label="fit")
        top.legend()
        bottom.axhline(0, color="C0", linewidth=1)
        bottom.plot(x[shown], (regression.observed - fitted)[shown], ".", **dots)
        bottom.set_ylabel("data - fit")
        for write, text in (
            (top.set_title, f"{left.text} = {regression.right.text}"),
            (
                top.set_ylabel,
                regression.label(left.names[0]) if len(left.steps) == 1 else left.text,
            ),
            (bottom.set_xlabel, regression.label(inputs[0]) if len(inputs) == 1 else "fit"),
        ):
            cut = text[:_LONGEST_LABEL] + "..." * (len(text) > _LONGEST_LABEL)
            write(printable(cut), parse_math=False)


def _curve(
    regression: Regression, result: Any, free: Sequence[str], data: dict[str, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """The fitted curve, and the half-width of its 95% band."""

    def curve(moving: dict[str, Any]) -> ws.Tensor:
        return regression.right({**data, **result.values, **moving})

    best = {name: float(result.values[name]) for name in free}
    with np.errstate(all="ignore"):
        directions = [{name: float(name == moved) for name in free} for moved in free]
        slopes = np.array([ws.jvp(curve, (best,), (d,))[1].numpy() for d in directions])
        variance = np.einsum("ip,ij,jp->p", slopes, result.covariance, slopes)
        factor = stats.t.ppf(0.975, len(regression.rows) - len(free))
        return curve(best).numpy(), factor * np.sqrt(variance)
