"""What xarray and VTK read from our files, and that the files of earlier releases still open."""

import os
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import wavesim as ws
from wavesim import cli
from wavesim import solvers as pde
from wavesim.storage import FrameWriter, export_vtk, save_frames

SAMPLES = Path(__file__).with_name("samples")
AXES = {"x": 1 + 0.5 * np.arange(5), "y": -2 + 0.25 * np.arange(3), "z": 9 + 2.0 * np.arange(4)}
AXES |= {"w": np.array([4.0, 1.0, 0.5]), "o": np.array([7.0])}  # uneven, and a single sample
TIMES = np.array([0.0, 0.5, 2.0])


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def ramp(t, x, y=0.0, z=0.0):
    """A field that tells every time and place from every other."""
    return 1000 * t + x + 10 * y + 100 * z


def solid():
    """Elastic displacements, which lie on cell faces, of a grid that is not square."""
    grid = pde.Grid((5, 3), spacing=(0.5, 0.25), origin=(1.0, -2.0))
    x, y = grid.axes_of((0,))
    equation = pde.Elastic(grid, p_speed=2.0, s_speed=1.0)
    output = pde.Snapshots("solid.h5", units={"ux": "mm", "x": "m", "y": "m", "time": "s"})
    with ws.options(eager=True):
        simulation = pde.Simulation(equation, dt=0.01)
        return simulation.run({"ux": ramp(0, x[:, None], y)}, steps=2, output=output)


def test_xarray_sees_axes_units_versions_and_parameters():
    xarray = pytest.importorskip("xarray")
    result = solid()
    with xarray.open_dataset("solid.h5", engine="h5netcdf") as data:
        assert set(data.data_vars) == {"ux", "uy", "uxt", "uyt"}
        assert (data.ux.dims, data.uy.dims) == (("time", "x_face", "y"), ("time", "x", "y_face"))
        assert data.ux.sel(time=0, x_face=2.25, y=-1.5) == ramp(0, 2.25, -1.5)
        np.testing.assert_array_equal(data.uy[-1], result.state["uy"].numpy())
        np.testing.assert_allclose(data.time, [0, 0.01, 0.02])
        assert [data[name].units for name in ("ux", "x_face", "y", "time")] == ["mm", "m", "m", "s"]
        about = data.attrs
    assert (about["equation"], about["s_speed"], about["grid.order"]) == ("Elastic", 1.0, 2)
    assert (about["dt"], about["wavesim_version"]) == (0.01, ws.__version__)
    with pde.open("solid.h5") as saved:
        assert saved["ux"].units == {"ux": "mm", "time": "s", "x_face": "m", "y": "m"}


def test_xarray_opens_a_file_with_no_grid_and_tells_unwritten_frames():
    xarray = pytest.importorskip("xarray")
    with FrameWriter("run.h5", fields={"y": ((2,), float)}, axes={}, times=TIMES) as writer:
        writer.write({"y": [3.0, 4.0]})
        shutil.copy(writer.path, "killed.h5")
    with xarray.open_dataset("killed.h5", engine="h5netcdf") as data:
        assert data.y[data.time.notnull().values].values.tolist() == [[3.0, 4.0]]


def images(path):
    """Each time, with the points and the arrays that VTK's own reader gives for it."""
    readers = pytest.importorskip("vtkmodules.vtkIOXML")
    to_numpy = pytest.importorskip("vtkmodules.util.numpy_support").vtk_to_numpy
    for entry in ElementTree.parse(path).iter("DataSet"):
        reader = readers.vtkXMLGenericDataObjectReader()
        reader.SetFileName(str(Path(path).parent / entry.get("file")))
        reader.Update()
        image, time = reader.GetOutput(), float(entry.get("timestep"))
        assert image.GetFieldData().GetArray("TimeValue").GetValue(0) == time
        points = np.array([image.GetPoint(k) for k in range(image.GetNumberOfPoints())])
        arrays = map(image.GetPointData().GetArray, range(image.GetPointData().GetNumberOfArrays()))
        yield time, points, {array.GetName(): to_numpy(array) for array in arrays}


@pytest.mark.parametrize("names", ["x", "xy", "xyz", "xw", "xo"])
def test_vtk_finds_each_value_at_its_place_and_time(names):
    axes = {name: AXES[name] for name in names}
    u = ramp(*np.meshgrid(TIMES, *axes.values(), indexing="ij"))
    fields = {'<ü">': u.astype(">f4"), "flow": np.stack([u, -u], 1), "psi": u + 2j * u}
    save_frames("run.h5", fields | {"wet": u > 3, "mass": TIMES}, axes=axes, times=TIMES)
    found = list(images(export_vtk("run.h5")))
    assert [t for t, *_ in found] == TIMES.tolist()
    for t, points, arrays in found:
        expected = ramp(t, *points.T)
        assert sorted(expected) == sorted(u[TIMES.tolist().index(t)].ravel())
        assert set(arrays) == {'<ü">', "flow", "psi_real", "psi_imag", "wet"}
        np.testing.assert_array_equal(arrays['<ü">'], expected)
        np.testing.assert_array_equal(arrays["wet"], expected > 3)
        np.testing.assert_array_equal(arrays["psi_imag"], 2 * expected)
        np.testing.assert_array_equal(arrays["flow"], np.stack([expected, -expected], 1))


