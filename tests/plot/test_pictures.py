"""Movies and stills, read back pixel by pixel."""

import dataclasses
import itertools
import os
import subprocess
import sys
import tracemalloc

import imageio_ffmpeg
import matplotlib
import numpy as np
import pytest
from PIL import Image, ImageSequence

import wavesim as ws
from wavesim.errors import WavesimError
from wavesim.plot import Colors, Water, animate, figure, stills
from wavesim.storage import FrameWriter, StorageError, open_frames

GREEN_ON_BLUE = Colors(cmap=matplotlib.colors.ListedColormap(["#0000ff", "#00ff00"]))


def read_gif(path):
    with Image.open(path) as gif:
        return [np.asarray(frame.convert("RGB")) for frame in ImageSequence.Iterator(gif)]


def read_mp4(path):
    reader = imageio_ffmpeg.read_frames(str(path))
    width, height = next(reader)["size"]
    return [np.frombuffer(frame, np.uint8).reshape(height, width, 3) for frame in reader]


def read(path):
    return read_mp4(path) if path.suffix == ".mp4" else read_gif(path)


def near(picture, color, tolerance=12):
    return np.abs(picture.astype(int) - color).max(axis=-1) <= tolerance


def centre_color(picture):
    return picture[len(picture) // 2, picture.shape[1] // 2 - 20].astype(int)


def left_block(mask):
    """The bounding box of the leftmost solid block, which leaves out the colour bar."""
    columns = np.flatnonzero(mask.sum(axis=0) > 50)
    columns = np.split(columns, np.flatnonzero(np.diff(columns) > 5) + 1)[0]
    rows = np.flatnonzero(mask[:, columns].mean(axis=1) > 0.5)
    return np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]


@pytest.mark.parametrize(
    ("draw", "name"), [(animate, "a.gif"), (animate, "a.mp4"), (stills, "a.png")]
)
@pytest.mark.parametrize("y_sign", [1, -1])
def test_x_runs_right_and_y_up_at_true_aspect(tmp_path, draw, name, y_sign):
    x, y = np.arange(10) * 4.0, np.arange(20.0)[::y_sign]
    frames = ((x[:, None] > 30) & (y < 5))[None]
    draw(frames, tmp_path / name, style=GREEN_ON_BLUE, axes={"x": x, "y": y})
    (picture,) = read(tmp_path / name)
    green = near(picture, (0, 255, 0), 60)
    green = green[left_block(green | near(picture, (0, 0, 255), 60))]
    height, width = green.shape
    rows, columns = np.nonzero(green)
    assert width / height == pytest.approx(2, rel=0.02)
    assert columns.mean() / width == pytest.approx(0.9, abs=0.01)
    assert rows.mean() / height == pytest.approx(0.875, abs=0.01)


@pytest.mark.parametrize("name", ["a.gif", "a.mp4"])
@pytest.mark.parametrize(
    ("values", "cmap", "tones"),
    [
        ([-1, 0, 2, 2, 4], "RdBu_r", [0.375, 0.5, 0.75, 0.75, 1]),
        ([1, 2, 5], "viridis", [0, 0.25, 1]),
    ],
    ids=["signed", "positive"],
)
def test_every_frame_is_kept_on_one_scale(tmp_path, name, values, cmap, tones):
    frames = ws.asarray(np.multiply.outer(values, np.full((5, 5), 1e-20)))
    colors = [centre_color(picture) for picture in read(animate(frames, tmp_path / name))]
    np.testing.assert_allclose(colors, matplotlib.colormaps[cmap](tones, bytes=True)[:, :3], atol=6)


@pytest.mark.parametrize("style", [Colors(), Water()])
def test_missing_values_are_grey_and_flat_fields_draw(tmp_path, style):
    frames = np.multiply.outer([0, np.nan, 0], np.ones((4, 4)))
    first, missing, last = map(centre_color, read(animate(frames, tmp_path / "a.gif", style=style)))
    np.testing.assert_allclose(missing, 127.5, atol=1)
    assert first.tolist() == last.tolist() != missing.tolist()


