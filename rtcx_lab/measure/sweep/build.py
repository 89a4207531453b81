"""Builds a sweep's kernels over all cores. One that does not build is an answer, and not an error."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from rtcx_lab.api.cache import chosen_cache
from rtcx_lab.api.fragment import Fragment
from rtcx_lab.api.handles import library_of, record_of
from rtcx_lab.api.kernel import Kernel
from rtcx_lab.api.kernel_holder import KernelHolder
from rtcx_lab.api.library import Library
from rtcx_lab.api.matrix import variants
from rtcx_lab.api.requests import compile_request, macro_options
from rtcx_lab.cxx.directives import directives
from rtcx_lab.engine import defaults
from rtcx_lab.engine.compiler.builder import FragmentBuilder
from rtcx_lab.engine.compiler.fragment import CompiledFragment, compile_fragment
from rtcx_lab.engine.compiler.request import CompileRequest, instance_name
from rtcx_lab.engine.compiler.unit import resolve
from rtcx_lab.engine.linker.inputs.units import Part
from rtcx_lab.engine.linker.link import link_image
from rtcx_lab.engine.linker.plan import LinkRequest
from rtcx_lab.engine.parallel import started_over_cores
from rtcx_lab.engine.toolchain.options import Options
from rtcx_lab.errors import CompileError, RtcxError, ToolchainError
from rtcx_lab.measure.axes import Point
from rtcx_lab.measure.session import plain_object


@dataclass(frozen=True)
class Order:
    """One kernel to build. Variants that differ only in their launch share it."""

    macros: tuple[tuple[str, Any], ...]
    kernel: str | None


class Builds:
    def __init__(self, futures: dict[Order, Future[Kernel | RtcxError]]) -> None:
        self._futures = futures
        self._finished: list[object] = []
        for future in futures.values():
            future.add_done_callback(self._finished.append)

    @property
    def fraction_done(self) -> float:
        return len(self._finished) / len(self._futures)

    def result(self, order: Order, waiting: Callable[[], object] = lambda: None) -> Kernel | RtcxError:
        # A signal that lands on another thread does not end a wait, so each is short.
        while not wait([self._futures[order]], timeout=0.1).done:
            waiting()
        return self._futures[order].result()


class KernelMaker:
    def __init__(self, source: Any, compile_options: Mapping[str, Any]) -> None:
        options = dict(compile_options)
        self._cache = chosen_cache(options.pop("cache", None))
        self._limits = defaults.limits(options.pop("timeout", None))
        self._kernel_name = source.name if isinstance(source, Kernel) else None
        self.original: Library | None = None
        """The library whose variants these are, if the source was one."""
        if not isinstance(source, Kernel | KernelHolder):
            self._request = compile_request(source, cache=self._cache, **options)
            return
        if options:
            raise TypeError(f"{next(iter(options))}= is for a source text: a {source.__class__.__name__} has its own.")
        plain = plain_object(source)
        self.original = plain if isinstance(plain, Library) else library_of(plain)

    def order(self, macros: Point, kernel: object) -> Order:
        if kernel is not None and not isinstance(kernel, str):
            raise TypeError(f"kernel takes a name, not {kernel!r}.")
        macro_options(macros)  # a bad name is no one variant's fault
        return Order(tuple(macros.items()), kernel or self._kernel_name)

    @contextmanager
    def building(self, orders: Sequence[Order]) -> Iterator[Builds]:
        """Starts them all, in this order."""
        distinct = list(dict.fromkeys(orders))
        jobs = self._from_library(self.original, distinct) if self.original else self._from_text(distinct)
        with started_over_cores(_attempt, jobs) as futures:
            yield Builds(dict(zip(distinct, futures, strict=True)))

    def doubts(self, order: Order, used_elsewhere: Collection[str]) -> list[str]:
        """Why an axis may change nothing. It raises where that is certain."""
        if self.original:
            texts = [text for fragment in record_of(self.original).fragments for text in _texts(fragment)]
        else:
            unit = resolve(self._request, self._cache)
            texts = [*(file.text for file in unit.includes.files.values()), *self._request.options.all("define-macro")]
        macros = [macro for macro, _ in order.macros]
        unused = (m for m in macros if m not in used_elsewhere and not _mentions([*texts, order.kernel or ""], [m]))
        found = [f"The source never names {macro}, so that axis may change nothing." for macro in unused]
        for macro, always in (pair for text in texts for pair in _redefinitions(text, macros)):
            cure = f"Put the source's #define {macro} between #ifndef {macro} and #endif"
            if always:
                raise CompileError(f"{cure}: it overrides the axis.")
            found.append(f"{cure}: it may override the axis.")
        return found

    def _from_text(self, orders: Sequence[Order]) -> list[Callable[[], Kernel]]:
        requests = variants(self._request, [dict(order.macros) for order in orders])
        jobs = []
        for order, request in zip(orders, requests, strict=True):
            if order.kernel and order.kernel.endswith(">"):
                request = replace(request, instantiate=(*request.instantiate, instance_name(order.kernel)))
            jobs.append(functools.partial(self._link_alone, self._builder(request, {}), order))
        return list(jobs)

    def _from_library(self, library: Library, orders: Sequence[Order]) -> list[Callable[[], Kernel]]:
        """Only the fragments that name a macro are compiled again."""
        names = [name for name, _ in orders[0].macros]
        columns = []
        for part in record_of(library).parts:
            # A macro may be named only in the kernel's template arguments.
            asked = [orders[0].kernel or ""] if isinstance(part, CompiledFragment) and part.interface.templates else []
            if isinstance(part, CompiledFragment) and part.builder and _mentions([*_texts(part), *asked], names):
                requests = variants(_without_macros(part.request, names), [dict(order.macros) for order in orders])
                above = part.builder.lines_above
                columns.append([self._builder(r, {**above, r.name: above.get(part.name, 0)}) for r in requests])
            else:
                columns.append([part] * len(orders))  # type: ignore[list-item]
        builder = replace(record_of(library).request, cache=self._cache, limits=self._limits)
        rows = zip(orders, zip(*columns, strict=True), strict=True)
        return [functools.partial(self._link, builder, parts, order) for order, parts in rows]

    def _builder(self, request: CompileRequest, lines_above: dict[str, int]) -> FragmentBuilder:
        # Headers are found here, one variant after another: threads would all scan the same ones at once.
        return FragmentBuilder(
            resolve(request, self._cache, limits=self._limits), self._cache, self._limits, lines_above
        )

    def _link_alone(self, builder: FragmentBuilder, order: Order) -> Kernel:
        return _kernel_of(library_of(Fragment(compile_fragment(builder))), order.kernel)

    def _link(self, builder: LinkRequest, parts: Sequence[Part | FragmentBuilder], order: Order) -> Kernel:
        built = tuple(compile_fragment(part) if isinstance(part, FragmentBuilder) else part for part in parts)
        return _kernel_of(Library(link_image(replace(builder, parts=built))), order.kernel)


class _NoChoice(RtcxError):
    """Every variant would fail alike."""


def _attempt(job: Callable[[], Kernel]) -> Kernel | RtcxError:
    try:
        return job()
    except ToolchainError:
        raise
    except _NoChoice as error:
        raise RtcxError(str(error)) from None
    except RtcxError as error:
        return error.with_traceback(None)


def _redefinitions(text: str, macros: Sequence[str]) -> Iterator[tuple[str, bool]]:
    """Each macro that the text defines without asking whether an axis has, and whether it always does."""
    conditions: list[str] = []
    for directive in directives(text):
        if directive.name in ("if", "ifdef", "ifndef"):
            conditions.append(directive.argument)
        elif directive.name == "elif" and conditions:
            conditions[-1] += f" {directive.argument}"
        elif directive.name == "endif":
            del conditions[-1:]
        elif directive.name == "define" and not _mentions(conditions, macros):
            name = re.split(r"\W", directive.argument, maxsplit=1)[0]
            yield from [(name, not conditions)] * (name in macros)


def _kernel_of(library: Library, name: str | None) -> Kernel:
    if name is None and len(library.kernels) != 1:
        templates = [f"{t}<...>" for fragment in record_of(library).fragments for t in fragment.interface.templates]
        known = ", ".join([*library.kernels, *templates]) or "none"
        raise _NoChoice(f'Say which kernel to time, with kernel="name". The source\'s kernels: {known}.')
    kernel = library[name or next(iter(library.kernels))]
    for candidate in getattr(kernel, "_candidates", [kernel]):
        # A struct's layout takes a second compile, which is best made here, in parallel.
        _ = candidate._signature, candidate._syncs_the_grid
    return kernel


def _texts(fragment: CompiledFragment) -> list[str]:
    """Nothing for a fragment from a bundle, which cannot be compiled again."""
    if fragment.builder is None:
        return []
    return [*fragment.texts_and_macros, *fragment.request.instantiate]


def _mentions(texts: Sequence[str], macros: Sequence[str]) -> bool:
    words = "|".join(re.escape(macro.partition("(")[0]) for macro in macros)
    return bool(macros) and any(re.search(rf"\b({words})\b", text) for text in texts)


def _without_macros(request: CompileRequest, names: Sequence[str]) -> CompileRequest:
    """An axis takes the place of the fragment's own -D."""
    items = request.options.items
    kept = (item for item in items if item[0] != "define-macro" or item[1].partition("=")[0] not in names)
    return replace(request, options=Options(tuple(kept)))
