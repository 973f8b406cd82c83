"""Stages, and the scenario that is built on them."""

import dataclasses
import os
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import wavesim as ws
from wavesim import cli, inversion
from wavesim.scenarios import fwi

DT = 0.01
TIMES = DT * np.arange(300)


def pulse(delay):
    square = (np.pi * 5 * (TIMES - delay)) ** 2
    return (1 - 2 * square) * ws.exp(-square)


def lateness(high, delay):
    ours, theirs = (inversion.bandpass(pulse(d), DT, high=high) for d in (delay, 1.5))
    return inversion.l2_misfit(ours, theirs)


def valley(target, model):
    return ws.sum(100 * (model[1:] - model[:-1] ** 2) ** 2) + ws.sum((model - target) ** 2)


def test_low_frequencies_first_avoid_the_wrong_cycle():
    start = {"delay": ws.Parameter(1.68, bounds=(1.0, 2.0))}
    assert inversion.in_stages(lateness, start, [None]).values["delay"] > 1.6
    result = inversion.in_stages(lateness, start, [1.0, 3.0, None])
    assert result.values["delay"] == pytest.approx(1.5, abs=1e-5)
    assert len(result.report().splitlines()) == 3


def test_each_stage_starts_from_the_last_and_keeps_its_constraints():
    given = ws.Parameter(np.float32([1, 1, 1]), bounds=(0.5, [9, 9, 4]), fixed=[True, False, False])
    starts, seen = {}, []

    def loss(target, model, level):
        starts.setdefault(target, (model.numpy(), level.item()))
        return ws.sum((model - target) ** 2) + (level + target) ** 2

    result = inversion.in_stages(
        loss,
        {"model": given, "level": 1.0},
        (target for target in (3.0, 6.0)),
        callback=lambda stage, step: seen.append(stage),
    )
    assert starts[6.0][0] == pytest.approx([1, 3, 3], rel=1e-4)
    assert starts[6.0][1] == pytest.approx(-3, rel=1e-4)
    assert result.values["model"] == pytest.approx([1, 6, 4], rel=1e-4)
    assert result.values["model"].dtype == np.float32
    assert given.value.tolist() == [1, 1, 1]
    assert list(dict.fromkeys(seen)) == [3.0, 6.0]


def test_a_stopped_run_goes_on_from_its_checkpoints(tmp_path):
    def run(**options):
        start = {"model": np.full(4, -1.2)}
        return inversion.in_stages(valley, start, [0.5, 1.0], iterations=[6, 9], **options)

    def stop(stage, step):
        if (stage, step.iteration) == (1.0, 4):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(checkpoint=tmp_path / "new", callback=stop)
    seen = []
    resumed = run(checkpoint=tmp_path / "new", callback=lambda stage, step: seen.append(stage))
    assert set(seen) == {1.0}
    assert len(seen) < 9
    np.testing.assert_allclose(resumed.values["model"], run().values["model"], rtol=1e-10)


@pytest.mark.parametrize(
    ("stages", "iterations", "message"),
    [
        ([], 5, "at least one"),
        (3.0, 5, "at least one"),
        ({9, 2}, 5, "in order"),
        ([1, 2], [5], "2 stages"),
        ([1], 0, "not 0"),
    ],
)
def test_mistakes_are_named(stages, iterations, message):
    with pytest.raises(inversion.InversionError, match=message):
        inversion.in_stages(lateness, {"delay": 1.0}, stages, iterations=iterations)


def test_the_scenario_finds_the_disc_and_resumes(tmp_path, monkeypatch, capsys):
    short = dataclasses.replace(
        fwi.disc(), iterations={fwi.Stage(8.0, 2): 5, fwi.Stage(None, 1): 2}
    )
    monkeypatch.setattr(fwi, "disc", lambda: short)
    assert cli.main(["run", "fwi", "--out", str(tmp_path)]) == 0
    assert float(re.search(r"fell ([\d.]+)-fold", capsys.readouterr().out)[1]) > 10
    found = ws.load(tmp_path / "fwi.h5")["recovered"]
    assert np.linalg.norm(found - short.true) < 0.5 * np.linalg.norm(short.start - short.true)
    assert np.all(found[short.known] == 2500)
    assert Image.open(tmp_path / "fwi.png").format == "PNG"

    calls, misfit = [], inversion.l2_misfit
    monkeypatch.setattr(inversion, "l2_misfit", lambda *pair: calls.append(1) or misfit(*pair))
    assert cli.main(["run", "fwi", "--out", str(tmp_path), "--resume"]) == 0
    assert len(calls) <= 4  # two to report, and at most one to check each checkpoint
    np.testing.assert_array_equal(ws.load(tmp_path / "fwi.h5")["recovered"], found)


def test_five_steps_cut_the_misfit_between_two_boreholes_tenfold():
    survey = dataclasses.replace(
        fwi.disc(),
        sources=np.array([(30.0, depth) for depth in np.linspace(0, 1000, 9)]),
        receivers=np.array([(980.0, depth) for depth in np.linspace(0, 1000, 101)]),
    )
    observed = fwi.gathers(survey, ws.asarray(survey.true))
    result = ws.minimize(
        lambda speed: inversion.l2_misfit(fwi.gathers(survey, speed), observed),
        {"speed": ws.Parameter(survey.start, bounds=survey.bounds)},
        iterations=5,
    )
    assert result.loss < result.history[0] / 10


def test_marmousis_start_is_smooth_and_only_its_water_is_known(tmp_path, capsys):
    path = Path(os.environ.get("WAVESIM_DATA", "")) / "marmousi" / "Marm.bin"
    if not path.is_file():
        pytest.skip("needs WAVESIM_DATA")
    survey = fwi.marmousi(path)
    assert np.all(survey.true[survey.known] == 1500)
    assert survey.known.sum() == 601 * 20
    assert (
        np.abs(np.diff(survey.start[:, 20:])).max() < 50 < np.abs(np.diff(survey.true)).max() / 50
    )
    (1.1 * np.fromfile(path, "<f4")).tofile(tmp_path / "faster.bin")
    assert cli.main(["run", "fwi", str(tmp_path / "faster.bin"), "--out", str(tmp_path)]) == 2
    assert "lie between 1400 and 5800" in capsys.readouterr().err


def test_a_stage_with_a_successor_stays_ended(tmp_path):
    def run(iterations):
        loss = lambda centre, x: ws.sum((x - centre) ** 4)  # noqa: E731
        start = {"x": np.array([5.0, 9.0])}
        return inversion.in_stages(loss, start, [1, 2], iterations=iterations, checkpoint=tmp_path)

    first, longer = run(2), run(3)
    assert [result.iterations for result in longer.results] == [2, 3]
    np.testing.assert_array_equal(longer.results[0].values["x"], first.results[0].values["x"])