@pytest.mark.parametrize("style", [Colors(), Water()])
def test_a_run_that_nearly_overflowed_draws_as_any_other(tmp_path, style):
    frames = np.linspace(-1.5, 1.5, 24, dtype=np.float32).reshape(2, 4, 3)
    plain, huge = (
        [centre_color(p) for p in read(animate(frames * scale, tmp_path / "a.gif", style=style))]
        for scale in (1.0, 2.0**127)
    )
    np.testing.assert_allclose(huge, plain, atol=2)


def test_the_clock_runs_above_the_picture(tmp_path):
    first, second, third = read(animate(np.ones((3, 4, 4)), tmp_path / "a.gif", times=[1, 8, 1]))
    rows, _ = np.nonzero((first != second).any(axis=-1))
    assert 5 < rows.min() < rows.max() < 30
    np.testing.assert_array_equal(third, first)


def test_a_line_rises_with_its_values(tmp_path):
    frames = np.multiply.outer([0.0, 1.0, 3.0], np.ones(50))
    pictures = read(animate(frames, tmp_path / "a.gif"))
    low, middle, high = (near(p, (27, 102, 144), 40).sum(axis=1).argmax() for p in pictures)
    assert low > high
    assert (low - middle) / (low - high) == pytest.approx(1 / 3, abs=0.01)


def test_water_is_lit_from_the_upper_left_whatever_the_units(tmp_path):
    x = np.linspace(-1, 1, 40)
    hill = np.exp(-4 * (x[:, None] ** 2 + x**2))
    frames = np.stack([0 * hill, hill])
    flat, raised = read(animate(frames, tmp_path / "a.gif", style=Water()))
    water = left_block(flat[..., 1].astype(int) - flat[..., 0] > 10)
    light = (raised.astype(float) - flat)[water].mean(axis=-1)
    assert light[150:230, 150:230].mean() > 30
    assert light[270:350, 270:350].mean() < -15
    _, rescaled = read(animate(frames * 2.0**-100, tmp_path / "b.gif", style=Water()))
    np.testing.assert_array_equal(rescaled, raised)


def test_movies_keep_their_frame_rate(tmp_path):
    frames = np.arange(6.0)[:, None] * np.ones(4)
    with Image.open(animate(frames, tmp_path / "a.gif", fps=30)) as gif:
        assert gif.info["loop"] == 0
        assert sum(frame.info["duration"] for frame in ImageSequence.Iterator(gif)) == 200
    path = animate(frames, tmp_path / "-a: $b 100%d.mp4", fps=30)
    count, seconds = imageio_ffmpeg.count_frames_and_secs(path.rename(tmp_path / "a.mp4"))
    assert (count, seconds) == (6, pytest.approx(0.2, abs=0.04))
    with pytest.warns(UserWarning, match="at most 50"):
        animate(frames, tmp_path / "a.gif", fps=60)


def test_a_saved_field_is_streamed_with_its_labels(tmp_path):
    axes = {"east": np.arange(500) / 7, "north": np.arange(500) / 7}
    peaks = {}
    for count in (2, 22):
        values, times = np.ones((count, 500, 500)), np.arange(count) / 3
        fields = {"$u_$": ((500, 500), float)}
        with FrameWriter(tmp_path / "u.h5", fields=fields, axes=axes, times=times) as writer:
            for frame in values:
                writer.write({"$u_$": frame})
        with open_frames(writer.path) as saved:
            tracemalloc.start()
            animate(saved["$u_$"], tmp_path / "saved.gif")
            peaks[count] = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
    assert peaks[22] < peaks[2] + 2 * values[0].nbytes
    animate(values, tmp_path / "array.gif", name="$u_$", times=times, axes=axes)
    assert (tmp_path / "saved.gif").read_bytes() == (tmp_path / "array.gif").read_bytes()


