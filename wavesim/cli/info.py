"""Describe a file that wavesim saved: frames, a checkpoint or values."""

import argparse
from pathlib import Path

from wavesim import plot


def add_options(parser: argparse.ArgumentParser) -> None:
    """The file to describe."""
    parser.add_argument("file", type=Path, metavar="FILE.h5", help="a file that wavesim saved")


def main(options: argparse.Namespace) -> None:
    """Print what the file holds."""
    print(plot.describe(options.file))
