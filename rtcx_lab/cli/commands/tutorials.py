"""`rtcx-lab tutorials`."""

from __future__ import annotations

import argparse
from pathlib import Path

from rtcx_lab.cli.commands.lab import open_lab
from rtcx_lab.notebook.lab.tutorials import DEFAULT_FOLDER, copy_tutorials

HELP = "copy the tutorials, never over your changes, and open the first"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "directory", nargs="?", default=DEFAULT_FOLDER, metavar="DIR", help="where to; by default ./%(default)s"
    )
    parser.add_argument("--no-open", action="store_true", help="only copy them")
    parser.add_argument("--no-solutions", action="store_true", help="leave out the solutions to the exercises")
    parser.set_defaults(jupyter_options=[])
    parser.epilog = "Other options, such as --no-browser and --port 9999, go to JupyterLab."


def run(arguments: argparse.Namespace) -> int:
    first = copy_tutorials(Path(arguments.directory), solutions=not arguments.no_solutions).absolute()
    print(f"The tutorials are in {first.parent}. Files that you had changed there were kept.")
    if not arguments.no_open:
        # Unlike a file's name, this leads to the notebook from the address that Jupyter prints, too.
        start = [f"--ServerApp.root_dir={first.parent}", f"--LabApp.default_url=/lab/tree/{first.name}"]
        open_lab([*start, *arguments.jupyter_options])
    return 0
