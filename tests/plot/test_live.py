"""The pond in a window."""

import argparse
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from wavesim.errors import WavesimError
from wavesim.scenarios import _live

OPTIONS = argparse.Namespace(classic=False, size=None, speed=None, seed=0)

# Clicks in the real window, and prints the pixel where its picture then changes most.
PLAYER = """
import numpy as np
from wavesim.scenarios import _live

window = _live._open_window()
pond = _live.LivePond(np.full((120, 60), 0.3), cell=0.004, damping=1.3, dt=0.005)
draw, pictures = pond.next_picture, []

def scripted():
    (water,) = window.winfo_children()
    if len(pictures) >= 2:
        data = window.tk.call(water["image"], "data", "-format", "ppm")
        pictures[-1] = np.frombuffer(data[-600 * 300 * 3 :], np.uint8).reshape(300, 600, 3)
    if len(pictures) == 2:
        water.event_generate("<Button-1>", x=420, y=130)
    if len(pictures) == 4:
        window.tk.call(window.protocol("WM_DELETE_WINDOW"))
    pictures.append(None)
    return draw()

pond.next_picture = scripted
_live._show(window, pond)
rows, columns = np.nonzero(np.abs(pictures[3].astype(int) - pictures[1]).max(axis=-1) > 60)
print(columns.mean(), rows.mean())
"""


@pytest.mark.skipif(not shutil.which("xvfb-run"), reason="needs a virtual display")
def test_a_click_makes_ripples_under_the_pointer():
    pytest.importorskip("tkinter")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = ["xvfb-run", "-a", sys.executable, "-c", PLAYER]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    assert [float(word) for word in done.stdout.split()] == pytest.approx([420, 130], abs=15)


def test_a_stone_falls_where_it_is_dropped_and_adds_no_water():
    pond = _live.LivePond(np.full((101, 51), 0.3), cell=0.004, damping=1.3, dt=0.005)
    pond.drop(0.9, 0.2)
    u = pond.state["u"].numpy()
    assert np.unravel_index(u.argmin(), u.shape) == (90, 10)
    assert abs(u.mean()) < 1e-6 * abs(u.min())


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_no_display_is_one_clear_error(monkeypatch):
    pytest.importorskip("tkinter")
    monkeypatch.delenv("DISPLAY", raising=False)
    with pytest.raises(WavesimError, match=r"cannot open a window.*leave out --live"):
        _live.play(OPTIONS)


def test_no_toolkit_is_one_clear_error(monkeypatch):
    monkeypatch.setitem(sys.modules, "tkinter", None)
    with pytest.raises(WavesimError, match="needs Tk"):
        _live.play(OPTIONS)
