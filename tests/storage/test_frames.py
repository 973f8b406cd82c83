"""Files of frames: their layout, lazy reading, and what survives a run that stops."""

import os
import subprocess
import sys
import time

import h5py
import numpy as np
import pytest

from wavesim.errors import DTypeError, ShapeError
from wavesim.storage import FrameWriter, StorageError, open_frames

X, Y = np.linspace(0, 1, 4), np.linspace(-2, 2, 3)
TIMES = np.arange(6) * 0.5
U = np.random.default_rng(0).normal(size=(6, 4, 3)).astype(np.float32)


def writer(path, **changes):
    layout = {"fields": {"u": ((4, 3), np.float32)}, "axes": {"x": X, "y": Y}, "times": TIMES}
    return FrameWriter(path, **{**layout, **changes})


def write(frames, values):
    for frame in values:
        frames.write({"u": frame})


@pytest.fixture
def finished(tmp_path):
    attributes = {"dt": 0.5, "note": "ü", "speed": np.ones((200, 200))}
    with writer(tmp_path / "run.h5", attributes=attributes) as frames:
        write(frames, U)
    return frames.path


def test_plain_h5py_sees_values_and_scales(finished):
    assert os.listdir(finished.parent) == ["run.h5"]
    with h5py.File(finished) as file:
        np.testing.assert_array_equal(file["u"], U, strict=True)
        assert [dim.label for dim in file["u"].dims] == ["time", "x", "y"]
        for dim, values in zip(file["u"].dims, (TIMES, X, Y), strict=True):
            np.testing.assert_array_equal(dim[0], values)


def test_saved_frames_know_their_coordinates(finished):
    with open_frames(finished) as saved:
        u = saved["u"]
        assert (saved.fields, saved.complete) == (("u",), True)
        assert (u.name, len(u), u.shape, u.dtype) == ("u", 6, U.shape, np.float32)
        np.testing.assert_equal(u.times, TIMES)
        np.testing.assert_equal(u.axes, {"x": X, "y": Y})
        np.testing.assert_equal(saved.axes, u.axes)
        np.testing.assert_equal(
            saved.attributes, {"dt": 0.5, "note": "ü", "speed": np.ones((200, 200))}
        )
        np.testing.assert_array_equal(list(u), U)
        with pytest.raises(KeyError, match=r"no field 'v', only \['u'\]"):
            saved["v"]
        with pytest.raises(IndexError, match="6 frames"):
            u[6]
    with pytest.raises(StorageError, match="closed"):
        u[0]


@pytest.mark.parametrize(
    "index",
    [
        np.s_[-1],
        np.s_[2, 1, -1],
        np.s_[1::2],
        np.s_[::-2],
        np.s_[4:2],
        np.s_[:, -1, 1:],
        np.s_[:, ::-1],
        np.s_[:, [2, 0]],
        np.s_[..., 1],
        np.s_[[4, 0, 4]],
        np.s_[[1, 0], [2, 3]],
        np.s_[1, :, [2, 0]],
        np.s_[TIMES > 1],
        np.s_[None, 1],
        np.s_[()],
    ],
    ids=str,
)
def test_indexing_is_numpys(finished, index):
    with open_frames(finished) as saved:
        np.testing.assert_array_equal(saved["u"][index], U[index], strict=True)


def test_axes_that_are_not_the_grids_are_numbered(tmp_path):
    fields = {"flow": ((2, 4, 3), float), "energy": ((), float)}
    with writer(tmp_path / "run.h5", fields=fields, times=[0.0]) as frames:
        frames.write({"flow": U[:2], "energy": 7.0})
    with open_frames(frames.path) as saved:
        assert list(saved["flow"].axes) == ["flow_index0", "x", "y"]
        assert np.asarray(saved["energy"]).tolist() == [7.0]


@pytest.mark.parametrize("count", [0, 2])
@pytest.mark.parametrize("stop", [RuntimeError, KeyboardInterrupt])
def test_a_failed_run_keeps_its_frames_and_the_earlier_result(finished, stop, count):
    with pytest.raises(stop) as raised, writer(finished) as frames:
        write(frames, U[:count] + 1)
        raise stop
    assert frames.path == finished.with_name("run.partial.h5")
    assert str(frames.path) in raised.value.__notes__[0]
    with h5py.File(finished) as earlier, h5py.File(frames.path) as partial:
        np.testing.assert_array_equal(earlier["u"], U)
        np.testing.assert_array_equal(partial["u"], U[:count] + 1)
        np.testing.assert_array_equal(partial["time"], TIMES[:count])


