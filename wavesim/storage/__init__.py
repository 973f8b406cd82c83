"""Files: nested values saved whole, and the frames of a run streamed to disk."""

from wavesim.storage.atomic import PathLike, atomic_path
from wavesim.storage.errors import StorageError
from wavesim.storage.frame_reader import SavedField, SavedFrames, open_frames
from wavesim.storage.frame_writer import FrameWriter
from wavesim.storage.trees import load, save

__all__ = [
    "FrameWriter",
    "PathLike",
    "SavedField",
    "SavedFrames",
    "StorageError",
    "atomic_path",
    "load",
    "open_frames",
    "save",
]
