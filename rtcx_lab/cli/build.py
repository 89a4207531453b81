"""`rtcx-lab build`: compiles ahead of time."""

from __future__ import annotations

import os
import re
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from tqdm import tqdm

from rtcx_lab.api.matrix import combinations
from rtcx_lab.cli import build_plan, code_files
from rtcx_lab.cli.arguments import parse_with_nvcc_options
from rtcx_lab.cli.code_files import KINDS
from rtcx_lab.engine.bundles.archive import BUNDLE, SUFFIX
from rtcx_lab.engine.bundles.writing import write_bundle
from rtcx_lab.engine.toolchain.nvcc_options import OUTPUTS
from rtcx_lab.errors import RtcxError
from rtcx_lab.util.amounts import counted, size_text
from rtcx_lab.util.saving import check_replaceable

_OWN_OPTIONS = (
    *("-o", "--output", "--output-file", "--arch", "-arch", "--matrix", "--skip", "--instantiate"),
    *("--timeout", "--quiet", *(f"{dashes}{form}" for form in OUTPUTS for dashes in ("-", "--"))),
)


def _parse(parser: ArgumentParser, words: list[str]) -> Namespace:
    add = parser.add_argument
    add("inputs", nargs="+", metavar="INPUT", help=".cu files and notebooks; headers, and folders of them, to ship")
    add(
        "-o",
        "--output",
        "--output-file",
        metavar="FILE",
        help="a bundle, unless it ends in .cubin, .fatbin, .ptx or .ltoir; by default the first input's name",
    )
    forms = parser.add_mutually_exclusive_group()
    for form in OUTPUTS:
        forms.add_argument(
            f"--{form}", f"-{form}", dest="form", action="store_const", const=form, help=f"write a .{form} file"
        )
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
    return parse_with_nvcc_options(parser, words, _OWN_OPTIONS)


def run(parser: ArgumentParser, words: list[str]) -> int:
    arguments = _parse(parser, words)
    if arguments.timeout is not None and not arguments.timeout > 0:
        raise RtcxError(f"--timeout takes a positive number of seconds, not {arguments.timeout:g}.")
    output, form = _output(arguments)
    axes = _axes(arguments.matrix)
    skipped = [_skipped(text, axes) for text in arguments.skip]
    chosen = combinations(axes, lambda macros: any(rule.items() <= macros.items() for rule in skipped))
    if not chosen:
        raise RtcxError("--skip leaves no combination to build.")
    sources, headers = build_plan.read_inputs(arguments.inputs)
    targets = [target for text in arguments.arch for target in text.replace(",", " ").split()]
    builders = build_plan.plan(
        sources, headers, targets, chosen, arguments.compiler_options, arguments.instantiate, arguments.timeout
    )
    if form:
        builders = code_files.plan(builders, form, len(chosen))
    with tqdm(total=len(builders), desc="Compiling", unit="fragment", disable=arguments.quiet) as bar:
        fragments = build_plan.build(builders, bar.update, for_a_bundle=not form)
    for message in dict.fromkeys(str(diagnostic) for fragment in fragments for diagnostic in fragment.diagnostics):
        print(message, file=sys.stderr)
    if form:
        kernels, warnings = code_files.write(output, form, builders, fragments)
        for message in warnings:
            print(message, file=sys.stderr)
        counts = [counted(kernels, "kernel")]
    else:
        write_bundle(output, fragments, headers, with_texts=False)
        counts = [counted(len({fragment.name for fragment in fragments}), "fragment"), counted(len(headers), "header")]
    if not arguments.quiet:
        counts[0] += f" for {', '.join(dict.fromkeys(str(fragment.arch) for fragment in fragments)) or 'no target'}"
        print(f"{output}: {', '.join(counts)}, {size_text(output.stat().st_size)}")
    return 0


def _output(arguments: Namespace) -> tuple[Path, str | None]:
    """Check the output file before compiling. Return it, and its form or None for a bundle."""
    default = Path(arguments.inputs[0]).resolve().stem + (f".{arguments.form}" if arguments.form else SUFFIX)
    output = Path(os.path.expanduser(arguments.output or default))
    ending = output.suffix.lower().removeprefix(".")
    if arguments.form and ending != arguments.form and (ending in KINDS or output.suffix == SUFFIX):
        raise RtcxError(f"-{arguments.form} asks for one form, and -o {output} for another.")
    form = arguments.form or (ending if ending in KINDS else None)
    check_replaceable(output, KINDS[form] if form else BUNDLE)
    return output, form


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
    """Split, but not inside brackets or at `::`, so that `cuda::std::pair<int, int>` is one value."""
    parts, depth = [""], 0
    for token in re.findall(r"::|<<|.", text, re.DOTALL):
        depth = max(0, depth + (token in ("<", "(", "[", "{")) - (token in (">", ")", "]", "}")))
        if token == separator and depth == 0:
            parts.append("")
        else:
            parts[-1] += token
    return [part.strip() for part in parts]
