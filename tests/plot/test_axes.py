"""Drawings on Matplotlib axes, read back at physical positions."""

import io

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.backend_bases import MouseEvent
from matplotlib.figure import Figure

import wavesim as ws
from wavesim import solvers as pde
from wavesim.errors import WavesimError
from wavesim.storage import FrameWriter, open_frames

plot = ws.plot
X, Y, Z = np.arange(6) * 2.0, 10 + np.arange(4.0), np.arange(5) * 0.5
PLANE = 100 * X[:, None] + Y
VOLUME = PLANE[..., None] + Z / 10
TIMES = np.arange(7) / 4
RECORDS = 100 * TIMES[:, None] + X


def value_at(ax, x, y):
    """What Matplotlib reports under the mouse."""
    pixel = ax.transData.transform((x, y))
    return ax.images[-1].get_cursor_data(
        MouseEvent("motion_notify_event", ax.figure.canvas, *pixel)
    )


def bar_labels(ax):
    return [other.get_ylabel() for other in ax.figure.axes if other.get_label() == "<colorbar>"]


@pytest.fixture
def saved(tmp_path):
    with FrameWriter(
        tmp_path / "run.h5",
        fields={"u": (VOLUME.shape, float), "total": ((), float)},
        axes={"x": X, "y": Y, "z": Z},
        times=TIMES,
        units={"u": "Pa", "total": "J", "x": "m", "z": "km", "time": "s"},
    ) as writer:
        for t in TIMES:
            writer.write({"u": VOLUME + 1e4 * t, "total": 3 * t})
    with open_frames(writer.path) as frames:
        yield frames


@pytest.mark.parametrize("y_down", [False, True])
@pytest.mark.parametrize("order", [1, -1])
def test_a_plane_lies_on_its_coordinates(ax, y_down, order):
    values, axes = ws.asarray(PLANE[::order, ::order]), {"east": X[::order], "up": Y[::order]}
    drawn = plot.field(values, ax=ax, axes=axes, name="p", units={"p": "Pa"}, y_down=y_down)
    assert drawn is ax
    assert (value_at(ax, 8, 11), value_at(ax, 0, 13)) == (811, 13)
    assert ax.get_xlim() == (-1, 11) and ax.get_ylim() == (9.5, 13.5)[:: -1 if y_down else 1]
    assert ax.get_box_aspect() == pytest.approx(1 / 3, rel=0.01)
    assert (ax.get_xlabel(), ax.get_ylabel(), bar_labels(ax)) == ("east", "up", ["p (Pa)"])


def test_a_grid_or_its_arrays_give_the_axes(ax):
    grid = pde.Grid((6, 4), bounds=[(0, 3), (5, 7)])
    for axes in (grid, grid.axes):
        assert plot.field(PLANE, ax=ax, axes=axes).images[-1].get_extent() == [0, 3, 5, 7]


def test_uneven_cells_keep_their_places(ax):
    (mesh,) = plot.field(PLANE[:3], ax=ax, axes=([0, 2, 10], Y)).collections
    assert mesh.get_coordinates()[0, :, 0].tolist() == [-1, 1, 6, 14]
    np.testing.assert_array_equal(mesh.get_array(), PLANE[:3].T)


def test_lines_drawn_one_after_another_all_fit(ax):
    plot.field(X, ax=ax, axes=X)
    plot.field(-X / 10, ax=ax, axes=X)
    np.testing.assert_array_equal(ax.lines[1].get_xydata(), np.c_[X, -X / 10])
    assert ax.get_ylim()[0] < -1 and ax.get_ylim()[1] > 10
    assert ax.lines[0].get_color() != ax.lines[1].get_color()


@pytest.mark.parametrize("unit", [1, 1e-30])
def test_scales_are_symmetric_if_signed_and_can_ignore_a_peak(ax, unit):
    values = np.linspace(-1, 3, 10_000).reshape(100, 100) * unit
    assert plot.field(values, ax=ax).images[-1].get_clim() == (-3 * unit, 3 * unit)
    values[0, 0] = 1e6 * unit
    plot.field(
        np.where(values > 2 * unit, -values, values), ax=ax, style=plot.Colors(percentile=75)
    )
    np.testing.assert_allclose(ax.images[-1].get_clim(), (-2 * unit, 2 * unit), rtol=1e-3)


def test_masked_values_are_missing_and_complex_ones_are_magnitudes(ax):
    plot.field(np.ma.masked_greater(PLANE, 500), ax=ax, axes=(X, Y), colorbar=False)
    assert ax.images[0].get_clim() == (10, 413) and value_at(ax, 8, 11) is np.ma.masked
    plot.field(PLANE * (3 - 4j), ax=ax, axes=(X, Y), name="psi")
    assert (value_at(ax, 2, 10), bar_labels(ax)) == (1050, ["|psi|"])


