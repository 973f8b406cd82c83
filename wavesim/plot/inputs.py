"""Users' values, coordinates and text, as Matplotlib should get them."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from wavesim.errors import DTypeError, ShapeError
from wavesim.plot.errors import PlotError
from wavesim.storage import SavedField, SavedFrames

AXIS_NAMES = "xyz"


def literal(text: object) -> str:
    """Text that Matplotlib will not take for mathematics."""
    return str(text).strip().replace("$", r"\$")


def plain(text: str) -> str:
    """The text that `literal` was given, on one line."""
    return " ".join(text.replace(r"\$", "$").splitlines())


def number(value: Any, name: str, low: float, high: float) -> float:
    """An option's value, checked to be a number from `low` to `high`."""
    if not isinstance(value, Real) or not low <= float(value) <= high:
        raise PlotError(f"{name} must be a number from {low:g} to {high:g}, not {value!r}.")
    return float(value)


def as_array(values: Any) -> np.ndarray:
    """An array of numbers, in which masked ones are NaN."""
    if isinstance(values, SavedFrames):
        raise PlotError(f"Pass one field of the file, such as saved[{values.fields[0]!r}].")
    if isinstance(values, Mapping):
        raise PlotError(f"Pass one field, not a dict. This one holds {list(values)}.")
    try:
        array = np.asarray(values.numpy() if hasattr(values, "numpy") else values)
    except ValueError as error:
        raise ShapeError("The frames differ in shape. Pass frames of one shape.") from error
    if array.dtype.kind not in "biufc":
        found = f"values of {array.dtype}" if array.ndim else f"a {type(values).__name__}"
        raise DTypeError(f"Cannot draw {found}. Pass numbers: a saved field, an array or a tensor.")
    return np.where(values.mask, np.nan, array) if np.ma.is_masked(values) else array


def as_frames(frames: Any) -> SavedField | np.ndarray:
    """Something to index by frame. A saved field stays on the disk."""
    return frames if isinstance(frames, SavedField) else as_array(frames)


def as_axes(axes: Any, shape: Sequence[int]) -> dict[str, np.ndarray]:
    """Coordinates by name, from a dict, a grid, one array for each axis, or None for indices."""
    if axes is None:
        axes = [np.arange(length) for length in shape]
    elif not isinstance(axes, Mapping | list | tuple):
        axes = [axes] if hasattr(axes, "__array__") or not hasattr(axes, "axes") else axes.axes
    if not isinstance(axes, Mapping):
        axes = dict(
            zip(AXIS_NAMES, axes if len(axes) and np.ndim(axes[0]) else [axes], strict=False)
        )
    named = {name: coordinates(values, f"The axis {name!r}") for name, values in axes.items()}
    if (shapes := [values.shape for values in named.values()]) != [(n,) for n in shape]:
        raise ShapeError(
            f"Frames of shape {tuple(shape)} do not match axes of shapes {shapes}. Pass one "
            "1-D array of coordinates for each axis, of at most three."
        )
    return named


def coordinates(values: Any, what: str) -> np.ndarray:
    """Positions or times, as finite floats."""
    if isinstance(values, Mapping):
        raise PlotError(f"{what} must be one array, not a dict. This one holds {list(values)}.")
    array = as_array(values)
    if array.dtype.kind == "c" or not np.isfinite(array).all():
        raise PlotError(f"{what} holds values that are not finite and real. Remove them.")
    return array.astype(float)


def nearest(name: str, centres: np.ndarray, place: Any) -> int:
    """The index of the sample nearest to `place`, which may be up to half a cell outside."""
    low, high = centres.min(), centres.max()
    slack = np.abs(np.diff(centres)).max(initial=0) * 0.5001
    place = as_array(place)
    if place.ndim or not low - slack <= place <= high + slack:
        raise PlotError(f"{name} must be one number from {low:g} to {high:g}, not {place}.")
    return int(np.abs(centres - place).argmin())


def is_even(centres: np.ndarray) -> bool:
    """Whether samples are evenly spaced, to well within a cell."""
    even, step = np.linspace(centres[0], centres[-1], len(centres), retstep=True)
    return len(centres) == 1 or bool(step and np.abs(centres - even).max() <= 0.1 * abs(step))


def cell_edges(name: str, centres: np.ndarray) -> np.ndarray:
    """The edges of the cells, in the order of their centres."""
    if len(centres) == 1:
        return centres + np.array([-0.5, 0.5]) * (abs(centres[0]) or 1.0)
    steps = np.diff(centres)
    if not ((steps > 0).all() or (steps < 0).all()):
        raise PlotError(f"The axis {name!r} neither rises nor falls steadily. Sort it.")
    return np.r_[centres[0] - steps[0] / 2, centres[1:] - steps / 2, centres[-1] + steps[-1] / 2]
