"""Exporting frames in VTK's XML formats, which ParaView reads as a series in time.

VTKHDF would make one file, but VTK's reader of it fails on a series of flat images.
"""

import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np

import wavesim as ws
from wavesim.storage.atomic import PathLike, atomic_path, claim
from wavesim.storage.errors import StorageError, writing_errors
from wavesim.storage.frame_layout import FACES
from wavesim.storage.frame_reader import SavedField, SavedFrames, open_frames

_UNEVEN = 1e-6  # of the spacing
_TYPES = {"f": "Float", "i": "Int", "u": "UInt"}
_END = b"</VTKFile>"


def export_vtk(
    source: PathLike, path: PathLike | None = None, *, fields: str | Sequence[str] | None = None
) -> Path:
    """Write a file of frames for ParaView as `NAME.pvd`, and return that path.

    It lists one image per frame in the folder `NAME_vtk`. `path` defaults to `source` with the
    suffix `.pvd`, and `fields` to all that lie on the grid. A field on cell faces is averaged to
    the cells' centres, and a complex one is split in two. Frames are copied one at a time.
    """
    with open_frames(source) as saved:
        index = saved.path.with_suffix(".pvd") if path is None else Path(path)
        if index.suffix != ".pvd":
            raise StorageError(f"ParaView knows a series by its suffix. End {index} in .pvd.")
        axes = {name: x for name, x in saved.axes.items() if not name.endswith(FACES)}
        chosen = _chosen(saved, [fields] if isinstance(fields, str) else fields, list(axes))
        folder = index.with_name(f"{index.stem}_vtk")
        with (
            claim(index),
            atomic_path(index) as new_index,
            # Apart from the folder at first, so that a failure leaves an earlier export whole.
            tempfile.TemporaryDirectory(prefix=f".{folder.name}", dir=index.parent) as staging,
        ):
            names = [
                _write_frame(Path(staging), number, chosen, list(axes.values()))
                for number in range(len(saved.times))
            ]
            new_index.write_bytes(_series([f"{folder.name}/{x}" for x in names], saved.times))
            with writing_errors(folder):
                folder.mkdir(exist_ok=True)
                for old in folder.glob(f"frame_{'[0-9]' * 6}*.vt[ir]"):
                    old.unlink()
                for name in names:
                    shutil.move(Path(staging, name), folder / name)
    return index


def _series(files: list[str], times: np.ndarray) -> bytes:
    root = _document("Collection")
    listing = SubElement(root, "Collection")
    for file, time in zip(files, times.tolist(), strict=True):
        SubElement(listing, "DataSet", timestep=repr(time), file=file)
    indent(root)
    return tostring(root)


def _write_frame(
    folder: Path, number: int, fields: list[SavedField], axes: list[np.ndarray]
) -> str:
    image = _Image(axes, fields[0].times[number])
    for field in fields:
        for name, values in _point_data(field, number, len(axes)):
            image.add(name, values, field.units.get(field.name))
    path = folder / f"frame_{number:06}{image.suffix}"
    image.write(path)
    return path.name


def _chosen(saved: SavedFrames, names: Sequence[str] | None, axes: list[str]) -> list[SavedField]:
    def on_grid(field: SavedField) -> bool:
        own = [name.removesuffix(FACES) for name in field.axes]
        return 1 <= len(axes) <= 3 and own[-len(axes) :] == axes

    fitting = [name for name in saved if on_grid(saved[name])]
    chosen = [saved[name] for name in dict.fromkeys(names or fitting or saved)]
    for field in chosen:
        if not on_grid(field):
            raise StorageError(
                f"{field.name!r} in {saved.path} does not lie on a grid of 1 to 3 axes, so it "
                "makes no image. Read it with wavesim or xarray."
            )
    if not len(saved.times):
        raise StorageError(f"{saved.path} holds no frames yet. Resume its run, or run it again.")
    return chosen


