"""Logs for TensorBoard, with the names that `tf.summary` gives them. They need tensorboardX."""

import contextlib
import functools
import io
import operator
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple, Self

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

Entries = list[dict[str, Any]]
_GRAPH_VERSION = 22


class _Target(NamedTuple):
    writer: SummaryWriter | None = None
    step: Any = None
    in_trace: bool = False  # Chosen by compiled code itself, rather than by whoever calls it.


_NOWHERE = _Target()
_default: ContextVar[_Target] = ContextVar("wavesim.summary", default=_NOWHERE)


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
        token = _default.set(_Target(self, step, ws.is_tracing()))
        try:
            yield self
        finally:
            _default.reset(token)

    def set_as_default(self, step: Any = None) -> None:
        """Send this thread's summaries here from now on."""
        if ws.is_tracing():
            raise TracingError("In compiled code, use `with writer.as_default():` instead.")
        _default.set(_Target(self, step))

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


def _writer(target: _Target) -> SummaryWriter:
    if target.writer is None:
        raise SummaryError(
            "There is nowhere to log. Use `with ws.summary.create_file_writer(dir).as_default():`."
        )
    return target.writer


def _log(encode: Callable[[str, np.ndarray], Entries], name: str, data: Any, step: Any) -> None:
    """Write what `encode` makes of the values: now, or each time compiled code gets here."""
    tensor, chosen, inherited = ws.asarray(data), _default.get(), step is None
    if not isinstance(name, str) or not name or tensor.dtype.kind == "c":
        raise SummaryError(
            f"A summary takes a name and then real numbers, not {name!r:.40} and {tensor.dtype}."
        )

    def write(values: ws.Tensor, step: Any) -> None:
        target = chosen if chosen.in_trace else _default.get()
        writer = _writer(target)
        if inherited and target.step is not chosen.step:
            step = target.step
            if isinstance(step, ws.Variable):  # Compiled code may have moved it on.
                raise SummaryError(f"The default step changed to {step.label}. Pass it as step=.")
        try:
            step = operator.index(step)
        except TypeError:
            raise SummaryError(f"The step of {name!r} must be an integer, not {step!r}.") from None
        writer._write(step=step, summary={"value": encode(name, values.numpy())})

    ws.callback(write, tensor, chosen.step if inherited else step)


def scalar(name: str, data: Any, step: Any = None) -> None:
    """Log one number, which TensorBoard keeps as float32."""
    _log(_scalar, name, data, step)


def _scalar(name: str, values: np.ndarray) -> Entries:
    if values.size != 1:
        raise ShapeError(f"{name!r} has shape {values.shape}. Log its mean, or a histogram.")
    return [{"tag": name, "simple_value": float(values.item())}]


def histogram(name: str, data: Any, step: Any = None, *, buckets: int = 30) -> None:
    """Log how the values of `data` are spread over `buckets` equal ranges."""
    _log(functools.partial(_histogram, buckets), name, data, step)


def _histogram(buckets: int, name: str, values: np.ndarray) -> Entries:
    values = values.astype(float).ravel()
    if not values.size or not np.isfinite(values).all() or buckets < 1:
        raise SummaryError(f"The histogram {name!r} needs finite values and at least one bucket.")
    edges = np.linspace(values.min(), values.max(), buckets + 1)
    counts = np.histogram(values, edges)[0]
    totals = {"num": values.size, "sum": values.sum(), "sum_squares": values @ values}
    # The format has only right edges, so an empty bucket marks the left one.
    shares = {"bucket_limit": edges.tolist(), "bucket": [0, *counts.tolist()]}
    return [{"tag": name, "histo": {"min": edges[0], "max": edges[-1], **totals, **shares}}]


def image(name: str, data: Any, step: Any = None, *, max_outputs: int = 3) -> None:
    """Log the first `max_outputs` of pictures shaped (count, height, width, 1 to 4 channels).

    One picture may be (height, width). Values are uint8, or floats from 0 to 1.
    """
    pictures = ws.asarray(data)
    pictures = pictures[None, ..., None] if pictures.ndim == 2 else pictures
    if pictures.ndim != 4 or not pictures.size or pictures.shape[-1] > 4:
        raise ShapeError(
            f"The images {name!r} have shape {pictures.shape}, not (count, height, width, "
            "channels) with 1 to 4 channels. Add a missing axis with x[None] or x[..., None]."
        )
    _log(_images, name, pictures[:max_outputs], step)


def _images(name: str, values: np.ndarray) -> Entries:
    from PIL import Image

    if values.dtype != np.uint8:
        if not ((values >= 0) & (values <= 1)).all():
            raise SummaryError(
                f"The images {name!r} run from {values.min():.4g} to {values.max():.4g}. "
                "Scale or clip them to lie from 0 to 1, or pass uint8."
            )
        values = np.rint(255.0 * values).astype(np.uint8)
    count, height, width, channels = values.shape
    size, entries = {"height": height, "width": width, "colorspace": channels}, []
    for number, pixels in enumerate(values):
        png = io.BytesIO()
        Image.fromarray(pixels[..., 0] if channels == 1 else pixels).save(png, "PNG")
        tag = name if count == 1 else f"{name}/{number}"
        entries.append({"tag": tag, "image": {"encoded_image_string": png.getvalue(), **size}})
    return entries


def graph(graph: Any) -> None:
    """Log a `ws.Graph`, such as `compiled.graph(*arguments)`, for the Graphs tab."""
    writer = _writer(_default.get())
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
