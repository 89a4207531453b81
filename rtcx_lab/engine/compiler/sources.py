"""Collects a unit's files, respelt where NVRTC or a scanner would misread them."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from rtcx_lab.engine.compiler.dialect.counter import COUNTER, with_counter_numbered
from rtcx_lab.engine.compiler.dialect.gnu_preprocessor import with_plain_tokens
from rtcx_lab.engine.compiler.host_code.sources import Sources
from rtcx_lab.engine.compiler.request import DEFAULT_DEVICE
from rtcx_lab.engine.compiler.unit import Unit


def sources_of(unit: Unit, unread: Collection[str] = ()) -> Sources:
    """The files in `unread` keep their host code."""
    includes, options = unit.includes, unit.request.options
    texts = {name: with_plain_tokens(text) for name, text in unit.texts.items() if name not in unread}
    sources = Sources(
        texts,
        unread={name: with_plain_tokens(unit.texts[name]) for name in sorted(unread)},
        links={
            name: {spelling: target for site, target in links.items() for spelling in (site.name, target)}
            for name, links in includes.links.items()
        },
        unlinked=frozenset(includes.unlinked),
        defines=tuple(options.all("define-macro")),
        instances=unit.request.instantiate,
        default_device=options.has(DEFAULT_DEVICE),
        name=unit.request.name,
    )
    if not any(COUNTER in text for text in texts.values()):
        return sources
    is_whole = not any(COUNTER in text for text in (*sources.unread.values(), *sources.defines))
    return replace(sources, texts=with_counter_numbered(texts, sources.included, is_whole))
