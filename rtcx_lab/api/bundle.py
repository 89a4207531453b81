"""Bundles: fragments for several targets, and headers, in one `.rtcx` file. A saved fragment is a bundle of one."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, NamedTuple, get_args

from rtcx_lab.api.fragment import Fragment
from rtcx_lab.engine import defaults
from rtcx_lab.engine.bundles.archive import SUFFIX as SUFFIX
from rtcx_lab.engine.bundles.archive import Archive, ArchiveWriter, is_archive
from rtcx_lab.engine.bundles.saved_fragment import PARTS, SavedFragment, stored_parts
from rtcx_lab.engine.cache.cache import default_cache
from rtcx_lab.engine.linker.abi.check import warn_of_unstable_exports
from rtcx_lab.engine.parallel import map_over_cores
from rtcx_lab.engine.toolchain.discovery import toolchain
from rtcx_lab.engine.toolchain.jobs import Output
from rtcx_lab.errors import BundleError, UnknownNameError
from rtcx_lab.formats.arch import Arch
from rtcx_lab.util.text import clean_source

FilePath = str | os.PathLike[str]

_REFERENCE = re.compile(r"(.*\.rtcx):(.+)")
_NAMES_SHOWN = 20


class _Variant(NamedTuple):
    """What tells one build of a name from another."""

    arch: Arch
    output: str
    cuda: int

    def fits(self, target: Arch) -> bool:
        return self.arch.compiles_for(target) if self.output in ("ltoir", "ptx") else self.arch.runs_on(target)


class Bundle:
    """Made by `Bundle.open`. List it in `include_dirs` to use its headers."""

    def __init__(self, path: FilePath) -> None:
        self._archive = archive = Archive(_file_name(path))
        self._rows: dict[str, dict[_Variant, dict[str, Any]]] = {}
        self._loaded: dict[tuple[str, _Variant], Fragment] = {}
        with archive.parsing():
            numbers = list(archive.index["headers"].values())
            for row in archive.index["fragments"]:
                if not (row["name"].strip() and row["name"].isprintable()):
                    raise archive.damaged(f"{row['name'][:100]!r} is not a fragment's name")
                self._rows.setdefault(row["name"], {})[_variant(row)] = row
                numbers += [row["parts"][part] for part in {*PARTS, *row["parts"]}]
            archive.check_total(numbers)
            for name in archive.index["headers"]:
                if not _is_plain_path(name):
                    raise archive.damaged(f"the header name {name[:100]!r} is not a plain relative path")

    @staticmethod
    def open(path: FilePath) -> Bundle:
        """Reads the index alone. Raises `BundleError` if the file is damaged or too new."""
        return Bundle(path)

    @staticmethod
    def write(
        path: FilePath,
        fragments: Iterable[Fragment] | Mapping[Any, Fragment] = (),
        headers: Mapping[str, str] | None = None,
    ) -> None:
        """Writes the file whole or not at all. The fragments' sources are left out.

        Args:
            fragments: Those that share a name differ in target. What `compile_matrix` gives will do.
            headers: Include names, such as `"lib/api.cuh"`, and their text.
        """
        write_bundle(path, fragments, headers or {}, with_texts=False)

    @property
    def names(self) -> tuple[str, ...]:
        """The names of its fragments."""
        return tuple(self._rows)

    def fragment(self, name: str, arch: str | int | None = None) -> Fragment:
        """The build for the newest architecture that can serve `arch`: by default the current GPU's."""
        if arch is not None and Arch.parse(arch) is None:
            raise ValueError(f'arch takes a target such as "sm_90" or 90, not {arch!r}.')
        return self._best(name, Arch.parse(arch) or defaults.gpu_arch(), defaults.ARCH_WITHOUT_GPU)

    def __repr__(self) -> str:
        return f"<Bundle {os.path.basename(self._archive.path)}: {self._listed_names()}>"

    def _best(self, name: str, target: Arch | None, preferred: Arch) -> Fragment:
        """With no `target` any build will do: that for `preferred`, or else the oldest."""
        variants = self._variants(name)
        if len({variant.cuda for variant in variants}) > 1:
            # LTO-IR links only within one major version.
            cuda = toolchain(default_cache()).linker.release[0]
            variants = [variant for variant in variants if variant.cuda == cuda] or variants
        goal = target or (preferred if any(v.fits(preferred) for v in variants) else min(variants).arch)
        if not (fitting := [variant for variant in variants if variant.fits(goal)]):
            built = ", ".join(f"{variant.arch} ({variant.output})" for variant in variants)
            raise BundleError(
                f"{self._archive.path} has '{name}' for {built}, and none can serve {goal}. Build it for {goal} too."
            )

        def merit(variant: _Variant) -> tuple[int, bool, bool]:
            return variant.arch.number, variant.arch.suffix == goal.suffix, variant.output == "ltoir"

        return self._load(name, max(fitting, key=merit))

    def _variants(self, name: str) -> list[_Variant]:
        if name not in self._rows:
            raise UnknownNameError(f"{self._archive.path} has no fragment {name!r}. It has: {self._listed_names()}.")
        return list(self._rows[name])

    def _only_name(self) -> str:
        if len(self._rows) != 1:
            raise BundleError(
                f"{self._archive.path} is a bundle of {len(self._rows)} fragments ({self._listed_names()}). "
                f"Name one: Bundle.open(path).fragment(NAME), or {os.path.basename(self._archive.path)}:NAME in a link."
            )
        return self.names[0]

    def _load(self, name: str, variant: _Variant) -> Fragment:
        if (name, variant) not in self._loaded:
            started, row = time.perf_counter(), self._rows[name][variant]
            parts = {part: self._archive.blob(number) for part, number in row["parts"].items()}
            with self._archive.parsing():
                fragment = SavedFragment(row, variant.arch, parts, time.perf_counter() - started)
            self._loaded.setdefault((name, variant), fragment)
        return self._loaded[name, variant]

    def _builds(self, name: str) -> list[Fragment]:
        return [self._load(name, variant) for variant in self._variants(name)]

    def _all(self) -> list[Fragment]:
        return [fragment for name in self._rows for fragment in self._builds(name)]

    @cached_property
    def _headers(self) -> dict[str, str]:
        """They are served from memory: nothing is ever unpacked under a name from the file."""
        archive = self._archive
        with archive.parsing():
            return {name: clean_source(archive.blob(n).decode(), name) for name, n in archive.index["headers"].items()}

    def _listed_names(self) -> str:
        more = f" and {len(self._rows) - _NAMES_SHOWN} more" * (len(self._rows) > _NAMES_SHOWN)
        return ", ".join(self.names[:_NAMES_SHOWN]) + more or "no fragments"


