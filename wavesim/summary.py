"""Logs for TensorBoard, with the names that `tf.summary` gives them. They need tensorboardX."""

import contextlib
import io
import operator
import secrets
import threading
import time
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Self

import numpy as np

import wavesim as ws
from wavesim.errors import ShapeError, TracingError, WavesimError
from wavesim.storage import PathLike
from wavesim.storage.errors import writing_errors

__all__ = [
    "SummaryError",
    "SummaryWriter",
    "create_file_writer",
    "graph",
    "histogram",
    "image",
    "scalar",
]

_GRAPH_VERSION = 22
_default: ContextVar[tuple["SummaryWriter", Any] | None] = ContextVar("summary", default=None)


class SummaryError(WavesimError, ValueError):
    """A summary that cannot be written."""


class SummaryWriter:
    """A new file of events in the folder `logdir`. Each summary is written out at once."""

    def __init__(self, logdir: PathLike) -> None:
        try:
            from tensorboardX.record_writer import RecordWriter
        except ImportError:
            raise SummaryError(
                'Summaries need tensorboardX: pip install "wavesim-autodiff[tensorboard]".'
            ) from None
        # Absolute, so that no name is taken for a bucket. Unique, so that no run replaces another.
        name = f"events.out.tfevents.{time.time():.6f}.{secrets.token_hex(4)}"
        self.path, self._lock = Path(logdir).absolute() / name, threading.Lock()
        with writing_errors(self.path):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._records = RecordWriter(str(self.path))
        self._write(file_version="brain.Event:2")

    def _write(self, **fields: Any) -> None:
        from tensorboardX.proto.event_pb2 import Event

        with self._lock, writing_errors(self.path):
            if self._records is None:
                raise SummaryError(f"The writer of {self.path.parent} is closed. Make a new one.")
            self._records.write(Event(wall_time=time.time(), **fields).SerializeToString())
            self._records.flush()

    @contextlib.contextmanager
    def as_default(self, step: Any = None) -> Iterator[Self]:
        """Send summaries here inside a `with` block. `step` serves those that give none."""
        token = _default.set((self, step))
        try:
            yield self
        finally:
            _default.reset(token)

    def set_as_default(self, step: Any = None) -> None:
        """Send this thread's summaries here from now on."""
        _default.set((self, step))

    def flush(self) -> None:
        """Nothing is ever waiting, so this does nothing."""

    def close(self) -> None:
        """Close the file."""
        with self._lock:
            if self._records is not None:
                self._records.close()
            self._records = None


def create_file_writer(logdir: PathLike) -> SummaryWriter:
    """A `SummaryWriter` for the folder that `tensorboard --logdir` is given."""
    return SummaryWriter(logdir)


def _current() -> tuple[SummaryWriter, Any]:
    if ws.is_tracing():
        raise TracingError(
            "A summary in compiled code would be written once, when the code is traced. Return "
            "the value or keep it in a ws.metrics.Mean, and log it outside."
        )
    if (chosen := _default.get()) is None:
        raise SummaryError(
            "There is nowhere to log. Use `with ws.summary.create_file_writer(dir).as_default():`."
        )
    return chosen


def _values(name: str, data: Any) -> np.ndarray:
    _current()
    values = ws.asarray(data).numpy()
    if not isinstance(name, str) or not name or values.dtype.kind == "c":
        raise SummaryError(
            f"A summary takes a name and then real numbers, not {name!r:.40} and {values.dtype}."
        )
    return values


def _log(tag: str, step: Any, **value: Any) -> None:
    writer, default_step = _current()
    try:
        step = operator.index(default_step if step is None else step)
    except TypeError:
        raise SummaryError(f"The step of {tag!r} must be a whole number, not {step!r}.") from None
    writer._write(step=step, summary={"value": [{"tag": tag, **value}]})


def scalar(name: str, data: Any, step: Any = None) -> None:
    """Log one number, which TensorBoard keeps as float32."""
    values = _values(name, data)
    if values.size != 1:
        raise ShapeError(f"{name!r} has shape {values.shape}. Log its mean, or a histogram.")
    _log(name, step, simple_value=float(values.item()))


def histogram(name: str, data: Any, step: Any = None, *, buckets: int = 30) -> None:
    """Log how the values of `data` are spread over `buckets` equal ranges."""
    values = _values(name, data).astype(float).ravel()
    if not values.size or not np.isfinite(values).all() or buckets < 1:
        raise SummaryError(f"The histogram {name!r} needs finite values and at least one bucket.")
    edges = np.linspace(values.min(), values.max(), buckets + 1)
    counts = np.histogram(values, edges)[0]
    totals = {"num": values.size, "sum": values.sum(), "sum_squares": values @ values}
    # The format has only right edges, so an empty bucket marks the left one.
    shares = {"bucket_limit": edges.tolist(), "bucket": [0, *counts.tolist()]}
    _log(name, step, histo={"min": edges[0], "max": edges[-1], **totals, **shares})


def image(name: str, data: Any, step: Any = None, *, max_outputs: int = 3) -> None:
    """Log the first `max_outputs` of pictures shaped (count, height, width, 1 to 4 channels).

    One picture may be (height, width). Values are uint8, or floats from 0 to 1.
    """
    from PIL import Image

    values = _values(name, data)
    values = values[None, ..., None] if values.ndim == 2 else values
    if values.ndim != 4 or not values.size or values.shape[-1] > 4:
        raise ShapeError(
            f"The images {name!r} have shape {values.shape}, not (count, height, width, channels) "
            "with 1 to 4 channels. Add a missing axis with x[None] or x[..., None]."
        )
    values = values[:max_outputs]
    if values.dtype != np.uint8:
        if not ((values >= 0) & (values <= 1)).all():
            raise SummaryError(
                f"The images {name!r} run from {values.min():.4g} to {values.max():.4g}. "
                "Scale or clip them to lie from 0 to 1, or pass uint8."
            )
        values = np.rint(255.0 * values).astype(np.uint8)
    _, height, width, channels = values.shape
    for number, pixels in enumerate(values):
        png = io.BytesIO()
        Image.fromarray(pixels[..., 0] if channels == 1 else pixels).save(png, "PNG")
        size = {"height": height, "width": width, "colorspace": channels}
        tag = name if len(values) == 1 else f"{name}/{number}"
        _log(tag, step, image={"encoded_image_string": png.getvalue(), **size})


def graph(graph: Any) -> None:
    """Log a `ws.Graph`, such as `compiled.graph(*arguments)`, for the Graphs tab."""
    writer, _ = _current()
    from tensorboardX.proto.graph_pb2 import GraphDef

    if not hasattr(graph, "operations"):
        raise SummaryError(
            f"Pass a ws.Graph, such as compiled.graph(*arguments), not a {type(graph).__name__}."
        )
    message = GraphDef(versions={"producer": _GRAPH_VERSION})
    for operation in graph.operations:
        inputs = [source.name for source in operation.inputs]
        node = message.node.add(name=operation.name, op=operation.op, input=inputs)
        node.attr["dtype"].s = str(operation.dtype).encode()
        sizes = [{"size": -1 if size is None else size} for size in operation.shape or ()]
        node.attr["_output_shapes"].list.shape.add(dim=sizes, unknown_rank=operation.shape is None)
    writer._write(graph_def=message.SerializeToString())
