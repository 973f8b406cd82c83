"""Make a movie, or a sheet of stills, from a file of frames."""

import argparse
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from wavesim import plot
from wavesim.storage import SavedField, open_frames

_MOVIES = (".gif", ".mp4")
_PICTURES = (".png", ".svg", ".pdf")


def add_options(parser: argparse.ArgumentParser) -> None:
    """The frames, the movie and its look."""
    parser.add_argument("file", type=Path, metavar="FILE.h5", help="frames that a run saved")
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="MOVIE.mp4",
        help="ends in .mp4 or .gif, or for six stills in .png, .svg or .pdf",
    )
    parser.add_argument("--field", metavar="NAME", help="the field to draw (the first)")
    parser.add_argument("--fps", type=float, default=25.0, metavar="N", help="frames a second (25)")
    parser.add_argument(
        "--at",
        type=_position,
        action="append",
        default=[],
        metavar="AXIS=X",
        help="where to slice, as in z=0.5 (halfway along z, if there are three axes)",
    )
    parser.add_argument("--y-down", action="store_true", help="draw the second axis downward")
    parser.add_argument("--cmap", metavar="NAME", help="a Matplotlib colour map")
    scale = parser.add_mutually_exclusive_group()
    scale.add_argument("--water", action="store_true", help="shade the field as a water surface")
    scale.add_argument(
        "--limits", type=float, nargs=2, metavar=("LOW", "HIGH"), help="the ends of the scale"
    )
    scale.add_argument(
        "--percentile", type=float, metavar="P", help="a scale that holds P%% of the values"
    )
    # argparse would take a number such as -1e-3 for an option.
    parser._negative_number_matcher = re.compile(r"-\.?\d")


def main(options: argparse.Namespace) -> None:
    """Draw the field, and print where the result is."""
    suffix = options.output.suffix.lower()
    if suffix not in _MOVIES + _PICTURES:
        raise plot.PlotError(
            f"Cannot write {options.output}. End its name in {', '.join(_MOVIES + _PICTURES)}."
        )
    if options.water and options.cmap:
        raise plot.PlotError("--water has its own colours. Leave out --cmap.")
    colors = plot.Colors(cmap=options.cmap, limits=options.limits, percentile=options.percentile)
    look: dict[str, Any] = {
        "style": plot.Water() if options.water else colors,
        "at": dict(options.at),
        "y_down": options.y_down,
    }
    with open_frames(options.file) as saved:
        if options.output.exists() and options.output.samefile(saved.path):
            raise plot.PlotError(f"{options.output} holds the frames. Pass another -o.")
        field = saved[saved.fields[0] if options.field is None else options.field]
        if not len(field):
            raise plot.PlotError(f"{options.file} has no frames yet. Let its run go on.")
        if field.ndim == 1:
            _draw_trace(field, options.output)
        elif suffix in _MOVIES:
            plot.animate(field, options.output, fps=options.fps, **look)
        else:
            plot.stills(field, options.output, **look)
    ending = "" if saved.complete else " of a run that has not finished"
    print(f"Wrote {options.output}: {field.name!r}, from {len(field):,} frames{ending}")


def _draw_trace(field: SavedField, path: Path) -> None:
    if path.suffix.lower() in _MOVIES:
        raise plot.PlotError(
            f"{field.name!r} is one number at each time, which makes no movie. Write a .png."
        )
    with plot.figure(path, size=(8, 4)) as figure:
        plot.traces(field, ax=figure.subplots())


def _position(text: str) -> tuple[str, float]:
    axis, _, place = text.rpartition("=")
    if axis:
        with suppress(ValueError):
            return axis, float(place)
    raise argparse.ArgumentTypeError(f"expected an axis and a position, as in z=0.5, not {text!r}")
