"""`rtcx-lab build`."""

from __future__ import annotations

import argparse
import os
import re
import sys

from rtcx_lab.errors import RtcxError

HELP = "compile .cu files or a notebook's cells into a bundle"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", nargs="+", metavar="INPUT", help=".cu files and notebooks; headers, and folders of them, to ship")
    add("-o", "--output", metavar="FILE", help="the bundle; by default the first input's name, with .rtcx")
    add("--arch", "-arch", action="append", default=[], metavar="sm_80,sm_90", help="targets; by default the GPU's")
    add(
        "--matrix",
        action="append",
        default=[],
        metavar="MACRO=A,B",
        help="build once for each value; T:SUM=short:int,float:double keeps values together",
    )
    add("--skip", action="append", default=[], metavar="MACRO=A,OTHER=B", help="leave out what has all these values")
    add("--instantiate", action="append", default=[], metavar="NAME", help="a template kernel, such as 'stamp<int>'")
    add("--timeout", type=float, metavar="SECONDS", help="for each compile")
    add("--quiet", action="store_true", help="show warnings and errors only")
    parser.epilog = "Other options are the compiler's, spelled as for nvcc: -D, -I, -std, --use_fast_math..."
    parser.set_defaults(compiler_options=[])


def run(arguments: argparse.Namespace) -> int:
    from pathlib import Path

    from tqdm import tqdm

    from rtcx_lab import _ahead_of_time
    from rtcx_lab._bundle import SUFFIX, Bundle, is_bundle
    from rtcx_lab._cache_report import counted, size_text
    from rtcx_lab._matrix import combinations

    if arguments.timeout is not None and not arguments.timeout > 0:
        raise RtcxError(f"--timeout takes a positive number of seconds, not {arguments.timeout:g}.")
    output = Path(os.path.expanduser(arguments.output or Path(arguments.inputs[0]).resolve().stem + SUFFIX))
    if output.exists() and output.suffix != SUFFIX and not is_bundle(output):
        raise RtcxError(f"{output} exists and is not a bundle, so it is left alone. Name a {SUFFIX} file after -o.")
    if not output.parent.is_dir():
        raise RtcxError(f"Cannot write {output}: there is no folder {output.parent}.")
    axes = _axes(arguments.matrix)
    skipped = [_skipped(text, axes) for text in arguments.skip]
    chosen = combinations(axes, lambda macros: any(rule.items() <= macros.items() for rule in skipped))
    if not chosen:
        raise RtcxError("--skip leaves no combination to build.")
    sources, headers = _ahead_of_time.read_inputs(arguments.inputs)
    targets = [target for text in arguments.arch for target in text.replace(",", " ").split()]
    builders = _ahead_of_time.plan(
        sources, headers, targets, chosen, arguments.compiler_options, arguments.instantiate, arguments.timeout
    )
    with tqdm(total=len(builders), desc="Compiling", unit="fragment", disable=arguments.quiet) as bar:
        fragments = _ahead_of_time.build(builders, bar.update)
    for message in dict.fromkeys(str(diagnostic) for fragment in fragments for diagnostic in fragment.diagnostics):
        print(message, file=sys.stderr)
    Bundle.write(output, fragments, headers)
    if not arguments.quiet:
        built_for = ", ".join(dict.fromkeys(fragment.arch for fragment in fragments))
        what = f"{counted(len({fragment.name for fragment in fragments}), 'fragment')} for {built_for or 'no target'}"
        print(f"{output}: {what}, {counted(len(headers), 'header')}, {size_text(output.stat().st_size)}")
    return 0


def _axes(texts: list[str]) -> dict[tuple[str, ...], list[tuple[str, ...]]]:
    axes: dict[tuple[str, ...], list[tuple[str, ...]]] = {}
    for text in texts:
        names, equals, values = text.partition("=")
        key = tuple(_split(names, ":"))
        if not equals or not all(rows := _split(values, ",")):
            raise RtcxError(f"--matrix takes a macro and its values, as in T=float,double, not {text!r}.")
        if key in axes:
            raise RtcxError(f"--matrix names {names} twice. List all its values at once.")
        axes[key] = [tuple(_split(row, ":")) if len(key) > 1 else (row,) for row in rows]
    return axes


def _skipped(text: str, axes: dict[tuple[str, ...], list[tuple[str, ...]]]) -> dict[str, str]:
    known = {pair for names, rows in axes.items() for row in rows for pair in zip(names, row, strict=False)}
    rule: dict[str, str] = {}
    for condition in _split(text, ","):
        name, _, value = map(str.strip, condition.partition("="))
        if (name, value) not in known:
            raise RtcxError(f"--skip names {condition!r}, and no --matrix gives a macro that value.")
        if rule.setdefault(name, value) != value:
            raise RtcxError(f"--skip {text} gives {name} two values. Give --skip once for each.")
    return rule


def _split(text: str, separator: str) -> list[str]:
    """Not inside brackets, and not at `::`, so that `cuda::std::pair<int, int>` is one value."""
    parts, depth = [""], 0
    for token in re.findall(r"::|<<|.", text, re.DOTALL):
        depth = max(0, depth + (token in ("<", "(", "[", "{")) - (token in (">", ")", "]", "}")))
        if token == separator and depth == 0:
            parts.append("")
        else:
            parts[-1] += token
    return [part.strip() for part in parts]
