"""Plans and compiles what `rtcx-lab build` puts in a bundle."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from rtcx_lab import _defaults
from rtcx_lab._fragment import Fragment
from rtcx_lab._fragment_builder import FragmentBuilder
from rtcx_lab._magic_line import MagicLine
from rtcx_lab._matrix import variants
from rtcx_lab._notebook_file import read_cells
from rtcx_lab._parallel import map_over_cores
from rtcx_lab._requests import compile_request, instance_name
from rtcx_lab._saved_fragment import stored_parts
from rtcx_lab.engine._compile import resolve
from rtcx_lab.engine._options import parse_options
from rtcx_lab.engine._portable import portable
from rtcx_lab.engine._text import read_source
from rtcx_lab.errors import RtcxError

_HEADER_SUFFIXES = (".cuh", ".h", ".hpp", ".hxx", ".inl", ".inc")


@dataclass(frozen=True)
class Source:
    name: str
    code: str | Path
    origin: Path
    line: MagicLine = field(default_factory=MagicLine)
    """A cell's own options."""


class _PortableBuilder(FragmentBuilder):
    @cached_property
    def _header_paths(self) -> dict[str, str]:
        """Line information must not point into this machine's cache."""
        return {}


def read_inputs(words: Sequence[str]) -> tuple[list[Source], dict[str, str]]:
    """The sources to compile, and the headers to ship."""
    sources: dict[str, Source] = {}
    headers: dict[str, str] = {}
    for path in dict.fromkeys(Path(os.path.expanduser(word)) for word in words):
        found, texts = _read_input(path)
        for source in found:
            if (first := sources.setdefault(source.name, source)) is not source:
                raise RtcxError(f"{first.origin} and {path} both give a fragment named '{source.name}'. Rename one.")
        for name, text in texts.items():
            if headers.setdefault(name, text) != text:
                raise RtcxError(f"{path} and an earlier input both give a header named {name}. Rename one.")
    return list(sources.values()), headers


def plan(
    sources: Sequence[Source],
    headers: dict[str, str],
    targets: Sequence[str],
    combinations: list[dict[str, Any]],
    options: Sequence[str],
    instantiate: Sequence[str],
    timeout: float | None,
) -> list[FragmentBuilder]:
    """One builder for each source, target and combination of macros."""
    cache = _defaults.default_cache()
    builders: list[FragmentBuilder] = []
    unused = set(instantiate)
    for source in sources:
        own = parse_options(source.line.options, "compile")
        # The list of targets wins over a cell's own.
        words = [*(own.without("gpu-architecture") if targets else own).flags(), *options]
        for target in dict.fromkeys(targets) or [None]:
            request = compile_request(source.code, name=source.name, arch=target, options=words, cache=cache)
            request = replace(
                request, base=os.path.abspath(source.origin.parent), headers={**headers, **request.headers}
            )
            texts = [file.text for file in resolve(request, cache).includes.files.values()]
            wanted = [name for name in instantiate if len(sources) == 1 or _is_named_in(texts, name)]
            unused.difference_update(wanted)
            instances = tuple(dict.fromkeys(map(instance_name, [*source.line.instantiate, *wanted])))
            limits = _defaults.limits(timeout or source.line.timeout)
            for variant in variants(replace(request, instantiate=instances), combinations):
                builders.append(_PortableBuilder(portable(resolve(variant, cache)), cache, limits, {}))
    if unused:
        raise RtcxError(f"--instantiate names {min(unused)}, and no input has such a template.")
    return builders


def build(builders: Sequence[FragmentBuilder], progress: Callable[[], object]) -> list[Fragment]:
    def compiled(builder: FragmentBuilder) -> Fragment:
        fragment = Fragment(builder, time.perf_counter())
        stored_parts(fragment, with_texts=False)  # its further compiles belong under the progress bar
        return fragment

    return map_over_cores(compiled, builders, progress)


def _read_input(path: Path) -> tuple[list[Source], dict[str, str]]:
    if path.is_dir():
        files = sorted(file for file in path.rglob("*") if file.suffix.lower() in _HEADER_SUFFIXES and file.is_file())
        names = {file.relative_to(path).as_posix(): file for file in files}
        # Jupyter keeps copies in .ipynb_checkpoints.
        texts = {name: read_source(file) for name, file in names.items() if "/." not in f"/{name}"}
        if not texts:
            raise RtcxError(f"{path} holds no headers. A folder ships its headers: list .cu files one by one.")
        return [], texts
    if path.suffix.lower() in _HEADER_SUFFIXES:
        return [], {path.name: read_source(path)}
    if path.suffix.lower() == ".ipynb":
        cells, headers = read_cells(path)
        return [Source(name, cell.source, path, cell.line) for name, cell in cells.items()], headers
    return [Source(path.stem, path, path)], {}


def _is_named_in(texts: Sequence[str], instance: str) -> bool:
    template = re.escape(instance.partition("<")[0].rpartition("::")[2].strip())
    return any(re.search(rf"__global__[^;{{]*\b{template}\s*\(", text) for text in texts)