def test_a_short_run_takes_a_path_that_is_free(tmp_path):
    with writer(tmp_path / "new" / "run.h5") as frames:
        write(frames, U[:2])
    with open_frames(tmp_path / "new" / "run.h5") as saved:
        assert not saved.complete
        np.testing.assert_array_equal(saved["u"], U[:2])


def test_a_result_can_be_replaced_while_it_is_open(finished):
    with open_frames(finished) as earlier:
        with writer(finished) as frames:
            write(frames, -U)
        np.testing.assert_array_equal(earlier["u"], U)
    with open_frames(finished) as saved:
        np.testing.assert_array_equal(saved["u"], -U)


def test_two_runs_cannot_share_a_path(tmp_path):
    with writer(tmp_path / "run.h5") as frames:
        write(frames, U[:3])
        with pytest.raises(StorageError, match="Another run"), writer(tmp_path / "run.h5"):
            pass
        write(frames, U[3:])
    with open_frames(frames.path) as saved:
        np.testing.assert_array_equal(saved["u"], U)


ENDLESS_RUN = """
import sys, time
import numpy as np
from wavesim.storage import FrameWriter

fields = {"u": ((64, 64), "f4"), "v": ((64, 64), "f4")}
with FrameWriter(sys.argv[1], fields=fields, axes={}, times=np.arange(3000)) as frames:
    for n in range(1, 3000):
        frames.write({"u": np.full((64, 64), n), "v": np.full((64, 64), -n)})
        if n == 1:
            print(flush=True)
    time.sleep(60)
"""


@pytest.mark.parametrize("delay", [0.0, 0.013, 0.05])
def test_a_killed_run_leaves_only_true_frames(finished, delay):
    command = [sys.executable, "-c", ENDLESS_RUN, finished]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as run:
        run.stdout.readline()
        time.sleep(delay)
        run.kill()
    with open_frames(finished.with_name("run.partial.h5")) as saved:
        assert len(saved.times) > 0
        expected = np.ones((64, 64)) * (saved.times + 1)[:, None, None]
        np.testing.assert_array_equal(saved["u"], expected)
        np.testing.assert_array_equal(saved["v"], -expected)
    with open_frames(finished) as saved:
        np.testing.assert_array_equal(saved["u"], U)


@pytest.mark.parametrize(
    ("frame", "error", "message"),
    [
        ({"u": U[0].T}, ShapeError, r"\(4, 3\), not \(3, 4\)"),
        ({"u": U[0] * 1j}, DTypeError, "complex"),
        ({"v": U[0]}, StorageError, "needs the fields"),
    ],
)
def test_a_wrong_frame_is_refused_and_not_counted(tmp_path, frame, error, message):
    with writer(tmp_path / "run.h5") as frames:
        with pytest.raises(error, match=message):
            frames.write(frame)
        write(frames, U)
        with pytest.raises(StorageError, match="All 6 frames"):
            write(frames, U)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"fields": {"x": ((4, 3), float)}}, "both a field and an axis"),
        ({"fields": {"a/b": ((4, 3), float)}}, "cannot be a name"),
        ({"fields": {"u": ((10**8, 10**8), float)}}, "MB free"),
        ({"attributes": {"wavesim_kind": "tree"}}, "cannot be a name"),
    ],
)
def test_a_wrong_layout_leaves_nothing_behind(tmp_path, changes, message):
    with pytest.raises(StorageError, match=message), writer(tmp_path / "run.h5", **changes):
        pass
    assert os.listdir(tmp_path) == []


NO_ROOM = """
import resource, sys
import numpy as np
from wavesim.storage import FrameWriter, StorageError, save

def limit_files_to(size):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

def run(limit_once_begun):
    fields = {"u": ((10_000,), float)}
    with FrameWriter(sys.argv[1], fields=fields, axes={}, times=np.arange(9)) as frames:
        limit_files_to(limit_once_begun)
        for n in range(9):
            frames.write({"u": np.ones(10_000)})

for attempt in (lambda: run(400_000), lambda: run(0), lambda: save(sys.argv[1], np.ones(10**5))):
    try:
        attempt()
    except StorageError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file sizes")
def test_running_out_of_room_is_a_clear_error_and_loses_nothing(finished):
    command = [sys.executable, "-c", NO_ROOM, finished]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert (result.stdout.count("File too large"), result.stderr) == (3, "")
    with open_frames(finished) as saved:
        np.testing.assert_array_equal(saved["u"], U)
