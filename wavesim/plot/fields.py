"""Fields at one moment: alone, in slices and side by side."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from wavesim.errors import ShapeError
from wavesim.plot.errors import PlotError
from wavesim.plot.inputs import literal
from wavesim.plot.panels import add_colorbar, draw_frame, fit_style, given_axes, sheet_layout
from wavesim.plot.series import Series
from wavesim.plot.styles import Colors, Style


def field(
    values: Any,
    *,
    ax: Axes | None = None,
    style: Style | None = None,
    name: str | None = None,
    axes: Any = None,
    units: Mapping[str, str] | None = None,
    time: float | None = None,
    at: Mapping[str, float] | None = None,
    y_down: bool = False,
    colorbar: bool = True,
) -> Axes:
    """Draw a 1-D field as a line, or a 2-D field or a slice of a 3-D one as a picture.

    Args:
        values: An array or a tensor indexed [x, y, z], or a saved field.
        ax: The Matplotlib axes to draw on and return. By default, those of a new figure.
        style: `Colors()`, the default, or `Water()`.
        name: What the values are. A saved field brings its own name, axes and units.
        axes: A grid, or the coordinates along each axis, in order or by name.
        units: Units for the labels, by the name of the field, of an axis, or "time".
        time: Picks the nearest frame of a saved field, by default the last. It is in the title.
        at: Where to slice, as in {"z": 0.5}. A 3-D field is by default sliced halfway along z.
        y_down: Whether the second axis runs downward, as depth does.
        colorbar: Whether a picture of values gets a colour bar.
    """
    series = Series.single(
        values, name=name, axes=axes, units=units, time=time, at=at, y_down=y_down
    )
    shader = fit_style(style, series)
    (ax,) = given_axes(ax, *sheet_layout(series, 1, bars=1))
    draw_frame(ax, series, shader, 0)
    if caption := series.caption(0):
        ax.set_title(caption)
    if colorbar:
        add_colorbar([ax], series, shader)
    return ax


def slices(
    values: Any,
    *,
    ax: Any = None,
    style: Style | None = None,
    name: str | None = None,
    axes: Any = None,
    units: Mapping[str, str] | None = None,
    time: float | None = None,
    at: Mapping[str, float] | None = None,
    z_down: bool = False,
) -> list[Axes]:
    """Draw the three planes of a 3-D field through the point `at`, on one scale.

    `at` is by default the middle, `ax` is three axes, and `z_down` makes the third axis run
    downward. The other arguments are those of `field`.
    """
    options: dict[str, Any] = {"name": name, "axes": axes, "units": units, "time": time}
    volume = Series.single(values, rank=3, **options).all_axes
    if len(volume) != 3:
        raise ShapeError(f"slices takes a 3-D field, not a {len(volume)}-D one. Use ws.plot.field.")
    if not isinstance(at, Mapping | None) or not set(at or {}) <= set(volume):
        raise PlotError(f"at takes positions by name on the axes {list(volume)}, not {at!r}.")
    point = {axis: along[len(along) // 2] for axis, along in volume.items()} | dict(at or {})
    planes = [
        Series.single(values, at={axis: point[axis]}, y_down=z_down and upright, **options)
        for axis, upright in zip(reversed(volume), (False, True, True), strict=True)
    ]
    shader = fit_style(style, *planes)
    widths = [np.divide(*plane.picture_size) for plane in planes]
    height = min(3.6, 10.5 / sum(widths))
    panels = given_axes(ax, 1, 3, (height * sum(widths) + 3.6, height + 0.9), width_ratios=widths)
    for panel, plane in zip(panels, planes, strict=True):
        draw_frame(panel, plane, shader, 0)
        panel.set_title(plane.caption(0))
    add_colorbar(panels, planes[0], shader)
    return panels


def compare(
    fields: Mapping[str, Any],
    *,
    ax: Any = None,
    difference: bool = False,
    style: Style | None = None,
    name: str | None = None,
    axes: Any = None,
    units: Mapping[str, str] | None = None,
    time: float | None = None,
    at: Mapping[str, float] | None = None,
    y_down: bool = False,
) -> list[Axes]:
    """Draw fields side by side on one scale, each under its key as a title.

    `difference` adds a panel for the last field minus the first, on a symmetric scale of its own.
    `ax` holds axes for each panel. The other arguments are those of `field`.
    """
    if not isinstance(fields, Mapping) or not fields:
        raise PlotError('compare takes fields by title, as in {"true": a, "fitted": b}.')
    options: dict[str, Any] = {"name": name, "axes": axes, "units": units, "time": time, "at": at}
    series = [Series.single(values, y_down=y_down, **options) for values in fields.values()]
    first, titles = series[0], [literal(title) for title in fields]
    if len({len(each.axes) for each in series}) > 1:
        raise ShapeError("Some of the fields are lines and some are planes. Compare one kind.")
    shader = fit_style(style, *series)
    change = _difference(series[-1], first) if difference else None

    count = len(series) + difference
    rows, columns, size = sheet_layout(first, count, bars=1 + difference)
    if ax is None:
        panels = given_axes(None, rows, columns, size)
        for spare in panels[count:]:
            spare.remove()
    else:
        panels = given_axes(ax, 1, count, size)
    for panel, each, title in zip(panels, series, titles, strict=False):
        draw_frame(panel, each, shader, 0)
        panel.set_title(", ".join(filter(None, [title, each.caption(0)])))
    add_colorbar(panels[: len(series)], first, shader)
    if change is not None:
        peak = max(map(abs, change.value_range)) or max(map(abs, first.value_range)) or 1.0
        shader = Colors(limits=(-peak, peak)).fit(change)
        draw_frame(panels[count - 1], change, shader, 0)
        panels[count - 1].set_title(f"{titles[-1]} \N{MINUS SIGN} {titles[0]}")
        add_colorbar([panels[count - 1]], change, shader)
    return panels[:count]


def _difference(last: Series, first: Series) -> Series:
    if last is first or last[0].shape != first[0].shape:
        raise ShapeError("A difference needs two fields of one shape. Leave difference out.")
    for (axis, along), other in zip(first.axes.items(), last.axes.values(), strict=True):
        if np.abs(along - other).max() > 0.01 * np.ptp(along) / len(along):
            raise PlotError(f"The fields differ in their {axis!r}, so they have no difference.")
    units = {**first.units, "difference": first.units.get(first.name, "")}
    return Series.single(
        last[0] - first[0], name="difference", axes=first.axes, units=units, y_down=first.y_down
    )
