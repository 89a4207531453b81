"""The assembler's widget. The browser sends choices, and draws the plan that they make."""

from __future__ import annotations

from typing import Any

import traitlets

from rtcx_lab.errors import RtcxError
from rtcx_lab.notebook.session.cells import LinkCell, LinkDefinition
from rtcx_lab.notebook.session.live import LiveLibrary
from rtcx_lab.notebook.session.workspace import Workspace
from rtcx_lab.notebook.widgets.assembler import parts as _parts
from rtcx_lab.notebook.widgets.assembler import result as _result
from rtcx_lab.notebook.widgets.assembler.plan import Plan, make_plan
from rtcx_lab.notebook.widgets.widget import FollowingWidget, static_text
from rtcx_lab.views import html
from rtcx_lab.views.card import build_card, failure_card
from rtcx_lab.views.card_forms import as_html

_NO_KERNEL = "No fragment has a kernel yet. Run a %%cuda_fragment cell with a __global__ function."


class Assembler(FollowingWidget):
    _esm = static_text("assembler.js")
    _css = static_text("assembler.css")

    form = traitlets.Dict().tag(sync=True)
    linked = traitlets.Unicode().tag(sync=True)
    """The library's card, while it is that of the choices."""
    result = traitlets.Dict().tag(sync=True)

    def __init__(self, workspace: Workspace, variables: dict[str, Any], first: str | None = None) -> None:
        holders = sorted({name for name, _ in _parts.kernels(_parts.available(workspace, variables)).values()})
        if first and first not in holders:
            raise RtcxError(
                f"{first!r} is not a fragment with a kernel. Those that have one: {', '.join(holders) or 'none'}."
            )
        self._workspace, self._variables = workspace, variables
        self._choices: dict[str, Any] = {"kernel": f"{first}: "} if first else {}
        self._library: LinkCell | None = None
        self._plan: Plan | None = None
        self._launched: object = None
        super().__init__(workspace)
        self.refresh()

    def refresh(self) -> None:
        parts = _parts.available(self._workspace, self._variables)
        plan = self._plan = make_plan(parts, self._variables, self._choices)
        if plan is None or not self._is_linked(plan):
            self.linked = ""
        if plan is None:
            self.form, self.result = {"empty": _NO_KERNEL}, {}
            return
        self._choices["kernel"] = plan.key
        if self._launched != _what_runs(plan):
            self.result = {}
        kernels = _parts.kernels(parts).items()
        self.form = {
            "kernel": plan.key,
            "kernels": [[key, f"{d.signature.removeprefix('void ')}  ·  {name}"] for key, (name, d) in kernels],
            "needs": [
                {"key": _parts.choice_key(d), "label": d.signature, "by": by, "providers": providers, "value": chosen}
                for d, by, providers, chosen in plan.needs
            ],
            "arguments": [argument._asdict() for argument in plan.arguments],
            "shape": plan.shape,
            "guarded": plan.guarded,
            "code": [plan.link_cell, plan.launch_line],
        }

    def _do_choose(self, message: dict[str, Any]) -> None:
        value = message["value"]
        self._choices[message["key"]] = value.strip() if isinstance(value, str) else value

    def _do_link(self, message: dict[str, Any]) -> None:
        self.refresh()
        if self._plan:
            self._link(self._plan)

    def _do_launch(self, message: dict[str, Any]) -> None:
        self.refresh()
        if (plan := self._plan) is None:
            return
        self.result = {}
        with self._workspace.launch_lock:
            if self._workspace.is_running:
                self.result = {"problem": "Nothing was launched: a cell is running. Launch again when it is done."}
            elif library := self._link(plan):
                self.result = _result.launch(plan, library, self._variables)
        # Linking may have rebuilt a stale fragment, so the plan is made again.
        ran = make_plan(_parts.available(self._workspace, self._variables), self._variables, self._choices)
        self._launched = ran and _what_runs(ran)

    def _link(self, plan: Plan) -> LiveLibrary | None:
        if self._library is None or self._library.name != plan.name:
            self._library = LinkCell(self._workspace, plan.name)
        cell = self._library
        try:
            if not self._is_linked(plan):
                with cell.redefining():
                    cell.define(_definition(plan))
            card = build_card(cell.current(), cell.previous)
        except RtcxError as error:
            card = failure_card(plan.name, error)
        self.linked = as_html(card)
        self._workspace.announce()
        return None if card.failed else LiveLibrary(cell)

    def _is_linked(self, plan: Plan) -> bool:
        cell = self._library
        return cell is not None and cell.definition == _definition(plan) and not cell.stale()

    def as_text(self) -> str:
        return f"{self._plan.link_cell}\n\n{self._plan.launch_line}" if self._plan else _NO_KERNEL

    def as_html(self) -> str:
        code = map(html.pre, self.form["code"]) if self._plan else [_NO_KERNEL]
        about = html.muted("in a running notebook, choose fragments and arguments here")
        return html.frame(html.tag("div", html.tag("b", "Assembler"), " ", about), *code)


def _definition(plan: Plan) -> LinkDefinition:
    return LinkDefinition(tuple(part.link_input for part in plan.inputs.values()), (), None)


def _what_runs(plan: Plan) -> object:
    """Identify the code that a plan runs, so that a result is hidden once that code changes."""
    return plan.launch_line, [part.fragment.key for part in plan.inputs.values()]
