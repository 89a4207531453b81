"""The `rtcx-lab` command."""

from __future__ import annotations

import argparse
import os
import re
import sys
from collections.abc import Collection, Sequence

from rtcx_lab import __version__
from rtcx_lab.cli.commands import audit, build, cache, doctor, inspect, tutorials
from rtcx_lab.cli.commands.lab import open_lab
from rtcx_lab.engine.toolchain.options import is_option_name, takes_next_word
from rtcx_lab.errors import RtcxError

# Each has HELP, add_arguments(parser) and run(arguments). With OWN_OPTIONS, all other options are the compiler's.
_COMMANDS = {
    "build": build,
    "inspect": inspect,
    "audit": audit,
    "cache": cache,
    "doctor": doctor,
    "tutorials": tutorials,
}
_JUPYTER_OPTION_WITH_VALUE = re.compile(r"--(port|ip|browser|config|log-level|[A-Z]\w*\.\w+)")


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    try:
        if _is_for_jupyter(words):
            open_lab(words)
        arguments = _parse(words)
        status = int(arguments.run(arguments))
        sys.stdout.flush()
        return status
    except RtcxError as error:
        print(f"rtcx-lab: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # As after `| head`. Python would complain once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141


def _parse(words: list[str]) -> argparse.Namespace:
    parser = _parser()
    options: list[str] = []
    if words[0] == "tutorials":
        # An option that argparse does not know must come in one word, or its value would be taken for the folder.
        rest = iter(words)
        words = [f"{word}={next(rest, '')}" if _JUPYTER_OPTION_WITH_VALUE.fullmatch(word) else word for word in rest]
    elif own := getattr(_COMMANDS.get(words[0]), "OWN_OPTIONS", None):
        words, options = _split_off_compiler_options(words, own)
    arguments, unknown = parser.parse_known_args(words)
    arguments.compiler_options = options
    if hasattr(arguments, "inputs"):
        # argparse stops collecting files at the first option.
        arguments.inputs += [word for word in unknown if not word.startswith("-")]
        unknown = [word for word in unknown if word.startswith("-")]
    if hasattr(arguments, "jupyter_options") and not arguments.no_open:
        arguments.jupyter_options = [word for word in unknown if word.startswith("-")]
        unknown = [word for word in unknown if not word.startswith("-")]
    if unknown:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    return arguments


def _split_off_compiler_options(words: list[str], own: Collection[str]) -> tuple[list[str], list[str]]:
    """argparse would read `-odir` as `-o dir`, and an option's value as a file."""
    kept: list[str] = []
    options: list[str] = []
    pending = words[::-1]
    while pending and pending[-1] != "--":
        word = pending.pop()
        is_output = "-o" in own and word.startswith("-o") and not is_option_name(word)
        if not word.startswith("-") or word.partition("=")[0] in ("-h", "--help", *own) or is_output:
            kept.append(word)
        else:
            options += [word, pending.pop()] if pending and takes_next_word(word, pending[-1]) else [word]
    return [*kept, *reversed(pending)], options


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="rtcx-lab",
        description="With no command, opens JupyterLab, and passes it any notebooks, folders and options.",
    )
    parser.add_argument("--version", action="version", version=f"rtcx-lab {__version__}")
    commands = parser.add_subparsers(title="commands", required=True)
    for name, module in _COMMANDS.items():
        command = commands.add_parser(name, help=module.HELP, description=module.HELP, allow_abbrev=False)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def _is_for_jupyter(words: list[str]) -> bool:
    if not words:
        return True
    first = words[0]
    return first not in (*_COMMANDS, "-h", "--help", "--version") and (first.startswith("-") or os.path.exists(first))
