"""The scenarios that train networks."""

import re

from PIL import Image

from wavesim import cli


def figures(name, folder, capsys):
    assert cli.main(["run", name, "--out", str(folder)]) == 0
    assert Image.open(folder / f"{name}.png").format == "PNG"
    report = capsys.readouterr().out.partition("Wrote")[0]
    return [float(number) for number in re.findall(r"\d(?:[\d.e-]*\d)?", report)]


def test_learn_term_fits_to_the_noise_and_forecasts(tmp_path, capsys):
    _, misfit, noise, forecast_error = figures("learn-term", tmp_path, capsys)
    assert misfit < 1.3 * noise
    assert forecast_error < 0.03


def test_two_heads_retrains_one_head_alone(tmp_path, capsys):
    before, after, other_moved = figures("two-heads", tmp_path, capsys)
    assert (before > 0.3, after < 0.04, other_moved) == (True, True, 0)
