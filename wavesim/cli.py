"""The `wavesim` command, and the command line of a scenario that is run as a script.

A scenario is a module in `wavesim.scenarios` with a docstring, a function `main(options)` and,
if it has options besides `--seed` and `--out`, a function `add_options(parser)`.
"""

import argparse
import ast
import importlib
import importlib.resources
import inspect
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn

from wavesim import __version__
from wavesim.errors import WavesimError

_SCENARIOS = "wavesim.scenarios"
_MISTAKE = 2
_INTERRUPTED = 130


class _Parser(argparse.ArgumentParser):
    """A parser that reports a mistake in one line, without the usage above it."""

    def error(self, message: str) -> NoReturn:
        self.exit(_MISTAKE, f"{self.prog}: {message}. See `{self.prog} --help`.\n")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the `wavesim` command, and return its exit status."""
    parser = _Parser(prog="wavesim", description="Differentiable physics simulation.")
    parser.add_argument("--version", action="version", version=f"wavesim {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    commands.add_parser("list", help="list the scenarios")
    scenarios = _find_scenarios()
    run = commands.add_parser("run", help="run a scenario")
    run.add_argument("name", metavar="NAME", choices=scenarios, help="one of: %(choices)s")
    run.add_argument(
        "options", nargs=argparse.REMAINDER, help="see `wavesim run NAME --help`"
    ).required = False
    options = parser.parse_args(arguments)

    if options.command == "run":
        scenario = importlib.import_module(f"{_SCENARIOS}.{options.name.replace('-', '_')}")
        return run_scenario(
            scenario.main,
            getattr(scenario, "add_options", None),
            arguments=options.options,
            program=f"wavesim run {options.name}",
        )
    if options.command == "list":
        width = max(map(len, scenarios))
        for name, summary in scenarios.items():
            print(f"{name:{width}}  {summary}")
    else:
        parser.print_help()
    return 0


def run_scenario(
    scenario: Callable[[argparse.Namespace], None],
    add_options: Callable[[argparse.ArgumentParser], None] | None = None,
    *,
    arguments: Sequence[str] | None = None,
    program: str | None = None,
) -> int:
    """Call `scenario` with its parsed options, and return an exit status.

    `options.out` is a folder that exists and is writable. A user's mistake becomes one line on
    standard error and the status 2.
    """
    parser = _Parser(
        prog=program,
        description=inspect.getdoc(inspect.getmodule(scenario)),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    if add_options is not None:
        add_options(parser)
    parser.add_argument(
        "--seed", type=whole_number(0), default=0, metavar="N", help="of the random numbers (0)"
    )
    parser.add_argument(
        "--out", type=Path, default="outputs", metavar="DIR", help="folder for results (outputs)"
    )
    options = parser.parse_args(arguments)
    try:
        _prepare_folder(options.out)
        scenario(options)
    except WavesimError as error:
        _report(parser.prog, str(error), error)
        return _MISTAKE
    except MemoryError as error:
        _report(parser.prog, f"Out of memory ({error}). Try a smaller problem.", error)
        return _MISTAKE
    except KeyboardInterrupt as error:
        _report(parser.prog, "Interrupted.", error)
        return _INTERRUPTED
    return 0


def whole_number(minimum: int) -> Callable[[str], int]:
    """An argparse type for a whole number that is at least `minimum`."""

    def parse(text: str) -> int:
        if not text.isdecimal() or int(text) < minimum:
            raise argparse.ArgumentTypeError(
                f"expected a whole number of at least {minimum}, not {text!r}"
            )
        return int(text)

    return parse


def _find_scenarios() -> dict[str, str]:
    """The first line of each scenario's docstring, by name. Reading is quicker than importing."""
    scenarios = {}
    for file in sorted(importlib.resources.files(_SCENARIOS).iterdir(), key=lambda f: f.name):
        if file.name.endswith(".py") and not file.name.startswith(("_", ".")):
            docstring = ast.get_docstring(ast.parse(file.read_bytes())) or ""
            scenarios[file.name[:-3].replace("_", "-")] = docstring.partition("\n")[0]
    return scenarios


def _prepare_folder(folder: Path) -> None:
    """Find out before the run, not after it, that its results have nowhere to go."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        reason = "it is a file" if folder.is_file() else error.strerror
        raise WavesimError(f"Cannot write to {folder}: {reason}. Pass another --out.") from error


def _report(program: str, message: str, error: BaseException) -> None:
    text = " ".join([message, *getattr(error, "__notes__", [])])
    print(f"{program}:", *map(str.strip, text.splitlines()), file=sys.stderr)
