"""`%cuda_cache`: the default cache's counters, sizes and entries."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

import traitlets

from rtcx_lab.engine.cache.cache import default_cache
from rtcx_lab.engine.cache.records import CacheEntry
from rtcx_lab.notebook.session.workspace import Workspace
from rtcx_lab.notebook.widgets.widget import FollowingWidget, static_text
from rtcx_lab.util.amounts import counted, size_text
from rtcx_lab.util.tables import Table
from rtcx_lab.views import cache_report, html

_ENTRIES_IN_HTML = 12
_FIRST_LISTING: dict[str, Any] = {"filter": "", "sort": "last_use", "descending": True}
_HEADING = ("name", "kind", "target", "size", "hits", "time saved")


class CacheWidget(FollowingWidget):
    _esm = static_text("cache.js")
    _css = static_text("cache.css")

    counters = traitlets.Dict().tag(sync=True)
    contents = traitlets.Dict().tag(sync=True)
    """The folder, the meters and the entries. Reading them walks the folder."""
    notice = traitlets.Unicode().tag(sync=True)
    listing = traitlets.Dict(_FIRST_LISTING).tag(sync=True)
    """How the browser lists the entries."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.refresh()

    def _follow(self) -> None:
        self.counters, self.outdated = asdict(default_cache().stats()), True

    def refresh(self) -> None:
        cache = default_cache()
        held = self._held = cache_report.holdings(cache)
        entries = [
            {**asdict(e), "last_use": e.last_use.timestamp(), "on_disk": e.key not in held.only_in_memory}
            for e in held.entries
        ]
        count = counted(len(held.only_in_memory), "entry is", "entries are")
        remark = f"{count} no longer on disk, only in this kernel's memory." if held.only_in_memory else ""
        self.counters = asdict(cache.stats())
        self.contents = {**cache_report.usage(cache, held), "entries": entries, "remark": remark}

    @traitlets.observe("listing")
    def _listing_changed(self, change: object) -> None:
        self.save_output()

    def _do_reread(self, message: dict[str, Any]) -> None:
        self.notice = ""

    def _do_preload(self, message: dict[str, Any]) -> None:
        self.notice = cache_report.preload_and_report(default_cache())

    def _do_evict(self, message: dict[str, Any]) -> None:
        self.notice = f"Evicted {counted(default_cache().evict(*message['keys']), 'entry', 'entries')}."

    def _do_clear(self, message: dict[str, Any]) -> None:
        self.notice = cache_report.clear_and_report(default_cache(), name_folder=False)

    def as_text(self) -> str:
        cache = default_cache()
        return f"{cache_report.contents(cache, held=self._held)}\n\n{cache_report.counters(cache).text()}"

    def as_html(self) -> str:
        sizes = [f"{meter['name']}: {meter['text']}" for meter in self.contents["meters"]]
        facts = " · ".join([*sizes, f"{self.contents['saved']:.1f} s saved"])
        counters = cache_report.counters(default_cache())
        parts = [html.tag("div", html.tag("b", "Cache")), html.tag("div", html.muted(facts)), html.table(counters)]
        parts += [html.tag("div", text) for text in (self.notice, self.contents["remark"]) if text]
        listed, wanted = self._listed(), self.listing["filter"].strip()
        if listed:
            parts.append(html.table(Table(_HEADING, list(map(_row, listed[:_ENTRIES_IN_HTML])), range(3))))
        if (shown := min(len(listed), _ENTRIES_IN_HTML)) < (total := len(self._held.entries)):
            named = f", with {wanted!r} in the name" if wanted else ""
            parts.append(html.tag("div", html.muted(f"{shown} of {counted(total, 'entry', 'entries')}{named}")))
        elif not total:
            parts.append(html.tag("div", html.muted("The cache is empty.")))
        return html.frame(*parts)

    def _listed(self) -> list[CacheEntry]:
        def order(entry: CacheEntry) -> Any:
            value = getattr(entry, self.listing["sort"])
            return value.lower() if isinstance(value, str) else value

        wanted = self.listing["filter"].strip().lower()
        entries = (entry for entry in self._held.entries if wanted in entry.name.lower())
        return sorted(entries, key=order, reverse=self.listing["descending"])


def _row(entry: CacheEntry) -> tuple[object, ...]:
    return entry.name, entry.kind, entry.target, size_text(entry.size), entry.hits, f"{entry.time_saved:.2f} s"