def test_a_saved_volume_is_sliced_at_a_time_and_a_place(ax, saved):
    plot.field(saved["u"], ax=ax, time=0.51, at={"y": 11.2})
    assert value_at(ax, 4, 1.5) == pytest.approx(5411.15)
    assert (ax.get_title(), ax.get_ylabel()) == ("t = 0.50 s, y = 11", "z (km)")
    assert bar_labels(ax) == ["u (Pa)"]
    assert plot.field(saved["u"], ax=ax).get_title() == "t = 1.50 s, z = 1 km"


def test_three_slices_meet_at_a_point_on_one_scale():
    axes = Figure().subplots(1, 3)
    panels = plot.slices(VOLUME, ax=axes, axes=(X, Y, Z), at={"x": 2, "y": 13}, z_down=True)
    assert panels == list(axes)
    found = [value_at(ax, *at) for ax, at in zip(axes, [(2, 13), (2, 1), (13, 1)], strict=True)]
    assert found == pytest.approx([213.1] * 3)
    assert {ax.images[0].get_clim() for ax in axes} == {(10.1, 1013.2)}
    assert [ax.yaxis_inverted() for ax in axes] == [False, True, True]


def test_compared_fields_share_a_scale_and_their_difference_is_symmetric():
    axes = Figure().subplots(1, 3)
    plot.compare({"true": PLANE, "fit": 2 * PLANE}, ax=axes, axes=(X, Y), difference=True)
    assert [ax.images[0].get_clim() for ax in axes] == [(10, 2026), (10, 2026), (-1013, 1013)]
    assert [value_at(ax, 2, 10) for ax in axes] == [210, 420, 210]
    assert [ax.get_title() for ax in axes] == ["true", "fit", "fit \N{MINUS SIGN} true"]


@pytest.mark.parametrize("staggered", [False, True])
def test_arrows_point_along_the_field(ax, staggered):
    x, y = (np.r_[X - 1, 11], np.r_[Y - 0.5, 13.5]) if staggered else (X, Y)
    u, v = np.outer(x, np.ones(4)), np.outer(np.ones(6), -2 * y)
    (arrows,) = plot.vectors((u, v), ax=ax, axes=(X, Y), name="flow").collections
    assert len(arrows.U) == 24
    np.testing.assert_allclose(arrows.U / arrows.V, arrows.X / (-2 * arrows.Y))
    np.testing.assert_allclose(arrows.get_array(), np.hypot(arrows.X, 2 * arrows.Y))
    assert (arrows.V < 0).all() and bar_labels(ax) == ["flow"]


def test_a_slice_shows_the_components_in_its_plane(ax):
    flow = [np.full(VOLUME.shape, speed) for speed in (3.0, 100.0, 4.0)]
    (arrows,) = plot.vectors(flow, ax=ax, axes=(X, Y, Z), at={"y": 11}).collections
    np.testing.assert_allclose([arrows.U, arrows.V], np.outer([0.6, 0.8], np.ones(len(arrows.U))))


def test_streamlines_of_a_rotation_are_circles(ax):
    x, y = np.linspace(-1, 1, 30), np.linspace(0.3, -0.3, 10)
    u, v = np.broadcast_arrays(-y * 1e-20, x[:, None] * 1e-20)
    plot.vectors((u, v), ax=ax, axes=(x, y), streamlines=True, color="black")
    lines = ax.collections[0].get_segments()
    assert len(lines) > 10
    assert max(np.ptp(np.hypot(*line.T)) for line in lines) < 0.01


def test_traces_follow_their_probes(ax, saved):
    plot.traces(RECORDS[:, :2], ax=ax, times=TIMES, labels=["a", "b"], observed=-RECORDS[:, :2])
    np.testing.assert_array_equal(ax.lines[1].get_xydata(), np.c_[TIMES, RECORDS[:, 1]])
    np.testing.assert_array_equal(ax.collections[1].get_offsets(), np.c_[TIMES, -RECORDS[:, 1]])
    assert [text.get_text() for text in ax.get_legend().texts] == ["a", "b"]
    plot.traces(saved["total"], ax=ax)
    np.testing.assert_array_equal(ax.lines[2].get_xydata(), np.c_[TIMES, 3 * TIMES])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("time (s)", "total (J)")


def test_stacked_traces_share_a_scale(ax):
    plot.traces(RECORDS, ax=ax, stacked=True)
    rises = [line.get_ydata() - column for line, column in zip(ax.lines, RECORDS.T, strict=True)]
    np.testing.assert_allclose(rises, np.outer(ax.get_yticks(), np.ones(7)))


