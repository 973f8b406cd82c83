"""What a saved file holds, as text for a terminal and as a table for a notebook."""

import html
import itertools
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import wavesim as ws
from wavesim.storage import PathLike, SavedField, SavedFrames, load, open_frames

Row = tuple[str, str]
_MOST_ROWS = 200  # of one section
_LONGEST_TEXT = 200
_WIDEST_NAMES = 40
_SHORT_ARRAY = 6


@dataclass(frozen=True, repr=False)
class Summary:
    """A title, and rows of a name and a description under each heading."""

    title: str
    sections: dict[str, list[Row]]

    def __repr__(self) -> str:
        lines = [self.title]
        for heading, rows in self.sections.items():
            width = min(max(len(name) for name, _ in rows), _WIDEST_NAMES)
            lines += ["", heading, *(f"  {name:{width}}  {text}" for name, text in rows)]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        def cell(tag: str, text: str) -> str:
            # The last class keeps a notebook from typesetting what lies between dollar signs.
            look = 'style="text-align: left" class="mathjax_ignore tex2jax_ignore"'
            return f"<{tag} {look}>{html.escape(text)}</{tag}>"

        lines = [cell("caption", self.title)]
        for heading, rows in self.sections.items():
            lines.append(f"<tr>{cell('th', heading)}<th></th></tr>")
            lines += [f"<tr>{cell('td', name)}{cell('td', text)}</tr>" for name, text in rows]
        return f"<table>{''.join(lines)}</table>"


def describe(file: PathLike | SavedFrames) -> Summary:
    """What a file that wavesim saved holds. Print the result, or let a notebook show it."""
    path = file.path if isinstance(file, SavedFrames) else Path(file)
    stamp = _stamp(path)
    if stamp.get("wavesim_kind") == "frames":
        with open_frames(path) as saved:
            kind, sections = _frames(saved)
    else:
        kind, sections = _tree(load(path))
    about = [
        ("size", _size(path.stat().st_size)),
        ("format", f"version {stamp.get('wavesim_format_version')}"),
        ("written by", f"wavesim {stamp.get('wavesim_version', '')}"),
    ]
    shown = {heading: _shortened(rows) for heading, rows in {**sections, "File": about}.items()}
    return Summary(
        f"{_printable(str(path))}: {kind}", {k: rows for k, rows in shown.items() if rows}
    )


def _stamp(path: Path) -> dict[str, str]:
    """The attributes that say what a file is. Its reader will name any fault."""
    import h5py

    names = ("wavesim_kind", "wavesim_format_version", "wavesim_version")
    if path.is_file():
        with suppress(OSError, RuntimeError, LookupError, TypeError), h5py.File(path) as file:
            return {name: str(file.attrs[name]) for name in names if name in file.attrs}
    return {}


def _frames(saved: SavedFrames) -> tuple[str, dict[str, Any]]:
    count = len(saved.times)
    kind = f"{count:,} frame{'s' * (count != 1)}"
    axes = {"time": saved.times, **saved.axes}
    return kind if saved.complete else f"{kind} of a run that has not finished", {
        "Fields": [(name, _field(saved[name])) for name in saved.fields],
        "Axes": [(name, _axis(along, saved.units.get(name, ""))) for name, along in axes.items()],
        "Parameters": [(name, _value(value)) for name, value in saved.attributes.items()],
    }


def _field(field: SavedField) -> str:
    sizes = ", ".join(f"{a}: {n}" for a, n in zip(["time", *field.axes], field.shape, strict=True))
    unit = field.units.get(field.name, "")
    if not len(field):
        return f"{field.dtype} ({sizes}) {unit}"
    return f"{field.dtype} ({sizes}), {_span(np.asarray(field[-1]), unit)} in the last frame"


def _axis(along: np.ndarray, unit: str) -> str:
    if len(along) < 2:
        return f"{along[0]:.6g} {unit}" if len(along) else "empty"
    steps = np.diff(along.astype(float))
    apart = f"{steps.mean():.6g} apart" if np.allclose(steps, steps[0], 1e-3, 0) else "uneven"
    return f"{len(along):,} from {along[0]:.6g} to {f'{along[-1]:.6g} {unit}'.strip()}, {apart}"


def _tree(tree: Any) -> tuple[str, dict[str, Any]]:
    match tree:
        case {
            "kind": "simulation checkpoint" as kind,
            "step": int(step),
            "timeline": {"start": float(start), "dt": float(dt), "steps": int(steps)},
        }:
            progress = {"step": f"{step:,} of {steps:,}", "time": f"{start + step * dt:.6g}"}
            return kind, {
                "Progress": _leaves(progress | {"dt": f"{dt:.6g}", "frames": tree.get("output")}),
                "State": _leaves(tree.get("carry"), "carry"),
                "Records": _leaves(tree["records"]) if tree.get("records") else [],
                "Set-up": _leaves(tree.get("setup")),
            }
        case {"kind": "fit checkpoint" as kind, "state": state, "setup": setup}:
            return kind, {"State": _leaves(state), "Set-up": _leaves(setup)}
        case {"kind": str(kind), "version": int(), **rest}:
            return _printable(kind), {"Values": _leaves(rest)}
    return "saved values", {"Values": _leaves(tree)}


def _leaves(tree: Any, name: str = "") -> Iterator[Row]:
    if isinstance(tree, dict) and tree:
        for key, item in tree.items():
            yield from _leaves(item, f"{name}.{key}" if name else str(key))
    elif isinstance(tree, list | tuple) and not all(isinstance(i, str | int | float) for i in tree):
        for index, item in enumerate(tree):
            yield from _leaves(item, f"{name}[{index}]")
    else:
        yield name or "value", _value(tree)


def _value(value: Any) -> str:
    if isinstance(value, ws.Variable | ws.Tensor):
        return ("variable " if isinstance(value, ws.Variable) else "") + _value(value.numpy())
    if isinstance(value, list | tuple) and len(value) > _SHORT_ARRAY:
        return f"{len(value):,} items, from {value[0]!r} to {value[-1]!r}"
    if not isinstance(value, np.ndarray) or not value.ndim or value.dtype.kind not in "biufc":
        return str(value)
    if value.size <= (_SHORT_ARRAY if value.ndim == 1 else 0):
        return f"{value.dtype} {value.shape}, [{', '.join(map(str, value.ravel()))}]"
    return f"{value.dtype} {value.shape}, {_span(value)}"


def _span(values: np.ndarray, unit: str = "") -> str:
    """The range of an array, and how much of it is not finite."""
    finite = values[np.isfinite(values)]
    parts = [f"{values.size - finite.size:,} not finite"] if finite.size < values.size else []
    if finite.size:
        word, finite = ("magnitudes ", np.abs(finite)) if values.dtype.kind == "c" else ("", finite)
        parts.insert(
            0, f"{word}{float(finite.min()):.4g} to {float(finite.max()):.4g} {unit}".strip()
        )
    return " and ".join(parts)


def _size(count: int) -> str:
    power = min((len(str(count)) - 1) // 3, 4)
    return f"{count / 1000**power:.4g} {('bytes', 'kB', 'MB', 'GB', 'TB')[power]}"


def _shortened(rows: Iterator[Row] | list[Row]) -> list[Row]:
    first = list(itertools.islice(rows, _MOST_ROWS + 1))
    if len(first) > _MOST_ROWS:
        first[-1] = ("...", f"only the first {_MOST_ROWS} are shown")
    return [(_printable(name), _printable(text)) for name, text in first]


def _printable(text: str) -> str:
    """One line that cannot control a terminal."""
    text = text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}..."
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text).rstrip()
