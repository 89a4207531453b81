"""The user's files as one plain record, respelt where NVRTC or a scanner would misread them."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from rtcx_lab.cxx.directives import LEXEMES, header_name
from rtcx_lab.cxx.index import view
from rtcx_lab.engine.compiler.compile import DEFAULT_DEVICE, Unit
from rtcx_lab.engine.compiler.dialect.counter import COUNTER, with_counter_numbered

_NAMED_BY_A_MACRO = "__rtcx_site_"
_MAY_NEED_RESPELLING = re.compile(r'"[A-Z]|"__|__extension__|<%|\w\\\n\w')
# To GCC a macro straight after a string, as in `extern "C"__global__` or `"%"PRId64`, is no literal's suffix.
_RESPELT = re.compile(
    rf"(?:{LEXEMES.pattern})(?P<macro>(?<=[^\"]\")(?=__|[A-Z]))? | (?P<extension>\b__extension__\b)"
    r"| (?P<digraph><%|%>) | (?P<split>\b\w+(?:\\\n\w+)+)",
    LEXEMES.flags,
)


@dataclass(frozen=True)
class Sources:
    texts: Mapping[str, str]
    """What the compiler is given. Every line is where the user wrote it."""
    unread: Mapping[str, str]
    """The user's files from which no host code is taken."""
    links: Mapping[str, Mapping[str, str]]
    """For each file, the user's file that each included name finds."""
    unlinked: frozenset[str]
    """The files that are reached in some other way."""
    defines: tuple[str, ...]
    instances: tuple[str, ...]
    default_device: bool
    name: str = ""
    """What messages call the source itself."""

    @staticmethod
    def of(unit: Unit, unread: Collection[str] = ()) -> Sources:
        includes, options = unit.includes, unit.request.options
        texts = {name: _respelt(text) for name, text in unit.texts.items() if name not in unread}
        sources = Sources(
            texts,
            unread={name: _respelt(unit.texts[name]) for name in sorted(unread)},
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

    def included(self, file: str, operand: str) -> list[str]:
        """The user's files that `#include operand` may bring in."""
        if (header := header_name(operand)) is None or header[0].startswith(_NAMED_BY_A_MACRO):
            return sorted(self.unlinked)
        target = self.links.get(file, {}).get(header[0])
        return [] if target is None else [target]


@view()
def _respelt(text: str) -> str:
    def respelling(match: re.Match[str]) -> str:
        if match["extension"]:
            return " " * len(match[0])
        if match["digraph"]:
            return "{ " if match[0] == "<%" else " }"
        if match["split"]:
            return match[0].replace("\\\n", "") + "\\\n" * match[0].count("\n")
        return match[0] if match["macro"] is None else f"{match[0]} "

    return _RESPELT.sub(respelling, text) if _MAY_NEED_RESPELLING.search(text) else text
