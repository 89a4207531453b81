"""Pickles fragments, libraries and kernels by value: a pickle needs none of the user's files."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import rtcx_lab
from rtcx_lab.api.fragment import Fragment
from rtcx_lab.api.kernel import Kernel
from rtcx_lab.api.library import Library
from rtcx_lab.backends.variable_values import current_values
from rtcx_lab.engine.bundles.saved_fragment import index_row, saved_fragment, stored_parts
from rtcx_lab.engine.cache.cache import BuildCache, Built, default_cache
from rtcx_lab.engine.cache.recipe import Recipe, with_engine
from rtcx_lab.engine.compiler.builder import FragmentBuilder
from rtcx_lab.engine.compiler.fragment import CompiledFragment, compile_fragment, fragment_from
from rtcx_lab.engine.compiler.request import CompileRequest
from rtcx_lab.engine.compiler.unit import resolve
from rtcx_lab.engine.headers.snapshot import Snapshot
from rtcx_lab.engine.linker.inputs.containers import LinkInput
from rtcx_lab.engine.linker.inputs.units import Part
from rtcx_lab.engine.linker.link import link_image
from rtcx_lab.engine.linker.plan import LinkRequest
from rtcx_lab.engine.source_map import SourceMap
from rtcx_lab.engine.toolchain.worker import Limits
from rtcx_lab.errors import RtcxError
from rtcx_lab.launch.executable import StartingValues

Reduced = tuple[Callable[..., Any], tuple[Any, ...]]
KernelKey = tuple[str, int]
"""Its signature, and its place among the static kernels that share it. Symbols differ between compilers."""
_IN_MEMORY = BuildCache(None)


def reduce(held: Fragment | Library | Kernel) -> Reduced:
    """Implements `__reduce__`. Kernels and fragments refer to their library, so that they still share its variables."""
    if isinstance(held, Library):
        return _restore_library, (_Version(), _PickledLibrary.of(held))
    if isinstance(held, Fragment):
        if held._linked:
            return _fragment_of, (held._linked[0],)
        return _restore_fragment, (_Version(), _pickled_part(held._record))
    if owner := held._library._owner:
        return Library.__getitem__, (owner, next(n for n, kernel in owner._table.instances.items() if kernel is held))
    if len(held._overloads) > 1:
        return Library.__getitem__, (held._library, held.name)
    return _kernel_in, (held._library, _key(held))


class _Version:
    """Checks the release. It is unpickled first, before classes that another release may lack."""

    def __reduce__(self) -> Reduced:
        return _check_version, (rtcx_lab.__version__,)


@dataclass(frozen=True)
class _PickledSource:
    request: CompileRequest
    snapshot: Snapshot
    limits: Limits
    in_default_cache: bool
    recipe: Recipe
    built: Built
    source_map: SourceMap

    def restore(self) -> CompiledFragment:
        started, cache = time.perf_counter(), _cache(self.in_default_cache)
        unit = resolve(self.request, cache, self.snapshot)
        builder = FragmentBuilder(unit, cache, self.limits, dict(self.source_map.lines_above))
        # With another CUDA, the code might not link, or agree with the views and instances that are made here.
        if with_engine(unit.recipe()) != self.recipe:
            return compile_fragment(builder, started=started)
        builder.dialect = frozenset(self.built.artifact.meta["dialect"])
        fragment = fragment_from(builder, replace(self.built, state="memory", reason=None), started)
        return replace(fragment, source_map=self.source_map)


@dataclass(frozen=True)
class _PickledLibrary:
    request: Callable[..., LinkRequest]
    """Lacks the parts and the cache."""
    parts: tuple[Callable[[], Part], ...]
    in_default_cache: bool
    values: StartingValues | None
    instances: dict[str, tuple[_PickledLibrary, KernelKey]]

    @staticmethod
    def of(library: Library) -> _PickledLibrary:
        request = library._record.request
        parts = tuple(map(_pickled_part, request.parts))
        instances = {name: (_PickledLibrary.of(k._library), _key(k)) for name, k in library._table.instances.items()}
        settings = {name: getattr(request, name) for name in ("name", "arch", "options", "check_abi", "limits")}
        return _PickledLibrary(
            functools.partial(LinkRequest, **settings),
            parts,
            request.cache is default_cache(),
            current_values(library._executable),
            instances,
        )

    def restore(self, owner: Library | None = None) -> Library:
        started, cache = time.perf_counter(), _cache(self.in_default_cache)
        request = self.request(parts=tuple(restore() for restore in self.parts), cache=cache)
        library = Library(link_image(request, started=started), owner, self.values)
        for name, (instance, key) in self.instances.items():
            library._table.found[name] = _kernel_in(instance.restore(library), key)
        return library


def _pickled_part(part: Part) -> Callable[[], Part]:
    """Returns a picklable function that makes the part again."""
    if isinstance(part, LinkInput):
        return functools.partial(LinkInput, part.name, part.data, part.digest)
    if (builder := part.builder) is None:
        parts = stored_parts(part, with_texts=bool(part.texts))
        return functools.partial(saved_fragment, index_row(part), part.arch, parts, 0.0)
    unit = builder.unit
    return _PickledSource(
        unit.request,
        unit.includes.snapshot.as_sealed(),
        builder.limits,
        builder.cache is default_cache(),
        with_engine(unit.recipe()),
        part.built,
        part.source_map,
    ).restore


def _check_version(version: str) -> None:
    if version != rtcx_lab.__version__:
        raise RtcxError(
            f"This pickle is from rtcx-lab {version}, and this is {rtcx_lab.__version__}. "
            "Install the same release on both sides, or keep the code in a bundle, which later releases read."
        )


def _restore_library(_: None, pickled: _PickledLibrary) -> Library:
    return pickled.restore()


def _restore_fragment(_: None, restore: Callable[[], CompiledFragment]) -> Fragment:
    return Fragment(restore())


def _fragment_of(linked: Library) -> Fragment:
    return Fragment(linked._record.fragments[0], linked)


def _key(kernel: Kernel) -> KernelKey:
    return kernel._linked.identity, _with_identity(kernel._library, kernel._linked.identity).index(kernel)


def _kernel_in(library: Library, key: KernelKey) -> Kernel:
    return _with_identity(library, key[0])[key[1]]


def _with_identity(library: Library, identity: str) -> list[Kernel]:
    return [kernel for kernel in library._table.kernels if kernel._linked.identity == identity]


def _cache(is_default: bool) -> BuildCache:
    """Code that was kept out of the default cache stays out of it."""
    return default_cache() if is_default else _IN_MEMORY
