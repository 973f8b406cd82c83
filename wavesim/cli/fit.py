"""Fit a formula to the columns of a CSV, TSV, whitespace or xlsx file.

  wavesim fit log.csv --model "y = a*exp(-b*t) + c" --start a=1 b=0.1 c=0

Names with a start are parameters, and the others are columns. Case, spacing and units in a heading
may be left out, so time_s and time both find "Time (s)". Dates and times become seconds since the
earliest. Rows with a gap are skipped and counted.
"""

import argparse
import io
import json
import math
import re
import shlex
import sys
import unicodedata
from pathlib import Path
from typing import Any

import wavesim as ws
from wavesim.cli.formula import FUNCTIONS, FormulaError
from wavesim.cli.parsing import whole_number
from wavesim.cli.regression import Regression
from wavesim.readers import ReadError, read_table
from wavesim.readers.errors import printable, quoted
from wavesim.readers.times import TIME_OPTIONS

_READING = ("header", "delimiter", "decimal", "times", "missing", "sheet", "encoding")
_COMPILED_FROM = 200_000  # rows. With fewer, a fit is over before a kernel could be compiled.


def add_options(parser: argparse.ArgumentParser) -> None:
    """The model, the fit, and how to read the file."""
    parser.epilog = "A formula has + - * / ^ ** < <= > >=, brackets, pi and these functions:\n  "
    parser.epilog += re.sub(r"(.{70,}?) ", r"\1\n  ", " ".join(FUNCTIONS))
    several: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="the table of data")
    add("--model", required=True, metavar="FORMULA", help='such as "log(y) = a + b*x^2"')
    add("--start", **several, metavar="NAME=VALUE", help="each parameter's first guess")
    add("--fix", **several, metavar="NAME=VALUE", help="parameters that are held")
    add("--bounds", **several, metavar="NAME=LOW:HIGH", help="either end may be left out")
    spread = parser.add_mutually_exclusive_group().add_argument
    spread("--sigma", metavar="FORMULA", help="each row's relative standard deviation")
    spread("--weights", metavar="FORMULA", help="what multiplies each row's residual: 1/sigma")
    add("--loss", default="squared", help="squared, or huber, soft_l1 or cauchy, against outliers")
    add("--autocorrelated", action="store_true", help="let errors allow for noise that drifts")
    add("--plot", type=Path, metavar="FILE.png", help="draw the data, the fit and the residuals")
    add("--json", action="store_true", help="print values, stderr and converged as JSON")

    add = parser.add_argument_group("reading, needed only where the file is ambiguous").add_argument
    add("--columns", **several, metavar="NAME", help="your names for the columns, in order")
    add("--header", type=whole_number(1), metavar="LINE", help="the line of the headings")
    add("--no-header", dest="header", action="store_const", const=False, help="there are none")
    add("--delimiter", metavar="MARK", help="one character, tab or space")
    add("--decimal", metavar="MARK", help=". or ,")
    add("--times", metavar="FORM", help=", ".join(TIME_OPTIONS))
    add("--missing", **several, metavar="TEXT", help="what marks a gap, such as -9999")
    add("--sheet", metavar="NAME", help="of a workbook (the first with a table)")
    add("--encoding", metavar="NAME", help="such as cp1250 or shift_jis")


def main(options: argparse.Namespace) -> None:
    """Fit, and print the report or the JSON."""
    starts, parameters = _parameters(options)
    try:
        reading = {name: getattr(options, name) for name in _READING}
        regression = Regression(
            read_table(options.file, strict=False, **reading),
            options.model,
            starts,
            names=[name for text in options.columns for name in re.findall(r"[^,\s]+", text)],
            weights=options.weights,
            sigma=options.sigma,
        )
    except ReadError as error:
        raise ReadError(error.advice(_as_flag)) from error

    with ws.options(eager=len(regression.rows) < _COMPILED_FROM):
        time_axis = 0 if options.autocorrelated else None
        result = regression.fit(parameters, loss=options.loss, time_axis=time_axis)
        if options.plot is not None:
            regression.plot(options.plot, result)

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if options.json:
        print(_json(result))
        for note in (*regression.notes, *result.warnings):
            print(f"wavesim fit: {_for_terminal(note)}", file=sys.stderr)
    else:
        lines = [*_introduction(regression), "", *result.report().splitlines()]
        lines += [f"Wrote {options.plot}"] * (options.plot is not None)
        print(*map(_for_terminal, lines), sep="\n")