def load(path: FilePath) -> Fragment:
    """Reads what `Fragment.save` wrote. Raises `BundleError` if the file is damaged or too new."""
    bundle = Bundle(path)
    return bundle.fragment(bundle._only_name()) if len(bundle._archive.index["fragments"]) != 1 else bundle._all()[0]


def all_fragments(path: FilePath) -> list[Fragment]:
    """Every fragment of a bundle or a saved file, for every target."""
    return Bundle(path)._all()


def is_bundle(path: FilePath) -> bool:
    """Whether the file starts as a bundle or a saved fragment does. It may still be damaged."""
    return is_archive(_file_name(path))


def split_reference(word: str) -> tuple[str, str | None]:
    """`kernels.rtcx:name` gives the file and the name. Any other word is a file alone."""
    match = _REFERENCE.fullmatch(word)
    return (match[1], match[2]) if match and not os.path.exists(word) else (word, None)


def write_bundle(
    path: FilePath, fragments: Iterable[Fragment] | Mapping[Any, Fragment], headers: Mapping[str, str], with_texts: bool
) -> None:
    if not isinstance(headers, Mapping):
        raise TypeError(f"headers maps include names to text, and cannot be a {type(headers).__name__}.")
    writer = ArchiveWriter(_file_name(path))
    texts = {name: _checked_header(name, text) for name, text in headers.items()}
    chosen = _distinct(fragments)
    rows = []
    for fragment, parts in zip(chosen, map_over_cores(lambda f: stored_parts(f, with_texts), chosen), strict=True):
        warn_of_unstable_exports(fragment)
        rows.append({**index_row(fragment), "parts": {part: writer.add(content) for part, content in parts.items()}})
    writer.write({"fragments": rows, "headers": {name: writer.add(texts[name].encode()) for name in sorted(texts)}})


def _distinct(fragments: Iterable[Fragment] | Mapping[Any, Fragment]) -> list[Fragment]:
    """Sorted, so that the order in which they were given changes no byte."""
    listed = fragments.values() if isinstance(fragments, Mapping) else fragments
    found: dict[tuple[str, _Variant], Fragment] = {}
    for item in [listed] if isinstance(listed, Fragment | str) else listed:
        if not isinstance(item, Fragment):
            raise TypeError(f"A bundle holds fragments, not a {item.__class__.__name__}.")
        fragment = item._snapshot()
        if found.setdefault((fragment.name, _variant(index_row(fragment))), fragment).key != fragment.key:
            raise BundleError(f"Two fragments are named '{fragment.name}' and built for {fragment.arch}. Rename one.")
    return [found[place] for place in sorted(found)]


def index_row(fragment: Fragment) -> dict[str, Any]:
    output, compiler = fragment._request.output, fragment._compiler_version
    return {"name": fragment.name, "target": fragment.arch, "output": output, "compiler": compiler}


def _variant(row: Mapping[str, Any]) -> _Variant:
    if (arch := Arch.parse(row["target"])) is None or row["output"] not in get_args(Output):
        raise ValueError(f"{row['output']} for {row['target']}")
    return _Variant(arch, row["output"], int(row["compiler"].partition(".")[0]))


def _checked_header(name: str, text: str) -> str:
    if not isinstance(name, str) or not _is_plain_path(name):
        raise BundleError(f"{name!r} cannot name a header in a bundle: use a plain relative path, such as 'lib/a.cuh'.")
    if not isinstance(text, str):
        raise TypeError(f"headers maps names to text, but {name!r} has a {type(text).__name__}.")
    return clean_source(text, name)


def _is_plain_path(name: str) -> bool:
    spellable = name.isprintable() and not any(mark in name for mark in '"<>\\:')
    return spellable and all(part not in ("", ".", "..") for part in name.split("/"))


def _file_name(path: FilePath) -> str:
    return os.path.expanduser(os.fspath(path))
