"""Exporting frames as VTKHDF image data, which ParaView and VTK read as a series in time."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from wavesim.storage.atomic import PathLike, atomic_path
from wavesim.storage.container import create_file
from wavesim.storage.errors import StorageError
from wavesim.storage.frame_reader import SavedField, SavedFrames, open_frames

if TYPE_CHECKING:
    import h5py

_SUFFIXES = (".vtkhdf", ".hdf")
_UNEVEN = 1e-3  # of the spacing


def export_vtk(
    source: PathLike, path: PathLike | None = None, *, fields: str | Sequence[str] | None = None
) -> Path:
    """Write a file of frames as one `.vtkhdf` file for ParaView, and return its path.

    `path` defaults to `source` with that suffix, and `fields` to all that lie on the grid. A field
    on cell faces is averaged to the cells' centres, and a complex one is split in two. Frames are
    copied one at a time.
    """
    target = Path(source).with_suffix(_SUFFIXES[0]) if path is None else Path(path)
    if target.suffix not in _SUFFIXES:
        raise StorageError(f"ParaView knows this format by its suffix. End {target} in .vtkhdf.")
    with open_frames(source) as saved:
        if target.exists() and target.samefile(source):
            raise StorageError(f"The export would replace {source} itself. Name another file.")
        axes = {name: x for name, x in saved.axes.items() if not name.endswith("_face")}
        chosen = _chosen(saved, [fields] if isinstance(fields, str) else fields, list(axes))
        size = sum(int(np.prod(field.shape)) * max(field.dtype.itemsize, 4) for field in chosen)
        with (
            atomic_path(target, suffix=".tmp") as temporary,
            create_file(temporary, "export", size + saved.times.nbytes) as file,
        ):
            root = _image(file, axes, saved)
            for field in chosen:
                _copy(field, root["PointData"], list(axes))
    return target


def _chosen(saved: SavedFrames, names: Sequence[str] | None, axes: list[str]) -> list[SavedField]:
    def on_grid(field: SavedField) -> bool:
        own = [name.removesuffix("_face") for name in field.axes]
        return 1 <= len(axes) <= 3 and own[-len(axes) :] == axes and len(own) <= len(axes) + 1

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


def _image(file: h5py.File, axes: Mapping[str, np.ndarray], saved: SavedFrames) -> h5py.Group:
    """The group that describes the grid and the times."""
    extent, origin, spacing = np.zeros((3, 2), np.int64), np.zeros(3), np.ones(3)
    for k, (name, x) in enumerate(axes.items()):
        extent[k, 1], origin[k] = len(x) - 1, x[0]
        if len(x) > 1:
            even, spacing[k] = np.linspace(float(x[0]), float(x[-1]), len(x), retstep=True)
            if not np.abs(x - even).max() < _UNEVEN * abs(spacing[k]):
                raise StorageError(
                    f"The axis {name!r} of {saved.path} is not evenly spaced, as an image's must "
                    "be. Resample it, or read it with xarray."
                )
    root = file.create_group("VTKHDF")
    root.attrs["Version"] = [2, 0]
    root.attrs["Type"] = np.bytes_("ImageData")
    root.attrs["WholeExtent"] = extent.ravel()
    root.attrs["Origin"] = origin
    root.attrs["Spacing"] = np.abs(spacing)
    root.attrs["Direction"] = np.diag(np.sign(spacing)).ravel()
    steps = root.create_group("Steps")
    steps.attrs["NSteps"] = len(saved.times)
    steps["Values"] = saved.times.astype(np.float64)
    root.create_group("PointData")
    return root


def _copy(field: SavedField, group: h5py.Group, axes: list[str]) -> None:
    for number, frame in enumerate(field):
        for axis, name in enumerate(field.axes):
            if name.endswith("_face"):
                rows = np.moveaxis(frame, axis, 0)
                frame = np.moveaxis((rows[1:] + rows[:-1]) / 2, 0, axis)
        # VTK runs through x fastest, and through a vector's components faster still.
        frame = frame.T.reshape((1,) * (3 - len(axes)) + frame.shape[::-1])
        parts = {field.name: frame}
        if frame.dtype.kind == "c":
            parts = {f"{field.name}_real": frame.real, f"{field.name}_imag": frame.imag}
        for name, part in parts.items():
            if not number:
                known = part.dtype.kind in "iu" or part.dtype.itemsize in (4, 8)
                group.create_dataset(name, (len(field), *part.shape), part.dtype if known else "f4")
            group[name][number] = part.astype(group[name].dtype)
