"""Export saved frames for ParaView, as NAME.pvd and an image per frame in NAME_vtk/."""

import argparse
from pathlib import Path

from wavesim.storage import export_vtk


def add_options(parser: argparse.ArgumentParser) -> None:
    """The file, its fields and where to write."""
    parser.add_argument("file", type=Path, metavar="FILE.h5", help="frames that wavesim saved")
    parser.add_argument(
        "--field",
        action="append",
        metavar="NAME",
        help="a field to export; repeat it for more (all)",
    )
    parser.add_argument(
        "-o", "--output", type=Path, metavar="OUT.pvd", help="the file to write (FILE.pvd)"
    )


def main(options: argparse.Namespace) -> None:
    """Export, and say where."""
    print(f"Wrote {export_vtk(options.file, options.output, fields=options.field)}")
