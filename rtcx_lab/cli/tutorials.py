"""`rtcx-lab tutorials`: copies the course and opens it."""

from __future__ import annotations

import re
from argparse import SUPPRESS, ArgumentParser
from pathlib import Path

from rtcx_lab.cli.main import open_lab
from rtcx_lab.notebook.lab.tutorials import DEFAULT_FOLDER, changed_files, copy_tutorials

_MAX_LISTED = 5
_JUPYTER_OPTION_WITH_VALUE = re.compile(r"--(port|ip|browser|config|log-level|[A-Z]\w*\.\w+)")


def run(parser: ArgumentParser, words: list[str]) -> int:
    parser.add_argument(
        "directory", nargs="?", default=DEFAULT_FOLDER, metavar="DIR", help="where to; by default ./%(default)s"
    )
    parser.add_argument("--no-open", action="store_true", help="only copy them")
    parser.add_argument("--no-solutions", action="store_true", help="leave out the solutions to the exercises")
    parser.epilog = "Other options, such as --no-browser and --port 9999, go to JupyterLab."
    # Declared, so that their values are not taken for DIR.
    with_values = dict.fromkeys(filter(_JUPYTER_OPTION_WITH_VALUE.fullmatch, words))
    for option in with_values:
        parser.add_argument(option, dest=option, action="append", help=SUPPRESS)
    arguments, for_jupyter = parser.parse_known_args(words)
    for_jupyter += [f"{option}={value}" for option in with_values for value in getattr(arguments, option) or ()]
    if unknown := [word for word in for_jupyter if arguments.no_open or not word.startswith("-")]:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    first = copy_tutorials(Path(arguments.directory), solutions=not arguments.no_solutions).absolute()
    print(f"The tutorials are in {first.parent}.")
    if kept := changed_files(first.parent):
        more = f" and {len(kept) - _MAX_LISTED} more" if len(kept) > _MAX_LISTED else ""
        print(f"Kept as you had changed them: {', '.join(kept[:_MAX_LISTED])}{more}.")
    if arguments.no_solutions and (first.parent / "solutions").exists():
        print(f"{first.parent / 'solutions'} was already there, and has not been removed.")
    if not arguments.no_open:
        # Unlike a file name, these also make the URL that Jupyter prints open the notebook.
        start = [f"--ServerApp.root_dir={first.parent}", f"--LabApp.default_url=/lab/tree/{first.name}"]
        open_lab([*start, *for_jupyter])
    return 0
