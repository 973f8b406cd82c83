"""`wavesim fit` and its formulas, against SciPy, NumPy and NIST's certified values."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.optimize import curve_fit

from wavesim import cli
from wavesim.cli.formula import DEEPEST_NESTING, FUNCTIONS, FormulaError, parse_expression

T = np.arange(40.0)
Y = (5 * np.exp(-0.15 * T) + 2 + np.random.default_rng(0).normal(0, 0.05, 40)).round(4)
DECAY = "--model 'y = a*exp(-b*t) + c' --start a=1 b=0.1 c=0"


def decay(t, a, b, c):
    return a * np.exp(-b * t) + c


def save(header, *columns, name="log.csv"):
    rows = [",".join(map(str, row)) for row in zip(*columns, strict=True)]
    Path(name).write_text("\n".join([header, *rows, ""]), "utf-8")


@pytest.fixture(autouse=True)
def in_a_folder_with_a_log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save("t,y", T, Y)


@pytest.fixture
def fit(capsys):
    def fit(arguments, file="log.csv"):
        assert cli.main(["fit", str(file), *shlex.split(arguments), "--json"]) == 0
        printed = capsys.readouterr()
        fit.notes = printed.err
        return json.loads(printed.out, parse_constant=pytest.fail)

    return fit


def assert_matches(found, values, covariance):
    assert list(found) == ["values", "stderr", "converged"] and found["converged"] is True
    assert list(found["values"].values()) == pytest.approx(values, rel=1e-5)
    assert list(found["stderr"].values()) == pytest.approx(np.sqrt(np.diag(covariance)), rel=1e-4)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-x^2 + 2**-x**2", lambda x: -(x**2) + 2 ** -(x**2)),
        ("2^3^x / 4 / x - 1 - x", lambda x: 2**3**x / 4 / x - 1 - x),
        ("2^-x*3 + (-x)^3 - -x", lambda x: 2**-x * 3 + (-x) ** 3 + x),
        ("1.5e-1*x² \u2212 .5 \u00d7 pi", lambda x: 0.15 * x**2 - 0.5 * np.pi),
        (
            "EXP[-x] + np.arctan(x) + ln(x) + e^x",
            lambda x: np.exp(-x) + np.arctan(x) + np.log(x) + np.exp(x),
        ),
        ("where(x < 0.5, 1, 2) + (x >= 0.5) - max(x, 0.5)", lambda x: np.array([0.5, 2.3])),
        ("\"x\" + `x` * 'x'", lambda x: x + x * x),
        ("+".join(["x"] * 1500), lambda x: 1500 * x),
        ("(" * DEEPEST_NESTING + "x" + ")" * DEEPEST_NESTING, lambda x: x),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_formula_means_what_it_does_in_numpy(text, expected):
    x = np.array([0.3, 0.7])
    np.testing.assert_allclose(parse_expression(text)({"x": x}), expected(x), rtol=1e-12)


@pytest.mark.parametrize("name", sorted(FUNCTIONS.keys() - {"min", "max", "where"}))
def test_each_function_is_numpys(name):
    arguments = [1.5 if name == "acosh" else 0.4, 2.0][: FUNCTIONS[name].arity]
    found = parse_expression(f"{name}({', '.join(map(str, arguments))})")({})
    assert found.item() == pytest.approx(getattr(np, name)(*arguments), rel=1e-14)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("open('made', 'w')", "'open' is not a function"),
        ("x.__class__", "character 2"),
        ("[x for x in y]", r"character 4.*put \*"),
        ("2x", r"put \* between"),
        ("exq(x)", "Did you mean exp"),
        ("exp(x", r"its end: expected an operator or '\)'"),
        ("x +", "its end: expected a number"),
        ("log(x, 2)", "1 argument, not 2"),
        ("0 < x < 1", r"\(a < x\) \* \(x < b\)"),
        ("(" * 1000 + "x" + ")" * 1000, "nested more than 100"),
        ("-" * 3000 + "x", "nested more than 100"),
        ("x+" * 10**6, "limit is 4,000"),
    ],
    ids=lambda value: value[:20],
)
def test_a_wrong_formula_is_named(text, message):
    with pytest.raises(FormulaError, match=message):
        parse_expression(text)
    assert os.listdir() == ["log.csv"]


def test_the_fit_is_scipys(fit):
    assert_matches(fit(DECAY), *curve_fit(decay, T, Y))
    assert fit.notes == ""


@pytest.mark.parametrize(
    "model",
    [
        "Core Temp (°C) = a*exp(-b*Time (s)) + c",
        "core_temp ~ a*exp(-b*TIME) + c",
        "`Core Temp` = a*exp(-b*col1) + c",
    ],
)
def test_columns_are_named_as_people_would(fit, model):
    expected = fit(DECAY)
    save("Time (s),Core Temp (°C),c,Status", T, Y, Y, ["1", "OK", "2", "3"] * 10)
    assert fit(f"--model '{model}' --start a=1,b=0.1 'c = 0'") == expected


def test_timestamps_and_a_file_with_no_headings(fit):
    expected = fit(DECAY)
    save("t,y", [f"2024-03-05 10:00:{t:02.0f}" for t in T], Y)
    assert fit(DECAY) == expected
    save("", T, Y)
    assert fit(DECAY) == expected
    assert "'t' is its first column" in fit.notes
    save("", Y, T)
    assert fit(f"{DECAY} --columns y t") == expected


def test_rows_with_gaps_are_skipped_and_counted(fit):
    kept = (T != 3) & (T != 20)
    save("t,y,other", T, np.where(T == 3, "", np.where(T == 20, "-9999", Y)), [""] * 39 + [1])
    assert_matches(fit(f"{DECAY} --missing -9999"), *curve_fit(decay, T[kept], Y[kept]))
    assert "Skipped 2 of 40 rows for missing values, starting at log.csv, line 5" in fit.notes


def test_a_formula_on_the_left_and_weights(fit):
    assert_matches(
        fit("--model 'log(y) = a*t + b' --start a=0 b=0"), *np.polyfit(T, np.log(Y), 1, cov=True)
    )
    expected = curve_fit(decay, T, Y, sigma=np.sqrt(Y))
    assert_matches(fit(f"{DECAY} --sigma 'sqrt(y)'"), *expected)
    assert_matches(fit(f"{DECAY} --weights 'y^-0.5'"), *expected)


def test_a_power_law_through_zero(fit):
    save("t,y", T, 2 * T**1.5)
    found = fit("--model 'y = a*t^b' --start a=1 b=1")
    assert found["values"] == pytest.approx({"a": 2, "b": 1.5})


def test_fixed_values_and_bounds(fit):
    (a, b), _ = curve_fit(lambda t, a, b: decay(t, a, b, 1.5), T, Y)
    for option in ("--fix c=1.5", "--bounds c=:1.5 b=0:"):
        assert fit(f"{DECAY} {option}")["values"] == pytest.approx({"a": a, "b": b, "c": 1.5}, 1e-4)


def test_a_robust_loss_ignores_an_outlier(fit):
    save("t,y", T, np.where(T == 8, 50, Y))
    assert fit(f"{DECAY} --loss cauchy")["values"] == pytest.approx(
        {"a": 5, "b": 0.15, "c": 2}, 0.02
    )


def test_drifting_noise_widens_the_errors(fit):
    line = "--model 'y = a*t + b' --start a=0 b=0"
    assert fit(f"{line} --autocorrelated")["stderr"]["a"] > 2 * fit(line)["stderr"]["a"]
    assert "--autocorrelated" in fit.notes


def test_an_error_that_the_data_do_not_determine_is_null(fit):
    assert fit("--model 'y = a*b*t' --start a=1 b=1")["stderr"] == {"a": None, "b": None}


def test_the_report_and_the_picture_keep_text_as_text(capsys):
    save("t,y ($\\bad^ \x1bc$)", T, Y)
    assert cli.main(["fit", "log.csv", *shlex.split(DECAY), "--plot", "fit.png"]) == 0
    printed = capsys.readouterr().out
    assert "\x1b" not in printed and "40 rows of log.csv" in printed
    assert float(re.search(r"^b +(\S+)", printed, re.MULTILINE)[1]) == pytest.approx(0.15, 0.02)
    with Image.open("fit.png") as picture:
        assert picture.format == "PNG"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (f"absent.csv {DECAY}", "absent.csv: No such file"),
        ("log.csv --start a=1", "--model"),
        ("log.csv --model 'a*t' --start a=1", "needs one '='"),
        ("log.csv --model 'y = a*t'", "nothing to fit"),
        ("log.csv --model 'y = a*t + k' --start a=1", "no column 'k'.*'t', 'y'.*'k=1' to --start"),
        ("log.csv --model 'y = a*t + e' --start a=1", "no column 'e'"),
        ("log.csv --model 'y = a*t' --start a=1 B=2", "'B' has a value, but"),
        ("log.csv --model 'y/a = a*t' --start a=1", "only columns"),
        ("log.csv --model '0 = a*t' --start a=1", "must name a measured column"),
        ("log.csv --model 'T = a*t' --start a=1", "'T' and 't' both match"),
        ("log.csv --model 'y = a*t' --start a=one", "number for 'a', not 'one'"),
        ("log.csv --model 'y = a*t' --start a=1 a=2", "'a' twice"),
        ("log.csv --model 'y = a/t' --start a=1", "line 2: 'a/t' is inf for a = 1, t = 0"),
        ("log.csv --model 'log(t) = a*y' --start a=1", r"line 2: 'log\(t\)' is -inf"),
        (f"log.csv {DECAY} --bounds a=2:3", "outside its bounds"),
        (f"log.csv {DECAY} --bounds a=2", "two ends"),
        (f"log.csv {DECAY} --sigma t", "line 2: 't' is 0 .*above zero"),
        (f"log.csv {DECAY} --loss l3", "no loss 'l3'"),
        (f"log.csv {DECAY} --plot log.csv", "Cannot write a picture"),
        (f"dirty.csv {DECAY}", "dirty.csv, line 3, column 'y': 'ERR' .* --missing ERR"),
        (
            f"doubtful.csv {DECAY}",
            r"line 2, column 'y': '1,250' .* --decimal '\.' or --decimal ','",
        ),
        (f"infinite.csv {DECAY}", "line 3, column 'y': inf cannot be fitted"),
        (f"short.csv {DECAY}", "only 2 complete rows for 3 parameters"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_mistake_is_one_line(capsys, arguments, message):
    for name, second in [("dirty", "ERR"), ("infinite", "inf"), ("short", "")]:
        save("t,y", T[:3], [1, second, 3], name=f"{name}.csv")
    save("t,y", [1, 2, 3], ['"1,250"', 980, 700], name="doubtful.csv")
    try:
        status = cli.main(["fit", *shlex.split(arguments), "--json"])
    except SystemExit as stop:
        status = stop.code
    printed = capsys.readouterr()
    (line,) = printed.err.splitlines()
    assert (status, printed.out) == (2, "")
    assert re.search(message, line), line


def test_a_small_fit_compiles_and_draws_nothing():
    command = [sys.executable, "-X", "importtime", "-m", "wavesim", "fit", "log.csv"]
    done = subprocess.run(
        [*command, *shlex.split(DECAY)], check=True, capture_output=True, text=True
    )
    assert "Converged" in done.stdout
    assert not re.search(r"\| +(numba|matplotlib)$", done.stderr, re.MULTILINE)


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("Misra1a", "y = b1*(1-exp[-b2*x])"),
        ("Nelson", "log[y] = b1 - b2*x1 * exp[-b3*x2]"),
        ("Roszman1", "y = b1 - b2*x - arctan[b3/(x-b4)]/pi"),
        ("Bennett5", "y = b1 * (b2+x)**(-1/b3)"),
    ],
)
def test_nists_certified_values_from_its_own_files(fit, name, model):
    path = Path(os.environ.get("WAVESIM_DATA", ""), "nist", f"{name}.dat")
    if not path.exists():
        pytest.skip("needs nist/ under WAVESIM_DATA")
    rows = re.findall(r"^ +(b\d) = +(\S+) +\S+ +(\S+) +(\S+)", path.read_text(), re.MULTILINE)
    found = fit(f"--model '{model}' --start {' '.join(f'{r[0]}={r[1]}' for r in rows)}", path)
    assert found["values"] == pytest.approx({r[0]: float(r[2]) for r in rows}, rel=1e-6, abs=0)
    assert found["stderr"] == pytest.approx({r[0]: float(r[3]) for r in rows}, rel=1e-4, abs=0)
