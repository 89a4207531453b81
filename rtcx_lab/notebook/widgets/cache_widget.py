"""`%cuda_cache`: the default cache's counters, sizes and entries."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

import traitlets

from rtcx_lab.engine.cache.cache import default_cache
from rtcx_lab.notebook.session.workspace import Workspace
from rtcx_lab.notebook.widgets.widget import FollowingWidget, static_text
from rtcx_lab.util.amounts import counted, size_text
from rtcx_lab.util.tables import Table
from rtcx_lab.views import cache_report, html

_ENTRIES_IN_HTML = 8


class CacheWidget(FollowingWidget):
    _esm = static_text("cache.js")
    _css = static_text("cache.css")

    counters = traitlets.Dict().tag(sync=True)
    contents = traitlets.Dict().tag(sync=True)
    """The folder, the meters and the entries. Reading them walks the folder."""
    notice = traitlets.Unicode().tag(sync=True)

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.refresh()

    def _follow(self) -> None:
        self.counters, self.outdated = asdict(default_cache().stats()), True

    def refresh(self) -> None:
        cache = default_cache()
        self._held = cache_report.holdings(cache)
        self.counters = asdict(cache.stats())
        self.contents = {
            **cache_report.usage(cache, self._held),
            "entries": [{**asdict(entry), "last_use": entry.last_use.timestamp()} for entry in self._held.entries],
        }

    def _do_preload(self, message: dict[str, Any]) -> None:
        self.notice = cache_report.preload_and_report(default_cache())

    def _do_evict(self, message: dict[str, Any]) -> None:
        self.notice = f"Evicted {counted(default_cache().evict(*message['keys']), 'entry', 'entries')}."

    def _do_clear(self, message: dict[str, Any]) -> None:
        self.notice = cache_report.clear_and_report(default_cache())

    def as_text(self) -> str:
        cache = default_cache()
        return f"{cache_report.contents(cache, held=self._held)}\n\n{cache_report.counters(cache).text()}"

    def as_html(self) -> str:
        sizes = [f"{meter['name']}: {meter['text']}" for meter in self.contents["meters"]]
        facts = " · ".join([*sizes, f"{self.contents['saved']:.1f} s saved"])
        counters = cache_report.counters(default_cache())
        parts = [html.tag("div", html.tag("b", "Cache"), " ", html.muted(facts)), html.table(counters)]
        if shown := self._held.entries[:_ENTRIES_IN_HTML]:
            rows = [(e.name, e.kind, e.target, size_text(e.size), e.hits, f"{e.time_saved:.2f} s") for e in shown]
            heading = ("latest entries", "kind", "target", "size", "hits", "time saved")
            parts.append(html.table(Table(heading, rows, range(3))))
        return html.frame(*parts)
