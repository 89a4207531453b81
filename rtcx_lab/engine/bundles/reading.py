"""Reads a bundle's index, and picks the build of a fragment that suits a target."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple, get_args

from rtcx_lab.engine.bundles.archive import Archive
from rtcx_lab.engine.bundles.saved_fragment import PARTS, saved_fragment
from rtcx_lab.engine.cache.cache import default_cache
from rtcx_lab.engine.compiler.fragment import CompiledFragment
from rtcx_lab.engine.toolchain.discovery import toolchain
from rtcx_lab.engine.toolchain.jobs import Output
from rtcx_lab.errors import BundleError, UnknownNameError
from rtcx_lab.formats.arch import Arch
from rtcx_lab.util.text import clean_source

_REFERENCE = re.compile(r"(.*\.rtcx):(.+)")
_NAMES_SHOWN = 20


class Variant(NamedTuple):
    """What tells one build of a name from another."""

    arch: Arch
    output: str
    cuda: int

    @staticmethod
    def of(row: Mapping[str, Any]) -> Variant:
        if (arch := Arch.parse(row["target"])) is None or row["output"] not in get_args(Output):
            raise ValueError(f"{row['output']} for {row['target']}")
        return Variant(arch, row["output"], int(row["compiler"].partition(".")[0]))

    def fits(self, target: Arch) -> bool:
        return self.arch.compiles_for(target) if self.output in ("ltoir", "ptx") else self.arch.runs_on(target)


class BundleReader:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.path.expanduser(path)
        self.rows: dict[str, dict[Variant, dict[str, Any]]] = {}
        self._archive = archive = Archive(self.path)
        self._loaded: dict[tuple[str, Variant], CompiledFragment] = {}
        with archive.parsing():
            numbers = list(archive.index["headers"].values())
            for row in archive.index["fragments"]:
                if not (row["name"].strip() and row["name"].isprintable()):
                    raise archive.damaged(f"{row['name'][:100]!r} is not a fragment's name")
                self.rows.setdefault(row["name"], {})[Variant.of(row)] = row
                numbers += [row["parts"][part] for part in {*PARTS, *row["parts"]}]
            archive.check_total(numbers)
            for name in archive.index["headers"]:
                if not is_plain_path(name):
                    raise archive.damaged(f"the header name {name[:100]!r} is not a plain relative path")

    @cached_property
    def headers(self) -> dict[str, str]:
        """The headers' texts, by include name. They stay in memory, so no name from the file becomes a path."""
        archive = self._archive
        with archive.parsing():
            return {name: clean_source(archive.blob(n).decode(), name) for name, n in archive.index["headers"].items()}

    def best(self, name: str, target: Arch | None, preferred: Arch) -> CompiledFragment:
        """Returns the newest build that suits `target`. With no target, it tries `preferred`, then the oldest."""
        variants = self._variants(name)
        if len({variant.cuda for variant in variants}) > 1:
            # LTO-IR links only within one major version.
            cuda = toolchain(default_cache()).linker.release[0]
            variants = [variant for variant in variants if variant.cuda == cuda] or variants
        goal = target or (preferred if any(v.fits(preferred) for v in variants) else min(variants).arch)
        if not (fitting := [variant for variant in variants if variant.fits(goal)]):
            built = ", ".join(f"{variant.arch} ({variant.output})" for variant in variants)
            raise BundleError(
                f"{self.path} has '{name}' for {built}, and none can serve {goal}. Build it for {goal} too."
            )

        def merit(variant: Variant) -> tuple[int, bool, bool]:
            return variant.arch.number, variant.arch.suffix == goal.suffix, variant.output == "ltoir"

        return self._load(name, max(fitting, key=merit))

    def fragments(self, name: str | None = None) -> list[CompiledFragment]:
        """Every build of one name, or of all names."""
        names = self.rows if name is None else [name]
        return [self._load(one, variant) for one in names for variant in self._variants(one)]

    def only_name(self) -> str:
        if len(self.rows) != 1:
            raise BundleError(
                f"{self.path} is a bundle of {len(self.rows)} fragments ({self.listed_names()}). "
                f"Name one: Bundle.open(path).fragment(NAME), or {os.path.basename(self.path)}:NAME in a link."
            )
        return next(iter(self.rows))

    def listed_names(self) -> str:
        listed, more = ", ".join(list(self.rows)[:_NAMES_SHOWN]), len(self.rows) - _NAMES_SHOWN
        return f"{listed} and {more} more" if more > 0 else listed or "no fragments"

    def _variants(self, name: str) -> list[Variant]:
        if name not in self.rows:
            raise UnknownNameError(f"{self.path} has no fragment {name!r}. It has: {self.listed_names()}.")
        return list(self.rows[name])

    def _load(self, name: str, variant: Variant) -> CompiledFragment:
        if (name, variant) not in self._loaded:
            started, row = time.perf_counter(), self.rows[name][variant]
            parts = {part: self._archive.blob(number) for part, number in row["parts"].items()}
            with self._archive.parsing():
                fragment = saved_fragment(row, variant.arch, parts, time.perf_counter() - started)
            self._loaded.setdefault((name, variant), fragment)
        return self._loaded[name, variant]


def split_reference(word: str) -> tuple[str, str | None]:
    """Splits `kernels.rtcx:name` into the file and the name. Any other word is a file alone."""
    match = _REFERENCE.fullmatch(word)
    return (match[1], match[2]) if match and not os.path.exists(word) else (word, None)


def is_plain_path(name: str) -> bool:
    spellable = name.isprintable() and not any(mark in name for mark in '"<>\\:')
    return spellable and all(part not in ("", ".", "..") for part in name.split("/"))
