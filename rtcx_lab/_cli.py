"""The `rtcx-lab` command."""

from __future__ import annotations

import argparse
import importlib.util
import os
import sys
from collections.abc import Sequence

from rtcx_lab import __version__
from rtcx_lab.errors import RtcxError


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    parser, commands = _parser()
    try:
        if _is_for_jupyter(words, commands):
            return _open_lab(words)
        arguments = parser.parse_args(words)
        return int(arguments.run(arguments))
    except RtcxError as error:
        print(f"rtcx-lab: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def _parser() -> tuple[argparse.ArgumentParser, list[str]]:
    parser = argparse.ArgumentParser(
        prog="rtcx-lab",
        description="With no command, opens JupyterLab, and passes it any notebooks, folders and options.",
    )
    parser.add_argument("--version", action="version", version=f"rtcx-lab {__version__}")
    commands = parser.add_subparsers(title="commands", required=True)
    doctor = commands.add_parser("doctor", help="check the driver, the GPU, the compiler, the linker and the headers")
    doctor.set_defaults(run=_doctor)
    return parser, list(commands.choices)


def _is_for_jupyter(words: list[str], commands: list[str]) -> bool:
    if not words:
        return True
    first = words[0]
    return first not in (*commands, "-h", "--help", "--version") and (first.startswith("-") or os.path.exists(first))


def _open_lab(words: list[str]) -> int:
    if importlib.util.find_spec("jupyterlab") is None:
        raise RtcxError('JupyterLab is not installed. Add the lab extra: pip install ".[lab]" in the checkout.')
    # The kernel's command is plain `python`, which must mean this environment's.
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", os.defpath)])
    os.execve(sys.executable, [sys.executable, "-m", "jupyterlab", *words], {**os.environ, "PATH": path})


def _doctor(arguments: argparse.Namespace) -> int:
    from rtcx_lab._doctor import examine

    findings = examine()
    for finding in findings:
        print(finding)
    return int(any(finding.state == "problem" for finding in findings))
