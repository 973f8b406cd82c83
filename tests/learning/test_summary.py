"""Logs, as TensorBoard's own reader sees them."""

import io

import numpy as np
import pytest
from PIL import Image

import wavesim as ws
from wavesim import summary
from wavesim.summary import SummaryError

pytest.importorskip("tensorboardX")


def read(folder):
    reader = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    return reader.EventAccumulator(str(folder), {"histograms": 0}).Reload()


def test_tensorboard_reads_scalars_histograms_and_images(tmp_path, rng):
    values, picture = rng.normal(size=100), rng.random((4, 6))
    with summary.create_file_writer(tmp_path).as_default(step=ws.Variable(7)):
        summary.scalar("loss (m/s)", 0.5, step=0)
        summary.histogram("weights", values, buckets=5)
        summary.histogram("zeros", np.zeros(3))
        summary.image("field", picture)
    with summary.create_file_writer(tmp_path).as_default():  # It must not replace the first.
        summary.scalar("loss (m/s)", ws.asarray(0.25), step=8)
    logs = read(tmp_path)
    assert [(e.step, e.value) for e in logs.Scalars("loss (m/s)")] == [(0, 0.5), (8, 0.25)]
    (event,) = logs.Histograms("weights")
    assert (event.step, event.histogram_value.bucket[1:]) == (7, [*np.histogram(values, 5)[0]])
    assert sum(logs.Histograms("zeros")[0].histogram_value.bucket) == 3
    pixels = Image.open(io.BytesIO(logs.Images("field")[0].encoded_image_string))
    np.testing.assert_allclose(np.asarray(pixels) / 255, picture, atol=0.002)


def test_compiled_code_logs_on_every_trip_to_the_writer_of_each_call(tmp_path):
    step, own = ws.Variable(0), summary.create_file_writer(tmp_path / "own")

    @ws.function
    def run(x):
        for _ in ws.range(2):
            x = 2 * x
            step.assign_add(1)
            summary.scalar("x", x)
        with own.as_default():
            summary.scalar("x", x, step=step)

    for name, default in (("first", step), ("second", 9)):
        with summary.create_file_writer(tmp_path / name).as_default(default):
            run(1.0)
    logs = {f.name: [(e.step, e.value) for e in read(f).Scalars("x")] for f in tmp_path.iterdir()}
    assert logs == {"first": [(1, 2), (2, 4)], "second": [(9, 2), (9, 4)], "own": [(2, 4), (4, 4)]}
    assert run.trace_count == 1
    with pytest.raises(SummaryError, match="nowhere to log"):
        run(1.0)


def test_nothing_is_dropped_in_silence(tmp_path):
    with pytest.raises(SummaryError, match="nowhere to log"):
        summary.scalar("loss", 1.0, step=0)
    with summary.create_file_writer(tmp_path).as_default() as writer:
        with pytest.raises(SummaryError, match="step"):
            summary.scalar("loss", 1.0)
        with pytest.raises(SummaryError, match="from 0 to 1"):
            summary.image("field", np.full((2, 2), 2.0), step=0)
        writer.close()
        with pytest.raises(SummaryError, match="closed"):
            summary.scalar("loss", 1.0, step=0)