def test_the_command_exports_a_field_on_faces_at_the_centres(capsys):
    solid()
    assert cli.main(["export", "solid.h5", "--field", "ux", "-o", "new/ux.pvd"]) == 0
    assert "new/ux.pvd" in capsys.readouterr().out
    _, points, arrays = next(images("new/ux.pvd"))
    assert (list(arrays), len(points)) == (["ux"], 15)
    np.testing.assert_allclose(arrays["ux"], ramp(0, *points.T))


@pytest.mark.parametrize(
    ("axes", "options", "message"),
    [
        ({}, [], "does not lie on a grid"),
        ({"x": [0, 1, 2]}, ["--field", "v"], "no field 'v'"),
        ({"x": [0, 1, 2]}, ["-o", "run.h5"], ".pvd"),
    ],
)
def test_what_cannot_be_exported_is_one_clear_line(capsys, axes, options, message):
    save_frames("run.h5", {"u": np.eye(3)}, axes=axes, times=TIMES)
    assert cli.main(["export", "run.h5", *options]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert os.listdir() == ["run.h5"]


def test_an_export_replaces_an_earlier_one_and_nothing_else():
    for count in (3, 2):
        save_frames(
            "run.h5", {"u": np.ones((count, 5))}, axes={"x": AXES["x"]}, times=TIMES[:count]
        )
        export_vtk("run.h5")
        Path("run_vtk", f"notes {count}.txt").touch()
    assert sorted(os.listdir()) == ["run.h5", "run.pvd", "run_vtk"]
    kept = ["frame_000000.vti", "frame_000001.vti", "notes 2.txt", "notes 3.txt"]
    assert sorted(os.listdir("run_vtk")) == kept


# The samples were written by version 0.1.0. Add new ones for a new format, and never rewrite these.


def string():
    """The simulation that frames-1.h5 and checkpoint-1.h5 hold the first 6 steps of."""
    grid = pde.Grid((6, 4), spacing=0.5, boundary={"x+": pde.Absorbing(cells=3)})
    wave = pde.Wave(grid, speed=1.5, sources=pde.PointSource((1.0, 0.5), pde.Ricker(0.1, 0.2)))
    return pde.Simulation(wave, dt=0.1, record={"u": pde.Probes("u", at=[(2.0, 1.0)], every=2)})


def test_the_sample_tree_loads():
    tree = ws.load(SAMPLES / "tree-1.h5")
    assert (tree["w"].name, tree["w"].numpy().tolist()) == ("w", [1.0, 2.0])
    assert tree["rest"] == [None, "ü", (3, 0.1, 2j), {4: True}]
    assert (tree["tensor"].dtype, tree["tensor"].item()) == (np.float32, 0.5)
    np.testing.assert_array_equal(
        tree["array"], np.arange(6, dtype="i2").reshape(2, 3), strict=True
    )


def test_the_sample_frames_open_and_the_sample_checkpoint_resumes():
    with pde.open(SAMPLES / "frames-1.h5") as saved:
        assert (saved["u"].shape, saved.version, saved.complete) == ((3, 6, 4), "0.1.0", True)
        assert (saved.units["x"], saved.attributes["speed"]) == ("m", 1.5)
    for name in ("frames-1.h5", "checkpoint-1.h5"):
        shutil.copy(SAMPLES / name, name)
    output = pde.Snapshots("frames-1.h5", fields="u", every=3)
    with ws.options(eager=True):
        resumed = string().resume(
            steps=12, output=output, checkpoint=pde.Checkpoint("checkpoint-1.h5")
        )
        unbroken = string().run(steps=12, output=pde.Snapshots("new.h5", fields="u", every=3))
    np.testing.assert_allclose(resumed.records["u"].numpy(), unbroken.records["u"].numpy())
    with pde.open("frames-1.h5") as saved, pde.open("new.h5") as expected:
        assert np.abs(expected["u"][2]).max() > 0.1
        np.testing.assert_allclose(saved["u"], expected["u"], atol=1e-12)


def test_the_sample_function_runs_and_differentiates():
    loaded, weights = ws.load_function(SAMPLES / "function-1.h5"), np.array([1.0, 2.0, 3.0])

    def expected(rate):  # Of its 50 steps, the 6th brings the sum below 1 and ends the loop.
        return np.convolve((1 - rate * weights) ** 6, [1, 2, 1], "same") * [0, 1, 1]

    np.testing.assert_allclose(loaded(np.ones(3), 0.1, 50), expected(0.1))
    slope = ws.grad(lambda rate: loaded(np.ones(3), rate, 50).sum())(0.1)
    assert slope.item() == pytest.approx(expected(0.1 + 1e-30j).sum().imag / 1e-30)


def test_the_sample_fit_resumes():
    shutil.copy(SAMPLES / "fit-1.h5", "fit.h5")
    steps, problem = [], (lambda a, b: [10 * (b - a * a), 1 - a], {"a": -12.0, "b": 1.0})
    result = ws.fit(*problem, checkpoint="fit.h5", callback=steps.append)
    assert steps[0].iteration == 3
    assert result.values == pytest.approx({"a": 1, "b": 1})
