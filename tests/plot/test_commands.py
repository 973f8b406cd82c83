"""`wavesim info` and `wavesim render`, and what notebooks show."""

import base64
import os
import re
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image

import wavesim as ws
from wavesim import cli
from wavesim import solvers as pde
from wavesim.storage import FrameWriter, open_frames

AXES = {"x": np.arange(4) / 2, "y": np.arange(3.0), "z": np.array([0, 1.0])}
VOLUME = np.arange(24.0).reshape(4, 3, 2)


def write_frames(path, count=3, **attributes):
    fields = {"u": (VOLUME.shape, np.float32), "v": (VOLUME.shape, float), "total": ((), float)}
    options = {"axes": AXES, "times": [0, 0.5, 1], "units": {"u": "Pa", "time": "s"}}
    with FrameWriter(path, fields=fields, attributes=attributes, **options) as writer:
        for frame in range(count):
            writer.write({"u": VOLUME * frame, "v": frame - VOLUME, "total": frame})


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_frames("run.h5", damping=0.04)


def info(path, capsys):
    assert cli.main(["info", path]) == 0
    return re.sub(" +", " ", capsys.readouterr().out)


def test_info_describes_frames(capsys):
    text = info("run.h5", capsys)
    assert text.startswith("run.h5: 3 frames\n")
    assert "u float32 (time: 3, x: 4, y: 3, z: 2), 0 to 46 Pa in the last frame" in text
    assert "time 3 from 0 to 1 s, 0.5 apart" in text and "damping 0.04" in text
    assert f"wavesim {ws.__version__}" in text
    write_frames("short.h5", count=1)
    assert "1 frame of a run that has not finished" in info("short.h5", capsys)


def test_info_describes_values(capsys):
    weights = [ws.Variable(np.arange(12.0).reshape(3, 4)), np.array([np.nan, *range(9)])]
    ws.save("state.h5", {"net": {"weights": weights}, "step": 40, "note": "first", "none": {}})
    text = info("state.h5", capsys)
    assert "net.weights[0] variable float64 (3, 4), 0 to 11\n" in text
    assert "net.weights[1] float64 (10,), 0 to 8 and 1 not finite\n" in text
    assert "step 40\n note first\n none {}\n" in text
    ws.save("many.h5", dict.fromkeys(range(5000), 1))
    assert len(info("many.h5", capsys).splitlines()) < 220


def test_info_describes_a_checkpoint(capsys):
    simulation = pde.Simulation(pde.Diffusion(pde.Grid(8, spacing=1.0)), dt=0.25)
    with ws.options(eager=True):
        simulation.run({"u": 1.0}, steps=6, checkpoint=pde.Checkpoint("restart.h5"))
    text = info("restart.h5", capsys)
    assert text.startswith("restart.h5: simulation checkpoint\n")
    assert "step 6 of 6\n time 1.5\n" in text


def test_info_describes_the_checkpoint_of_a_fit(capsys):
    with ws.options(eager=True):
        ws.fit(lambda level: level - np.arange(5.0), {"level": 7.5}, checkpoint="fit.h5")
    text = info("fit.h5", capsys)
    assert text.startswith("fit.h5: fit checkpoint\n\nState\n")
    assert "'level' 7.5" in text.partition("Set-up")[2]


def test_text_from_a_file_stays_text(capsys):
    ws.save("odd.h5", {"<b>\x1b[2J": "<script>\x07\n"})
    assert r"<b>\x1b[2J <script>\x07\n" in info("odd.h5", capsys)
    page = ws.plot.describe("odd.h5")._repr_html_()
    assert "&lt;script&gt;" in page and "<script" not in page and "<b>" not in page


def test_render_passes_on_its_options(capsys):
    look = "--field v --at y=2 --limits -1e1 5 --cmap magma --y-down --fps 10"
    assert cli.main(["render", "run.h5", "-o", "new/a.gif", *look.split()]) == 0
    assert "new/a.gif" in capsys.readouterr().out
    frames = np.arange(3)[:, None, None, None] - VOLUME
    style = ws.plot.Colors(cmap="magma", limits=(-10, 5))
    labels = {"name": "v", "times": [0, 0.5, 1], "axes": AXES, "units": {"time": "s"}}
    ws.plot.animate(frames, "b.gif", fps=10, style=style, at={"y": 2}, y_down=True, **labels)
    assert Path("new/a.gif").read_bytes() == Path("b.gif").read_bytes()


@pytest.mark.parametrize("field", ["u", "total"])
def test_render_draws_stills_and_traces(field):
    assert cli.main(["render", "run.h5", "--field", field, "-o", "a.png"]) == 0
    with Image.open("a.png") as picture:
        assert np.ptp(np.asarray(picture.convert("RGB")), axis=-1).max() > 100  # it has colour


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("info nothing.h5", "no file"),
        ("info text.h5", "not an HDF5 file"),
        ("info cut.h5", "cut off"),
        ("info foreign.h5", "did not write"),
        ("info newer.h5", "Upgrade"),
        ("render values.h5 -o a.mp4", "not a frames file"),
        ("render run.h5 -o a.avi", r"\.gif, \.mp4, \.png"),
        ("render run.h5 -o a.mp4 --field w", "no field 'w', only"),
        ("render run.h5 -o a.mp4 --field total", r"Write a \.png"),
        ("render run.h5 -o a.mp4 --at z=7", "from 0 to 1"),
        ("render run.h5 -o a.mp4 --fps nan", "fps"),
        ("render run.h5 -o a.mp4 --water --cmap gray", "Leave out --cmap"),
        ("render run.h5 -o link.mp4", "holds the frames"),
    ],
)
def test_a_mistake_is_one_line(command, message, capsys):
    Path("text.h5").write_text("text")
    Path("cut.h5").write_bytes(Path("run.h5").read_bytes()[:3000])
    Path("link.mp4").symlink_to("run.h5")
    h5py.File("foreign.h5", "w").close()
    for name in ("values.h5", "newer.h5"):
        ws.save(name, 1)
    with h5py.File("newer.h5", "r+") as file:
        file.attrs["wavesim_format_version"] = 99
    before = sorted(os.listdir())
    assert cli.main(command.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert re.search(message, line)
    assert sorted(os.listdir()) == before


@pytest.mark.parametrize(("name", "tag"), [("a.mp4", "<video"), ('a".gif', "<img")])
def test_a_notebook_plays_a_movie(name, tag):
    with open_frames("run.h5") as saved:
        movie = ws.plot.animate(saved["u"], name)
    page = movie._repr_html_()
    assert movie == Path(name) and page.startswith(tag) and 'a".' not in page
    assert base64.b64decode(re.search('base64,(.*?)"', page)[1]) == movie.read_bytes()
    assert movie.parent._repr_html_() is None