class Interrupted:
    """A style that is interrupted at the third frame."""

    def fit(self, series):
        shader, calls = Water().fit(series), itertools.count()

        def tones(image):
            if next(calls) == 2:
                raise KeyboardInterrupt
            return shader.tones(image)

        return dataclasses.replace(shader, tones=tones)


@pytest.mark.parametrize(
    ("draw", "name"), [(animate, "a.gif"), (animate, "a.mp4"), (stills, "a.png")]
)
def test_an_interrupted_picture_leaves_the_earlier_one(tmp_path, draw, name):
    (tmp_path / name).write_text("earlier")
    with pytest.raises(KeyboardInterrupt):
        draw(np.ones((4, 3, 3)), tmp_path / name, style=Interrupted())
    assert os.listdir(tmp_path) == [name]
    assert (tmp_path / name).read_text() == "earlier"


def test_a_failing_encoder_is_reported(tmp_path, monkeypatch):
    # Python rejects ffmpeg's arguments and exits, as a broken ffmpeg would.
    monkeypatch.setattr(imageio_ffmpeg, "get_ffmpeg_exe", lambda: sys.executable)
    with pytest.raises(StorageError, match="ffmpeg could not write"):
        animate(np.ones((4, 3, 3)), tmp_path / "a.mp4")
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"frames": np.ones(3)}, r"\(time, x\) or"),
        ({"frames": np.ones((2, 3, 3, 3, 3))}, "at most three"),
        ({"at": {"z": 0}}, r"axes \['x', 'y'\]"),
        ({"at": {"x": 0, "y": 0}}, "leave at least one"),
        ({"at": {"x": 2.6}}, "from 0 to 2, not 2.6"),
        ({"units": "m"}, "dict by name"),
        ({"times": [0, np.nan]}, "not finite"),
        ({"frames": np.ones((0, 3))}, "nothing to draw"),
        ({"frames": [[1, 2], [3]]}, "differ in shape"),
        ({"frames": np.full((2, 3), "a")}, "Pass numbers"),
        ({"frames": np.full((2, 3), np.nan)}, "NaN"),
        ({"frames": np.ones((2, 3)), "style": Water()}, "Water needs"),
        ({"path": "a.avi"}, r"\.gif or \.mp4"),
        ({"fps": 0}, "fps"),
        ({"style": "water"}, r"Water\(\)"),
        ({"times": [0]}, "2 frames"),
        ({"axes": {"x": [0, 1, 2]}}, "do not match"),
        ({"axes": {"x": [0, 1, 5], "y": [0, 1, 2]}}, "evenly spaced"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(tmp_path, monkeypatch, changes, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(WavesimError, match=message):
        animate(**{"frames": np.ones((2, 3, 3)), "path": "a.gif", **changes})
    assert os.listdir() == []


@pytest.mark.parametrize(
    ("style", "options"),
    [(Colors, {"cmap": "nope"}), (Colors, {"limits": (1, 0)}), (Water, {"steepness": -1})],
)
def test_bad_styles_are_refused(style, options):
    with pytest.raises(WavesimError, match=r"nope|limits|steepness"):
        style(**options)


def test_a_figure_has_the_size_asked_for(tmp_path):
    with figure(tmp_path / "a.png", size=(3, 2)) as sheet:
        sheet.set_facecolor("red")
    np.testing.assert_array_equal(read(tmp_path / "a.png"), np.full((1, 200, 300, 3), (255, 0, 0)))


def test_the_users_matplotlib_is_left_alone(tmp_path):
    program = """
import sys
import wavesim as ws
ws.storage
assert not {"matplotlib", "h5py"} & set(sys.modules)
import matplotlib
matplotlib.use("svg")
matplotlib.rcParams["font.size"] = 31
ws.plot.animate([[1, 2]], "a.gif")
ws.plot.stills([[1, 2]], "a.png")
assert (matplotlib.get_backend(), matplotlib.rcParams["font.size"]) == ("svg", 31)
assert "matplotlib.pyplot" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
