"""Seismic traces in SEG-Y files."""

import os
import warnings
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from wavesim.readers.errors import ReadError, printable
from wavesim.readers.files import PathLike, opened

_HEADERS = 3600  # bytes
_FORMAT_AT = 3224
_FORMATS = (1, 2, 3, 5, 6, 8, 9, 10, 11, 12, 16)  # those that segyio decodes


@dataclass(frozen=True, repr=False)
class Traces:
    """The traces of a SEG-Y file, in the file's order and its own unit of length.

    Attributes:
        data: The samples as `(time, trace)`, like the record of `Probes`.
        dt: The time between samples in s.
        delays: The time of each trace's first sample in s.
        sources: Each trace's source as `(x, y)`, with the header's scale applied.
        receivers: Each trace's receiver, likewise.
        offsets: Each trace's distance from its source, as its header states it.
        shots: Each trace's field record number.
    """

    data: np.ndarray
    dt: float
    delays: np.ndarray
    sources: np.ndarray
    receivers: np.ndarray
    offsets: np.ndarray
    shots: np.ndarray

    @property
    def times(self) -> np.ndarray:
        """The time of each row of `data` in s, if all the traces start together."""
        if np.ptp(self.delays):
            raise ReadError(
                f"The traces start between {self.delays.min():g} and {self.delays.max():g} s, so "
                "they share no times. Use delays and dt."
            )
        return self.delays[0] + self.dt * np.arange(len(self.data))

    def __repr__(self) -> str:
        samples, count = self.data.shape
        return f"<Traces: {count:,} of {samples:,} samples, {self.dt:g} s apart>"


def read_segy(path: PathLike, *, dt: float | None = None) -> Traces:
    """The traces of a SEG-Y file in either byte order, whether it holds gathers or a cube.

    Args:
        path: The file. Reading it needs the `segy` extra.
        dt: The time between samples in s, for a file whose headers give none or disagree.
    """
    source = printable(path)
    if dt is not None and not 0 < dt < np.inf:
        raise ReadError(f"dt is the time between samples in s, so it cannot be {dt!r}.")
    try:
        import segyio
    except ImportError as error:
        raise ReadError(f"Reading {source} needs segyio. Run `pip install segyio`.") from error
    order = _byte_order(path, source)
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            segyio.open(os.fspath(path), ignore_geometry=True, endian=order) as file,
        ):
            return _traces(file, segyio, source, dt)
    except ReadError:
        raise
    except (OSError, RuntimeError, IndexError, ValueError) as error:
        raise ReadError(
            f"{source} is cut off, or its traces differ in length ({error}). Copy it again."
        ) from error


def _byte_order(path: PathLike, source: str) -> Literal["big", "little"]:
    """The order in which the code of the samples' format makes sense."""
    with opened(path) as file:
        headers = file.read(_HEADERS)
    if len(headers) < _HEADERS:
        raise ReadError(
            f"{source} has {len(headers):,} bytes, and SEG-Y's headers alone take {_HEADERS:,}. "
            "Copy it again."
        )
    code = headers[_FORMAT_AT : _FORMAT_AT + 2]
    if int.from_bytes(code, "big") in _FORMATS:
        return "big"
    if int.from_bytes(code, "little") in _FORMATS:
        return "little"
    raise ReadError(
        f"{source} is not SEG-Y that can be read: its sample format is {int.from_bytes(code)}, and "
        f"the known ones are {_FORMATS}. For samples with no headers, use read_raw."
    )


def _traces(file: Any, segyio: Any, source: str, dt: float | None) -> Traces:
    def header(name: str) -> np.ndarray:
        return file.attributes(getattr(segyio.TraceField, name))[:].astype(np.int64)

    def scaled(scalar: str, *names: str) -> np.ndarray:
        by = header(scalar)[:, None]  # a negative scalar divides, and zero means one
        return np.column_stack([*map(header, names)]) * np.maximum(by, 1) / np.maximum(-by, 1)

    if dt is None:
        # segyio would assume 4 ms. The fields are unsigned microseconds.
        stated = np.append(header("TRACE_SAMPLE_INTERVAL"), file.bin[segyio.BinField.Interval])
        intervals = sorted(set((stated % 2**16).tolist()) - {0})
        if len(intervals) != 1:
            said = f"sample intervals of {intervals[:5]} µs" if intervals else "no sample interval"
            raise ReadError(
                f"The headers of {source} give {said}. Pass the right one in s, as in",
                ("dt", intervals[0] / 1e6 if intervals else 0.004),
            )
        dt = intervals[0] / 1e6
    samples = file.trace.raw[:]
    return Traces(
        data=samples.T.astype(np.promote_types(samples.dtype, np.float32), order="C"),
        dt=float(dt),
        delays=scaled("ScalarTraceHeader", "DelayRecordingTime")[:, 0] / 1000,
        sources=scaled("SourceGroupScalar", "SourceX", "SourceY"),
        receivers=scaled("SourceGroupScalar", "GroupX", "GroupY"),
        offsets=header("offset"),
        shots=header("FieldRecord"),
    )
