"""Finding and running scenarios.

A scenario is a module in `wavesim.scenarios` with a docstring, a function `main(options)` and,
if it has options besides `--seed`, `--out`, `--resume` and `--device`, a function
`add_options(parser)`.
"""

import argparse
import ast
import importlib
import importlib.resources
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from wavesim import mpi, settings
from wavesim.cli.parsing import exit_status, parser_for, whole_number
from wavesim.devices import CPU, CUDA
from wavesim.errors import WavesimError

_SCENARIOS = "wavesim.scenarios"


def run_scenario(
    scenario: Callable[[argparse.Namespace], None],
    add_options: Callable[[argparse.ArgumentParser], None] | None = None,
    *,
    arguments: Sequence[str] | None = None,
    program: str | None = None,
) -> int:
    """Call `scenario` with its parsed options, and return an exit status.

    `options.out` is a folder that exists and is writable. `options.resume` asks it to continue
    from its checkpoint there, if there is one. A user's mistake becomes one line on standard error
    and the status 2.
    """
    parser = parser_for(scenario, program)
    if add_options is not None:
        add_options(parser)
    parser.add_argument(
        "--seed", type=whole_number(0), default=0, metavar="N", help="of the random numbers (0)"
    )
    parser.add_argument(
        "--out", type=Path, default="outputs", metavar="DIR", help="folder for results (outputs)"
    )
    parser.add_argument(
        "--resume", action="store_true", help="continue a run that was stopped, if there is one"
    )
    parser.add_argument("--device", choices=[CPU, CUDA], help="where to run: cuda is the GPU (cpu)")

    def run(options: argparse.Namespace) -> None:
        with settings.options(device=options.device):
            mpi.on_first(lambda: _prepare_folder(options.out))
            if mpi.is_on():
                threads = settings.usable_cores()
                print(f"Running on {mpi.size()} ranks of {threads} thread{'s' * (threads > 1)}.")
            scenario(options)

    return exit_status(run, parser.parse_args(arguments), parser.prog)


def run_named(name: str, arguments: Sequence[str]) -> int:
    scenario = importlib.import_module(f"{_SCENARIOS}.{name.replace('-', '_')}")
    add_options = getattr(scenario, "add_options", None)
    return run_scenario(
        scenario.main, add_options, arguments=arguments, program=f"wavesim run {name}"
    )


def find_scenarios() -> dict[str, str]:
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