def _point_data(field: SavedField, number: int, ndim: int) -> Iterator[tuple[str, np.ndarray]]:
    """One frame as (point, component), with x running fastest."""
    frame = field[number]
    for axis, name in enumerate(field.axes):
        if name.endswith(FACES):
            rows = np.moveaxis(frame, axis, 0)
            frame = np.moveaxis((rows[1:] + rows[:-1]) / 2, 0, axis)
    frame = frame.reshape(-1, *frame.shape[-ndim:]).T
    frame = frame.reshape(-1, frame.shape[-1])
    if frame.dtype.kind == "c":
        yield from ((f"{field.name}_real", frame.real), (f"{field.name}_imag", frame.imag))
    else:
        yield field.name, frame


def _document(kind: str) -> Element:
    about = {"version": "1.0", "byte_order": "LittleEndian", "header_type": "UInt64"}
    return Element("VTKFile", {"type": kind, **about, "wavesim_version": ws.__version__})


class _Image:
    """One frame's file: image data if its axes rise evenly, and otherwise a rectilinear grid."""

    def __init__(self, axes: Sequence[np.ndarray], time: float) -> None:
        axes = [*(x.astype(float) for x in axes), *[np.zeros(1)] * (3 - len(axes))]
        spacing = [float((x[-1] - x[0]) / (len(x) - 1)) if len(x) > 1 else 1.0 for x in axes]
        even = all(
            np.abs(x - x[0] - h * np.arange(len(x))).max() < _UNEVEN * h
            for x, h in zip(axes, spacing, strict=True)
        )
        kind, self.suffix = ("ImageData", ".vti") if even else ("RectilinearGrid", ".vtr")
        extent = " ".join(f"0 {len(x) - 1}" for x in axes)
        self._root, self._size = _document(kind), 0
        self._blocks: list[np.ndarray] = []
        grid = SubElement(self._root, kind, WholeExtent=extent)
        self._array(SubElement(grid, "FieldData"), {"Name": "TimeValue"}, np.array([[time]]))
        piece = SubElement(grid, "Piece", Extent=extent)
        self._points = SubElement(piece, "PointData")
        if even:
            grid.set("Origin", " ".join(repr(float(x[0])) for x in axes))
            grid.set("Spacing", " ".join(map(repr, spacing)))
        else:
            coordinates = SubElement(piece, "Coordinates")
            for x in axes:
                self._array(coordinates, {}, x[:, None])

    def add(self, name: str, values: np.ndarray, unit: str | None) -> None:
        array = self._array(self._points, {"Name": name}, values)
        if values.shape[1] == 1:
            self._points.attrib.setdefault("Scalars", name)  # what ParaView colours by
        if unit is not None:
            key = SubElement(array, "InformationKey", name="UNITS_LABEL", location="vtkDataArray")
            key.text = unit

    def write(self, path: Path) -> None:
        with path.open("wb") as file:
            file.write(tostring(self._root).removesuffix(_END))
            file.write(b'<AppendedData encoding="raw">_')
            for block in self._blocks:
                file.write(block.nbytes.to_bytes(8, "little"))
                file.write(block.data)
            file.write(b"\n</AppendedData>" + _END)

    def _array(self, parent: Element, about: Mapping[str, str], values: np.ndarray) -> Element:
        kind, size = values.dtype.kind.replace("b", "u"), values.dtype.itemsize
        size = min(max(size, 4), 8) if kind == "f" else size
        self._blocks.append(np.ascontiguousarray(values, f"<{kind}{size}"))
        array = SubElement(
            parent,
            "DataArray",
            dict(about),
            type=f"{_TYPES[kind]}{8 * size}",
            NumberOfTuples=str(len(values)),
            NumberOfComponents=str(values.shape[1]),
            format="appended",
            offset=str(self._size),
        )
        self._size += 8 + self._blocks[-1].nbytes
        return array
