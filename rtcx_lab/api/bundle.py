"""Bundles: fragments for several targets, and headers, in one `.rtcx` file. A saved fragment is a bundle of one."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Any

from rtcx_lab.api.fragment import Fragment
from rtcx_lab.backends.current import gpu_arch
from rtcx_lab.engine import defaults
from rtcx_lab.engine.bundles.reading import BundleReader
from rtcx_lab.engine.bundles.writing import write_bundle
from rtcx_lab.engine.compiler.fragment import CompiledFragment
from rtcx_lab.formats.arch import Arch
from rtcx_lab.util.saving import FilePath


class Bundle:
    """Made by `Bundle.open`. List it in `include_dirs` to use its headers."""

    def __init__(self, path: FilePath) -> None:
        self._reader = BundleReader(path)
        self._handles: dict[CompiledFragment, Fragment] = {}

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
        listed = fragments.values() if isinstance(fragments, Mapping) else fragments
        records = map(_checked_record, [listed] if isinstance(listed, Fragment | str) else listed)
        write_bundle(path, records, headers or {}, with_texts=False)

    @property
    def names(self) -> tuple[str, ...]:
        """The names of its fragments."""
        return tuple(self._reader.rows)

    def fragment(self, name: str, arch: str | int | None = None) -> Fragment:
        """The build for the newest architecture that can serve `arch`: by default the current GPU's."""
        if arch is not None and Arch.parse(arch) is None:
            raise ValueError(f'arch takes a target such as "sm_90" or 90, not {arch!r}.')
        record = self._reader.best(name, Arch.parse(arch) or gpu_arch(), defaults.ARCH_WITHOUT_GPU)
        return self._handles.setdefault(record, Fragment(record))

    def __repr__(self) -> str:
        return f"<Bundle {os.path.basename(self._reader.path)}: {self._reader.listed_names()}>"


def load(path: FilePath) -> Fragment:
    """Reads what `Fragment.save` wrote. Raises `BundleError` if the file is damaged or too new."""
    bundle = Bundle(path)
    name = bundle._reader.only_name()
    return bundle.fragment(name) if len(bundle._reader.rows[name]) > 1 else Fragment(bundle._reader.fragments()[0])


def _checked_record(item: object) -> CompiledFragment:
    if not isinstance(item, Fragment):
        raise TypeError(f"A bundle holds fragments, not a {item.__class__.__name__}.")
    return item._snapshot()._record