def _for_terminal(line: str) -> str:
    return printable(line.replace("time_axis=0", "--autocorrelated"))


def _as_flag(name: str, value: object) -> str:
    if value is False:
        return f"--no-{name}"
    text = shlex.quote(printable(value))
    return f"--{name}{'=' if text.startswith('-') else ' '}{text if len(text) > 1 else repr(text)}"


def _assignments(texts: list[str], flag: str) -> dict[str, str]:
    """Each NAME=VALUE, whether they come as separate arguments or as one with commas."""
    found: dict[str, str] = {}
    joined = re.sub(r" ?= ?", "=", " ".join(" ".join(texts).split()))
    for item in re.split(r"[,;]? |[,;](?=[^\W\d])", joined) if joined else ():
        name, _, value = unicodedata.normalize("NFC", item).partition("=")
        if name in found:
            raise FormulaError(f"{flag} names {quoted(name)} twice. Keep one.")
        found[name] = value
    return found


def _number(text: str, name: str, flag: str, example: str) -> float:
    try:
        value = float(text.replace("\u2212", "-"))
    except ValueError:
        value = math.nan
    if math.isnan(value) or (math.isinf(value) and flag != "--bounds"):
        raise FormulaError(
            f"{flag} needs a number for {quoted(name)}, not {quoted(text)}. Write {example}."
        )
    return value


def _parameters(options: argparse.Namespace) -> tuple[dict[str, float], dict[str, Any]]:
    """Each parameter's first value, and the same with its bounds as a `Parameter`."""
    given, held = _assignments(options.start, "--start"), _assignments(options.fix, "--fix")
    starts = {name: _number(text, name, "--start", "a=1.5") for name, text in given.items()}
    for name, text in held.items():
        starts[name] = _number(text or given.get(name, ""), name, "--fix", "c=0")
    if starts.keys() <= held.keys():
        raise FormulaError("There is nothing to fit. Name the parameters, as in --start a=1 b=0.1.")
    bounds = {}
    for name, text in _assignments(options.bounds, "--bounds").items():
        ends = re.split("[:,]", text.strip("()[]"))
        if name not in starts or len(ends) != 2:
            raise FormulaError(
                f"--bounds takes a parameter that has a start and its two ends, as in b=0:10 or "
                f"b=0: for no upper one, not {quoted(f'{name}={text}')}."
            )
        low, high = (_number(end, name, "--bounds", "b=0:10") if end else None for end in ends)
        bounds[name] = (low, high)
    return starts, {
        name: ws.Parameter(value, bounds=bounds.get(name), fixed=name in held)
        for name, value in starts.items()
    }


def _introduction(regression: Regression) -> list[str]:
    table = regression.table
    lines = [
        f"{regression.left.text} = {regression.right.text}",
        f"{len(regression.rows):,} rows of {table.source}",
    ]
    for name, index in regression.columns.items():
        timed = table.kinds[index] == "time"
        if timed or name != table.columns[index]:
            since = ", in seconds since the earliest" * timed
            lines.append(f"{name} is the column {quoted(table.columns[index])}{since}")
    return lines + regression.notes


def _json(result: ws.fitting.FitResult) -> str:
    """JSON has no NaN or infinity, so an error that the data do not determine is null."""

    def finite(values: dict[str, float]) -> dict[str, float | None]:
        return {name: float(v) if math.isfinite(v) else None for name, v in values.items()}

    return json.dumps(
        {
            "values": finite(result.values),
            "stderr": finite(result.stderr),
            "converged": bool(result.converged),
        }
    )
