"""Vector fields, as arrows or streamlines."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize, is_color_like

from wavesim.errors import ShapeError
from wavesim.plot.errors import PlotError
from wavesim.plot.inputs import as_frames, literal
from wavesim.plot.panels import add_colorbar, given_axes, lay_out, require_even, sheet_layout
from wavesim.plot.series import Series
from wavesim.plot.styles import Colors
from wavesim.storage import SavedField

_ARROWS = 26  # along the longer side


def vectors(
    components: Sequence[Any],
    *,
    ax: Axes | None = None,
    streamlines: bool = False,
    color: str | None = None,
    name: str | None = None,
    axes: Any = None,
    units: Mapping[str, str] | None = None,
    time: float | None = None,
    at: Mapping[str, float] | None = None,
    y_down: bool = False,
) -> Axes:
    """Draw a vector field as arrows or `streamlines`, coloured by its magnitude.

    `components` holds one field for each axis, at the cell centres or on that axis's faces. A
    slice of a 3-D field shows the part that lies in its plane. One `color` suits a drawing on top
    of a picture. The other arguments are those of `field`.
    """
    if color is not None and not is_color_like(color):
        raise PlotError(f"color must be one colour, such as 'black', not {color!r}.")
    parts = _centred(components, axes, name=name, units=units, time=time, at=at, y_down=y_down)
    plane = parts[0]
    if len(plane.axes) != 2:
        raise PlotError(f"Slicing at {at} leaves a line. Vectors need a plane.")
    u, v = (part[0] for part, axis in zip(parts, plane.all_axes, strict=True) if axis in plane.axes)
    magnitude = np.hypot(u, v)
    peak = float(magnitude[np.isfinite(magnitude)].max(initial=0)) or 1.0
    shader = Colors(limits=(0.0, peak), missing="none").fit(plane)
    tint = {"color": color} if color else {"cmap": shader.colormap, "norm": Normalize(0, peak)}
    if streamlines:
        require_even(plane)

    (ax,) = given_axes(ax, *sheet_layout(plane, 1, bars=1))
    if not ax.has_data():
        lay_out(ax, plane)
        ax.set_title(plane.caption(0))
    (_draw_streamlines if streamlines else _draw_arrows)(ax, plane, u, v, peak, tint)
    if not color:
        add_colorbar([ax], plane, shader)
    return ax


def _draw_arrows(
    ax: Axes, plane: Series, u: np.ndarray, v: np.ndarray, peak: float, tint: dict[str, Any]
) -> None:
    (x, y), pixels = plane.axes.values(), np.array(plane.picture_size)
    counts = np.minimum(np.ceil(_ARROWS * pixels / pixels.max()), u.shape)
    strides = np.ceil(u.shape / counts).astype(int)
    across, up = (slice((n - 1) % k // 2, None, k) for n, k in zip(u.shape, strides, strict=True))
    u, v = u[across, up].T, v[across, up].T
    arrows = ax.quiver(
        x[across],
        y[up],
        u / peak,
        v / peak,
        *([] if "color" in tint else [np.hypot(u, v)]),
        angles="xy",
        pivot="middle",
        minlength=0,
        scale_units="width",
        scale=u.shape[1] / 1.2,
        width=0.13 / max(u.shape[1], 12),
        **tint,
    )
    if "color" in tint:
        length = float(f"{peak:.1g}")
        text = literal(f"{length:g} {plane.units.get(plane.name, '')}")
        ax.quiverkey(arrows, 0.97, 1.03, length / peak, text, labelpos="W", color="black")


def _draw_streamlines(
    ax: Axes, plane: Series, u: np.ndarray, v: np.ndarray, peak: float, tint: dict[str, Any]
) -> None:
    if min(u.shape) < 2:
        raise ShapeError(f"Streamlines need two samples along each axis, not {u.shape}.")
    rising = np.ix_(*(np.argsort(along) for along in plane.axes.values()))
    u, v = u[rising].T, v[rising].T
    x, y = (np.linspace(along.min(), along.max(), len(along)) for along in plane.axes.values())
    density = 1.2 * np.array(plane.picture_size) / np.sqrt(np.prod(plane.picture_size))
    tint = {"color": np.hypot(u, v), **tint}
    ax.streamplot(x, y, u / peak, v / peak, density=tuple(density), linewidth=0.9, **tint)


def _centred(components: Sequence[Any], axes: Any, **options: Any) -> list[Series]:
    """Each component at the cell centres."""
    if isinstance(components, Mapping) or not hasattr(components, "__len__"):
        raise PlotError("vectors takes one field for each axis, as in (vx, vy).")
    parts = [as_frames(part) for part in components]
    wholes = [Series.single(part, time=options["time"], rank=3) for part in parts]
    shapes = [whole[0].shape for whole in wholes]
    if len(parts) not in (2, 3) or any(len(shape) != len(parts) for shape in shapes):
        raise ShapeError(
            f"vectors takes two 2-D fields or three 3-D ones, not {len(parts)} of shapes "
            f"{sorted(set(shapes))}. Put the component first, as in (vx, vy)."
        )
    if any(part.dtype.kind == "c" for part in parts):
        raise PlotError("Complex components have no direction. Take their real parts.")
    # Along each axis, the next component is never staggered.
    beside = [list(wholes[(k + 1) % len(parts)].axes.items())[k] for k in range(len(parts))]
    shape = tuple(len(along) for _, along in beside)
    values = []
    for k, whole in enumerate(wholes):
        part = whole[0].astype(float)
        if part.shape[k] == shape[k] + 1:
            part = (np.delete(part, 0, k) + np.delete(part, -1, k)) / 2
        if part.shape != shape:
            raise ShapeError(f"The components have shapes {shapes}. Pass fields of one grid.")
        values.append(part)
    first = wholes[0]
    name = options["name"] or "magnitude"
    units = {key: unit for whole in wholes for key, unit in whole.units.items()}
    units |= {name: units.get(first.name, ""), **(options["units"] or {})}
    options |= {"name": name, "units": units, "axes": dict(beside) if axes is None else axes}
    if isinstance(parts[0], SavedField):
        options["time"] = first.time(0)
    return [Series.single(part, **options) for part in values]
