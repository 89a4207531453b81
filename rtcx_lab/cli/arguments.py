"""Parses a command line that mixes a command's own options with nvcc's."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Collection

from rtcx_lab.engine.toolchain.options import is_option_name, takes_next_word


def parse_with_nvcc_options(parser: ArgumentParser, words: list[str], own: Collection[str]) -> Namespace:
    """Parse the options named in `own` and the files. All other options go to the result's `compiler_options`.

    argparse alone would read nvcc's `-odir` as `-o dir`, and the value of `-I dir` as a file.
    """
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
    parse = parser.parse_args if pending else parser.parse_intermixed_args  # the latter ignores `--`
    return parse([*kept, *reversed(pending)], Namespace(compiler_options=options))
