"""Builds that are only looked at. The cache keeps them as views, so they never pass for the user's last build."""

from __future__ import annotations

import time
from dataclasses import fields, replace
from typing import Any

from rtcx_lab.api.fragment import Fragment
from rtcx_lab.api.library import Library
from rtcx_lab.engine.cache.cache import Built, Kind
from rtcx_lab.engine.compiler.builder import FragmentBuilder
from rtcx_lab.engine.linker.builder import LibraryBuilder
from rtcx_lab.errors import Diagnostic, RtcxError
from rtcx_lab.formats.arch import Arch


class _FragmentView(FragmentBuilder):
    def fetch(self, kind: Kind = "views") -> Built:
        return super().fetch(kind)


class _LibraryView(LibraryBuilder):
    def _checked(self) -> tuple[Built, list[Diagnostic]]:
        return self._fetch(), []

    def _fetch(self) -> Built:
        return self.cache.fetch("views", self.name, self._request.recipe("cubin"), lambda: self._link("cubin"))


def has_source(fragment: Fragment) -> bool:
    return "_builder" in vars(fragment)


def fragment_for(fragment: Fragment, target: Arch) -> Fragment:
    """Compiled again, since `__CUDA_ARCH__` may choose other code. One from a bundle stays as it is."""
    return Fragment(_changed(fragment, arch=target), time.perf_counter()) if has_source(fragment) else fragment


def library_for(builder: LibraryBuilder, target: Arch) -> Library:
    parts = tuple(fragment_for(part, target) if isinstance(part, Fragment) else part for part in builder.parts)
    values = {field.name: getattr(builder, field.name) for field in fields(builder)}
    view = _LibraryView(**{**values, "parts": parts, "arch": target})
    return Library(view, time.perf_counter())


def relocatable_cubin(fragment: Fragment) -> bytes:
    """The fragment's machine code before any link: calls to other fragments are still calls."""
    request = fragment._request
    code = fragment._link_input.modules[0].best("cubin", request.arch)
    # A finished cubin has lost the functions that none of its kernels calls.
    if code and (request.relocatable or not has_source(fragment)):
        return code.load()
    if not has_source(fragment):
        raise RtcxError(f"'{fragment.name}' was built ahead of time, so its SASS comes only with a link.")
    options = request.options.without("relocatable-device-code").plus("relocatable-device-code", "true")
    return _changed(fragment, output="cubin", options=options).fetch().artifact.data


def _changed(fragment: Fragment, **changes: Any) -> FragmentBuilder:
    builder = fragment._builder
    unit = replace(builder.unit, request=replace(builder.unit.request, **changes))
    return _FragmentView(unit, builder.cache, builder.limits, builder.lines_above)
