"""Values through time: probe traces, shot gathers and space-time plots."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from wavesim.errors import ShapeError
from wavesim.plot.errors import PlotError
from wavesim.plot.inputs import as_array, as_frames, literal, number
from wavesim.plot.panels import LINE_COLOR, add_colorbar, draw_frame, fit_style, given_axes, lay_out
from wavesim.plot.series import Series
from wavesim.plot.styles import Colors, Style
from wavesim.storage import SavedField

_LONGEST_LEGEND = 10  # Matplotlib's colours repeat after so many
_MOST_WIGGLES = 100
_GATHER_PERCENTILE = 98


def traces(
    records: Any,
    *,
    ax: Axes | None = None,
    times: ArrayLike | None = None,
    labels: Sequence[object] | None = None,
    observed: Any = None,
    stacked: bool = False,
    name: str | None = None,
    units: Mapping[str, str] | None = None,
) -> Axes:
    """Draw each probe's values through time.

    Args:
        records: Values shaped (time, probe), or (time,) for one probe.
        ax: The Matplotlib axes to draw on and return. By default, those of a new figure.
        times: The time of each row.
        labels: A name for each probe.
        observed: Measurements of the same shape, drawn as dots behind the lines.
        stacked: Whether each probe gets a row of its own. The rows share one scale.
        name: What the values are.
        units: Units for the labels, by `name` or "time".
    """
    series = _columns(records, times=times, name=name, units=units)
    values = series.whole()
    count = values.shape[1]
    dots = None if observed is None else _columns(observed).whole()
    if dots is not None and dots.shape != values.shape:
        raise ShapeError(f"The records have shape {values.shape}, and observed has {dots.shape}.")
    names = [f"probe {probe}" for probe in range(count)]
    if labels is not None:
        given = labels if np.iterable(labels) and not isinstance(labels, str) else [labels]
        names = [literal(f"{n:g}" if isinstance(n, float | np.floating) else n) for n in given]
        if len(names) != count:
            raise ShapeError(f"There are {count} probes and {len(names)} labels. Give each one.")
    low, high = series.value_range
    gap = float(f"{0.75 * (high - low) or 1.0:.2g}") if stacked else 0.0
    time_name, clock = _clock(series)

    (ax,) = given_axes(ax, 1, 1, (7.5, min(max(3.6, 0.4 * count * stacked), 10.0)))
    color = LINE_COLOR if stacked else None
    for probe, label in enumerate(names):
        rise = probe * gap
        (line,) = ax.plot(clock, values[:, probe] + rise, color=color, label=label, linewidth=1.2)
        if dots is not None:
            ax.scatter(clock, dots[:, probe] + rise, 8, color=line.get_color(), alpha=0.3, lw=0)
    ax.set(xlabel=series.label(time_name), ylabel=series.value_label, xmargin=0, axisbelow=True)
    ax.grid(color="0.9")
    if stacked:
        rows = np.arange(0, count, -(-count // 25))
        middle = 0.0 if low <= 0 <= high else (low + high) / 2
        ax.set_yticks(middle + gap * rows, [names[row] for row in rows])
        ax.set_ylabel(", ".join(filter(None, [series.value_label, f"rows {gap:g} apart"])))
    elif (labels is not None or count > 1) and count <= _LONGEST_LEGEND:
        # Left to itself, Matplotlib drops a name that starts with an underscore.
        named = [line for line in ax.lines if not str(line.get_label()).startswith("_child")]
        ax.legend(handles=named, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return ax


def spacetime(
    frames: Any,
    *,
    ax: Axes | None = None,
    style: Style | None = None,
    name: str | None = None,
    times: ArrayLike | None = None,
    axes: Any = None,
    units: Mapping[str, str] | None = None,
    at: Mapping[str, float] | None = None,
    colorbar: bool = True,
) -> Axes:
    """Draw a line of values through time, with space to the right and time upward.

    Of 2-D and 3-D frames it draws the line at `at`, by default the middle one along x. The other
    arguments are those of `animate` and `field`.
    """
    series = Series(frames, name=name, times=times, axes=axes, units=units, at=at, rank=1)
    sheet = _sheet(series, series.whole(), series.value_label, y_down=False)
    ax = _draw_sheet(ax, sheet, style, colorbar)
    if series.place:
        ax.set_title(series.place)
    return ax


def gather(
    records: Any,
    *,
    ax: Axes | None = None,
    times: ArrayLike | None = None,
    axes: Any = None,
    gain: float = 0.0,
    wiggle: bool = False,
    style: Style | None = None,
    name: str | None = None,
    units: Mapping[str, str] | None = None,
    colorbar: bool = True,
) -> Axes:
    """Draw a shot gather shaped (time, receiver), with time downward.

    Args:
        axes: The receivers' positions along their line, as an array or as in {"offset": array}.
        gain: Multiplies the values by `time ** gain`, to bring out late arrivals.
        wiggle: Whether to draw up to 100 of the traces as lines with their peaks filled.
        style: By default, greys that hold 98% of the values.

    The other arguments are those of `traces` and `field`.
    """
    series = _columns(records, times=times, axes=axes, name=name or "amplitude", units=units)
    gain = number(gain, "gain, a power of time,", 0, 10)
    values, label = series.whole(), series.value_label
    if gain:
        values = values * np.abs(_clock(series)[1])[:, None] ** gain
        label += f" \N{MULTIPLICATION SIGN} $t^{{{gain:g}}}$"
    sheet = _sheet(series, values, label, y_down=True)
    if style is None:
        peak = max(map(abs, sheet.value_range)) or 1.0
        clip = np.percentile(np.abs(values[np.isfinite(values)]), _GATHER_PERCENTILE) or peak
        style = Colors(cmap="gray_r", limits=(-clip, clip), missing="tab:red")
    if not wiggle:
        return _draw_sheet(ax, sheet, style, colorbar)

    clip = max(map(abs, fit_style(style, sheet).limits or sheet.value_range))
    positions, clock = sheet.axes.values()
    shown = range(0, len(positions), -(-len(positions) // _MOST_WIGGLES))
    swing = (sheet.extent[1] - sheet.extent[0]) / len(shown)
    (ax,) = given_axes(ax, 1, 1, (7.0, 5.0))
    for receiver in shown:
        rest = positions[receiver]
        trace = rest + swing * np.clip(sheet[0][receiver] / clip, -1.5, 1.5)
        ax.plot(trace, clock, color="black", linewidth=0.5)
        ax.fill_betweenx(clock, rest, np.maximum(trace, rest), color="black", linewidth=0)
    lay_out(ax, sheet)
    ax.set(xlim=(positions[0] - 1.5 * swing, positions[-1] + 1.5 * swing), box_aspect=None)
    return ax


def _columns(records: Any, *, axes: Any = None, **options: Any) -> Series:
    """Records as a series of lines, one value to a probe."""
    records = as_frames(records)
    if records.ndim not in (1, 2):
        raise ShapeError(
            f"Records are shaped (time, probe), not {records.shape}. Pick points of a field, as in "
            "frames[:, 10, 20]."
        )
    if isinstance(records, SavedField) and records.ndim == 1:
        options["name"] = options.get("name") or records.name
        options["units"] = {**records.units, **(options.get("units") or {})}
        if options.get("times") is None:
            options["times"] = records.times
    if records.ndim == 1:
        records = as_array(records)[:, None]
    if axes is None and not isinstance(records, SavedField):
        axes = {"receiver": np.arange(records.shape[1])}
    return Series(records, axes=axes, **options)


def _clock(series: Series) -> tuple[str, np.ndarray]:
    """The name and the values of the time axis."""
    return ("sample", np.arange(len(series))) if series.times is None else ("time", series.times)


def _sheet(series: Series, values: np.ndarray, label: str, *, y_down: bool) -> Series:
    """Lines through time as one plane, in order of position."""
    ((axis, positions),), (time_name, clock) = series.axes.items(), _clock(series)
    order = np.argsort(positions)
    if not np.diff(positions[order]).all():
        raise PlotError(f"Two columns share a position on {axis!r}. Leave axes out to number them.")
    axes = {axis: positions[order], time_name: clock}
    sheet = Series.single(values.T[order], axes=axes, units=series.units, y_down=y_down)
    sheet.value_label = label
    return sheet


def _draw_sheet(ax: Axes | None, sheet: Series, style: Style | None, colorbar: bool) -> Axes:
    shader = fit_style(style, sheet)
    (ax,) = given_axes(ax, 1, 1, (7.0, 5.0))
    draw_frame(ax, sheet, shader, 0)
    ax.set_box_aspect(None)  # time and space have no true proportion
    if colorbar:
        add_colorbar([ax], sheet, shader)
    return ax
