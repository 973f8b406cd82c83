"""The `wavesim` command, and the command line of a scenario that is run as a script."""

from wavesim.cli.commands import main
from wavesim.cli.parsing import whole_number
from wavesim.cli.scenario import run_scenario

__all__ = ["main", "run_scenario", "whole_number"]
