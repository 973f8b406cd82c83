"""Files: nested values saved whole, and the frames of a run streamed to disk."""

from wavesim.storage.atomic import PathLike, atomic_path, claim, partial_path
from wavesim.storage.errors import MissingFileError, StorageError
from wavesim.storage.fingerprints import Fingerprint, digest, fingerprint, has_state
from wavesim.storage.frame_reader import SavedField, SavedFrames, open_frames
from wavesim.storage.frame_writer import FrameWriter, save_frames
from wavesim.storage.interrupts import Interrupts
from wavesim.storage.paraview import export_vtk
from wavesim.storage.trees import load, save

__all__ = [
    "Fingerprint",
    "FrameWriter",
    "Interrupts",
    "MissingFileError",
    "PathLike",
    "SavedField",
    "SavedFrames",
    "StorageError",
    "atomic_path",
    "claim",
    "digest",
    "export_vtk",
    "fingerprint",
    "has_state",
    "load",
    "open_frames",
    "partial_path",
    "save",
    "save_frames",
]
