"""`%cuda_cache`: the default cache's counters, sizes and entries."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

import traitlets

from rtcx_lab import _cache_report, _defaults
from rtcx_lab._cache_report import counted, size_text
from rtcx_lab.notebook import _assets, _html
from rtcx_lab.notebook._following_widget import FollowingWidget
from rtcx_lab.notebook._workspace import Workspace

_ENTRIES_IN_HTML = 8


class CacheWidget(FollowingWidget):
    _esm = _assets.script("cache.js")
    _css = _assets.styles("theme.css", "cache.css")

    counters = traitlets.Dict().tag(sync=True)
    contents = traitlets.Dict().tag(sync=True)
    """The folder, the meters and the entries. Reading them walks the folder."""
    notice = traitlets.Unicode().tag(sync=True)

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._refresh()

    def _follow(self) -> None:
        self.counters, self.outdated = asdict(_defaults.default_cache().stats()), True

    def _refresh(self) -> None:
        cache = _defaults.default_cache()
        self._held = _cache_report.holdings(cache)
        self.counters = asdict(cache.stats())
        self.contents = {
            **_cache_report.usage(cache, self._held),
            "entries": [{**vars(entry), "last_use": entry.last_use.timestamp()} for entry in self._held.entries],
        }

    def _do_preload(self, message: dict[str, Any]) -> None:
        self.notice = _cache_report.preload_and_report(_defaults.default_cache())

    def _do_evict(self, message: dict[str, Any]) -> None:
        self.notice = f"Evicted {counted(_defaults.default_cache().evict(*message['keys']), 'entry', 'entries')}."

    def _do_clear(self, message: dict[str, Any]) -> None:
        self.notice = _cache_report.clear_and_report(_defaults.default_cache())

    def _text(self) -> str:
        cache = _defaults.default_cache()
        return f"{_cache_report.contents(cache, held=self._held)}\n\n{_cache_report.counters(cache)}"

    def _html(self) -> str:
        sizes = [f"{meter['name']}: {meter['text']}" for meter in self.contents["meters"]]
        facts = " · ".join([*sizes, f"{self.contents['saved']:.1f} s saved"])
        heading, *counts = _cache_report.counter_rows(_defaults.default_cache())
        parts = [_html.tag("div", _html.tag("b", "Cache"), " ", _html.muted(facts)), _html.table(heading, counts)]
        if shown := self._held.entries[:_ENTRIES_IN_HTML]:
            rows = [(e.name, e.kind, e.target, size_text(e.size), e.hits, f"{e.time_saved:.2f} s") for e in shown]
            parts.append(_html.table(("latest entries", "kind", "target", "size", "hits", "time saved"), rows, left=3))
        return _html.frame(*parts)
