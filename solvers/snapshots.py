"""Writing a run's fields to a file as it goes."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import wavesim as ws

from .boundaries import AXES
from .errors import SetupError
from .grid import Grid
from .timeline import Timeline
from .values import State, choose, whole_number

if TYPE_CHECKING:
    from wavesim.storage import FrameWriter, PathLike, SavedFrames


class Snapshots:
    """An HDF5 file of `fields` (by default all) at the start and after each `every` steps.

    Each field is a dataset (time, x, y, z) with dimension scales. `attributes` holds strings and
    numbers to keep with them.
    """

    def __init__(
        self,
        path: "PathLike",
        *,
        fields: str | Sequence[str] | None = None,
        every: int = 1,
        attributes: Mapping[str, Any] | None = None,
    ) -> None:
        self.path = Path(path)
        self.fields = (fields,) if isinstance(fields, str) else fields and tuple(fields)
        if fields is not None and not fields:
            raise SetupError("Snapshots needs at least one field. Leave fields= out for all.")
        self.every = whole_number(every, "every", 1)
        self.attributes = dict(attributes or {})

    def __repr__(self) -> str:
        return f"Snapshots({str(self.path)!r}, fields={self.fields}, every={self.every})"

    def select(self, fields: Sequence[str]) -> list[str]:
        """Those of an equation's fields that are to be written."""
        return [choose(name, fields, "field") for name in self.fields or fields]

    def writer(
        self, grid: Grid | None, frame: State, timeline: Timeline, about: Mapping[str, Any]
    ) -> "FrameWriter":
        """A writer for frames like `frame`."""
        return ws.storage.FrameWriter(
            self.path,
            fields={name: (field.shape, field.dtype) for name, field in frame.items()},
            axes={} if grid is None else dict(zip(AXES, grid.axes, strict=False)),
            times=timeline.every(self.every),
            attributes={**about, "dt": timeline.dt, "every": self.every, **self.attributes},
        )


def open_snapshots(path: "PathLike") -> "SavedFrames":
    """Open a file of `Snapshots`. Index it by field, and the field by frame, to read as needed."""
    return ws.storage.open_frames(path)