def test_a_gather_runs_down_in_order_of_position(ax):
    mixed = [3, 0, 5, 1, 4, 2]
    plot.gather(RECORDS[:, mixed], ax=ax, times=TIMES, axes={"offset": X[mixed]}, gain=2)
    assert value_at(ax, 8, 0.5) == 58 * 0.25 and ax.yaxis_inverted()
    low, high = ax.images[0].get_clim()
    assert -low == high == pytest.approx(np.percentile(RECORDS * TIMES[:, None] ** 2, 98))


def test_wiggles_swing_from_their_receivers(ax):
    spikes = np.eye(7, 6)
    plot.gather(spikes, ax=ax, times=TIMES, axes=X, wiggle=True)
    np.testing.assert_allclose([line.get_xdata() for line in ax.lines], (X + 2 * spikes).T)


def test_space_runs_right_and_time_up(ax, saved):
    plot.spacetime(saved["u"], ax=ax, at={"x": 4, "z": 0})
    assert value_at(ax, 12, 0.75) == 7912 and not ax.yaxis_inverted()
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("y", "time (s)")
    assert ax.get_title() == "x = 4 m, z = 0 km"


def test_dollar_signs_are_not_mathematics():
    text = r"$\nosuchcommand$"
    look = {"name": text, "units": {text: text, "time": text}}
    first, second, third, fourth = Figure().subplots(1, 4)
    plot.compare({text: PLANE}, ax=first, axes={text: X, "y": Y}, time=1, **look)
    plot.traces(TIMES, ax=second, labels=[text], **look)
    plot.gather(RECORDS, ax=third, gain=1, **look)
    plot.vectors((PLANE, PLANE), ax=fourth, color="black", **look)
    first.figure.savefig(io.BytesIO(), dpi=20)  # which refuses the unknown command
    assert "nosuchcommand" in first.get_title()


def test_with_no_axes_each_drawing_gets_a_figure():
    panels = plot.compare(dict.fromkeys("abcde", PLANE))
    other = plot.traces(TIMES)
    assert len(panels) == 5 and other.figure is pyplot.gcf() is not panels[0].figure
    pyplot.close("all")


def test_a_painter_keeps_the_scale_of_its_example():
    paint = plot.painter([[0, 4]], style=plot.Colors(cmap="gray"), size=(4, 2))
    np.testing.assert_allclose(paint([[1, 9], [0, 2]])[:, ::2, 0], [[255, 128], [64, 0]], atol=1)


@pytest.mark.parametrize(
    ("draw", "values", "options", "message"),
    [
        (plot.field, {"u": PLANE}, {}, r"not a dict.*'u'"),
        (plot.field, 3.0, {}, "1, 2 or 3 axes"),
        (plot.field, None, {}, "a NoneType"),
        (plot.field, PLANE, {"axes": (Y, X)}, "do not match"),
        (plot.field, PLANE, {"axes": (X, [0, 2, 1, 3])}, "Sort it"),
        (plot.field, PLANE, {"ax": "left"}, "Matplotlib axes"),
        (plot.slices, PLANE, {}, "3-D field"),
        (plot.slices, VOLUME, {"at": {"w": 1}}, "'x', 'y', 'z'"),
        (plot.compare, [PLANE, PLANE], {}, "by title"),
        (plot.compare, {"a": PLANE, "b": X}, {}, "one kind"),
        (plot.compare, {"a": PLANE, "b": PLANE.T}, {"difference": True}, "one shape"),
        (plot.vectors, np.ones((5, 4, 2)), {}, "component first"),
        (plot.vectors, (PLANE, PLANE.T), {}, "one grid"),
        (plot.vectors, (PLANE, PLANE), {"color": "sea"}, "colour"),
        (plot.traces, VOLUME, {}, r"\(time, probe\)"),
        (plot.traces, RECORDS, {"labels": ["a"]}, "6 probes and 1 labels"),
        (plot.traces, RECORDS, {"observed": TIMES}, "observed has"),
        (plot.gather, RECORDS, {"gain": -1}, "gain"),
        (plot.gather, RECORDS * np.nan, {}, "NaN"),
        (plot.gather, RECORDS, {"axes": np.zeros(6)}, "share a position"),
        (plot.painter, X, {}, r"\(x, y\)"),
    ],
)
def test_bad_input_is_named_and_opens_no_figure(draw, values, options, message):
    before = pyplot.get_fignums()
    with pytest.raises(WavesimError, match=message):
        draw(values, **options)
    assert pyplot.get_fignums() == before
