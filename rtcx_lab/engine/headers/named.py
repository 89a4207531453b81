"""Remembers the headers that the compiler named, so that the next build of a source starts with them."""

from __future__ import annotations

from dataclasses import asdict

from rtcx_lab.engine.cache.cache import BuildCache
from rtcx_lab.engine.toolchain.include_report import Named

_MAX_REMEMBERED = 1024
_remembered: dict[str, Named] = {}


def recall_named(topic: str, cache: BuildCache) -> Named:
    if (named := _remembered.get(topic)) is None:
        note = cache.read_note(topic) or asdict(Named())
        computed = {site: tuple(names) for site, names in note["computed"].items()}
        named = Named(computed, *(tuple((file, name) for file, name in note[key]) for key in ("asked", "included")))
        _keep(topic, named)
    return named


def remember_named(topic: str, named: Named, cache: BuildCache) -> None:
    _keep(topic, named)
    cache.write_note(topic, asdict(named))


def _keep(topic: str, named: Named) -> None:
    if len(_remembered) >= _MAX_REMEMBERED:
        _remembered.clear()
    _remembered[topic] = named
