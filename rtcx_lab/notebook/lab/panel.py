"""The kernel's end of the JupyterLab side panel. labextension/src/panel/protocol.ts describes the messages."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from rtcx_lab.engine.cache.cache import default_cache
from rtcx_lab.errors import RtcxError
from rtcx_lab.notebook.session.live import live
from rtcx_lab.notebook.session.workspace import Workspace
from rtcx_lab.views import cache_report

if TYPE_CHECKING:
    from rtcx_lab.notebook.widgets.inspector import Inspector

COMM_ID = "rtcx_lab.panel"
_VERSION = 1
# A closed tab sends no message, so each request brings only this many snapshots.
_SNAPSHOTS_PER_REQUEST = 32
_MAX_PANELS = 4


@dataclass
class _Panel:
    snapshots_left: int = 0
    inspector: Inspector | None = None

    def close_inspector(self) -> None:
        inspector, self.inspector = self.inspector, None
        if inspector is not None:
            inspector.close()


class PanelComm:
    """Answers the side panel over one comm with a fixed id.

    The comm is never opened or closed. So a front end without the extension gets no message that it would reject, and
    one with it finds the comm again after a reload.
    """

    def __init__(self, workspace: Workspace) -> None:
        import comm

        self._workspace = workspace
        self._panels: dict[str, _Panel] = {}
        manager = comm.get_comm_manager()
        self._comm = manager.comms.get(COMM_ID) or comm.create_comm(target_name=COMM_ID, comm_id=COMM_ID, primary=False)
        self._comm.on_msg(self._answer)
        manager.register_comm(self._comm)
        workspace.listeners.append(self._push)
        self._send("loaded")

    def close(self) -> None:
        self._workspace.listeners.remove(self._push)
        while self._panels:
            self._panels.popitem()[1].close_inspector()
        self._comm.on_msg(lambda _: self._send("unloaded"))
        self._send("unloaded")

    def _answer(self, message: dict[str, Any]) -> None:
        request = message["content"]["data"]
        if request.get("version") != _VERSION:
            self._send("refused")  # its version tells the panel why
        elif action := getattr(self, f"_do_{request.get('do')}", None):
            action(self._panel(str(request.get("panel"))), request)

    def _panel(self, name: str) -> _Panel:
        panel = self._panels[name] = self._panels.pop(name, _Panel())
        for oldest in list(self._panels)[:-_MAX_PANELS]:
            self._panels.pop(oldest).close_inspector()
        return panel

    def _do_watch(self, panel: _Panel, request: dict[str, Any]) -> None:
        panel.snapshots_left = _SNAPSHOTS_PER_REQUEST
        self._workspace.announce()  # a file may have changed, which the cards should show too

    def _do_stop(self, panel: _Panel, request: dict[str, Any]) -> None:
        panel.snapshots_left = 0
        panel.close_inspector()

    def _do_measure_cache(self, panel: _Panel, request: dict[str, Any]) -> None:
        """Send the cache's sizes. This walks its folder, so it is not part of a snapshot."""
        cache = default_cache()
        self._send("cache", usage=cache_report.usage(cache, cache_report.holdings(cache)))

    def _do_inspect(self, panel: _Panel, request: dict[str, Any]) -> None:
        """Open the inspector on the request's subject, or close it if there is none."""
        panel.close_inspector()
        if not request.get("subject"):
            return
        self._workspace.edited()  # so that CUDA's own headers are looked at again
        try:
            panel.inspector = self._inspector_of(request["subject"])
            self._send("inspector", ticket=request["ticket"], bundle=panel.inspector._repr_mimebundle_())
        except Exception as error:  # no cell is running that could show it
            problem = str(error) if isinstance(error, RtcxError) else f"{type(error).__name__}: {error}"
            self._send("inspector", ticket=request["ticket"], problem=problem)
        self._workspace.announce()  # what was stale has been built

    def _do_update_inspector(self, panel: _Panel, request: dict[str, Any]) -> None:
        if panel.inspector is not None:
            self._workspace.edited()  # so that CUDA's own headers are looked at again
            panel.inspector.refresh()

    def _inspector_of(self, subject: dict[str, Any]) -> Inspector:
        from rtcx_lab.notebook.widgets.inspector import Inspector

        name, is_library = subject["name"], subject["kind"] == "library"
        cell = (self._workspace.libraries if is_library else self._workspace.fragments).get(name)
        if cell is None:
            raise RtcxError(f"The kernel has no {subject['kind']} named {name!r}. Run its cell.")
        return Inspector(live(cell)[subject["kernel"]] if subject.get("kernel") else live(cell)).kept()

    def _push(self) -> None:
        watching = [panel for panel in self._panels.values() if panel.snapshots_left]
        if not watching:
            return
        from rtcx_lab.notebook.lab.panel_snapshot import snapshot

        for panel in watching:
            panel.snapshots_left -= 1
        renew = [name for name, panel in self._panels.items() if panel.snapshots_left == _SNAPSHOTS_PER_REQUEST // 2]
        self._send("snapshot", snapshot=snapshot(self._workspace), renew=renew)

    def _send(self, kind: str, **values: Any) -> None:
        self._comm.send({"version": _VERSION, "kind": kind, **values})
