"""The `wavesim` command's subcommands."""

import argparse
import importlib
import sys
from collections.abc import Sequence

from wavesim import __version__
from wavesim.cli.parsing import Parser, exit_status, parser_for
from wavesim.cli.scenario import find_scenarios, run_named

# Each is a module here with `add_options(parser)` and `main(options)`, loaded only when it is used.
_TOOLS = {
    "export": "write saved frames for ParaView",
    "fit": "fit a formula to the columns of a file",
    "info": "describe a file that wavesim saved",
    "render": "make a movie from saved frames",
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the `wavesim` command, and return its exit status."""
    arguments = sys.argv[1:] if arguments is None else arguments
    if arguments and arguments[0] in _TOOLS:
        tool = importlib.import_module(f"wavesim.cli.{arguments[0]}")
        parser = parser_for(tool.main, f"wavesim {arguments[0]}")
        tool.add_options(parser)
        return exit_status(tool.main, parser.parse_args(arguments[1:]), parser.prog)

    parser = Parser(prog="wavesim", description="Differentiable physics simulation.")
    parser.add_argument("--version", action="version", version=f"wavesim {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    commands.add_parser("list", help="list the scenarios")
    scenarios = find_scenarios()
    run = commands.add_parser("run", help="run a scenario")
    run.add_argument("name", metavar="NAME", choices=scenarios, help="one of: %(choices)s")
    run.add_argument(
        "options", nargs=argparse.REMAINDER, help="see `wavesim run NAME --help`"
    ).required = False
    for name, summary in _TOOLS.items():
        commands.add_parser(name, help=summary)
    options = parser.parse_args(arguments)

    if options.command == "run":
        return run_named(options.name, options.options)
    if options.command == "list":
        width = max(map(len, scenarios))
        for name, summary in scenarios.items():
            print(f"{name:{width}}  {summary}")
    else:
        parser.print_help()
    return 0
