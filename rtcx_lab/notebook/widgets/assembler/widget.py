"""The assembler's widget. The browser sends choices, and draws the plan that they make."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import asdict
from typing import Any

import traitlets

from rtcx_lab.api.library import Library
from rtcx_lab.errors import RtcxError
from rtcx_lab.notebook.session.fragment_cell import FragmentCell
from rtcx_lab.notebook.session.link_cell import LinkCell, LinkDefinition
from rtcx_lab.notebook.session.workspace import Workspace
from rtcx_lab.notebook.widgets.assembler import static_forms
from rtcx_lab.notebook.widgets.assembler.choices import Choices
from rtcx_lab.notebook.widgets.assembler.parts import available
from rtcx_lab.notebook.widgets.assembler.plan import Plan, make_plan
from rtcx_lab.notebook.widgets.assembler.result import launch, refusal
from rtcx_lab.notebook.widgets.widget import FollowingWidget, static_text
from rtcx_lab.util.waiting import pass_time
from rtcx_lab.views.card import build_card, failure_card
from rtcx_lab.views.card_forms import as_html

_CHANGED = "The form has changed since the click. Check it, and launch again."


class Assembler(FollowingWidget):
    """The browser sends `choose` with `values` and an `id`, `link`, and `launch` with the `turn` and values `shown`."""

    _esm = static_text("assembler.js")
    _css = static_text("assembler.css")

    form = traitlets.Dict().tag(sync=True)
    linked = traitlets.Unicode().tag(sync=True)
    """The library's card, while it is that of the choices."""
    result = traitlets.Dict().tag(sync=True)
    turn = traitlets.Int().tag(sync=True)
    """How many launches have been answered. A second click before the answer has the same turn, and is dropped."""

    def __init__(self, workspace: Workspace, variables: dict[str, Any], first: str | None = None) -> None:
        holders = sorted(part.name for part in available(workspace, variables).values() if part.kernels)
        if first and first not in holders:
            raise RtcxError(
                f"{first!r} is not a fragment with a kernel. Those that have one: {', '.join(holders) or 'none'}."
            )
        self._workspace, self._variables = workspace, variables
        self._choices = Choices(first)
        self._answered: str | None = None
        self._library: LinkCell | None = None
        self._plan: Plan | None = None
        self._result_is_of: object = None
        super().__init__(workspace)
        self.refresh()

    def refresh(self) -> None:
        plan = self._plan = self._make_plan(dict(self._variables))
        if plan is None:
            self.form = {"empty": static_forms.NO_KERNEL}
            return
        if not self._is_linked(plan):
            self.linked = ""
        if self._result_is_of != _what_runs(plan):
            self.result = {}
        self.form = {
            "link": list(map(asdict, plan.link_fields)),
            "launch": list(map(asdict, plan.launch_fields)),
            "guarded": plan.guarded,
            "code": [plan.link_cell, plan.launch_line],
            "answered": self._answered,
        }

    def _do_choose(self, message: dict[str, Any]) -> None:
        self._choices.values.update(message["values"])
        self._answered = message["id"]

    def _do_link(self, message: dict[str, Any]) -> None:
        if plan := self._current_plan(dict(self._variables)):
            if problem := plan.link_problem():
                self._show(plan, {"problem": f"Nothing was linked. {problem}"})
            else:
                self._link(plan)

    def _do_launch(self, message: dict[str, Any]) -> None:
        if message["turn"] != self.turn:
            return
        self.result = {}
        try:
            # No cell starts meanwhile, so what is checked is what runs.
            with self._workspace.launch_lock:
                variables = dict(self._variables)
                if self._workspace.is_running:
                    self._refuse("A cell is running. Launch again when it is done.")
                elif plan := self._current_plan(variables):
                    self._show(plan, self._launch(plan, message["shown"], variables))
        except KeyboardInterrupt:
            self._refuse("It was stopped.")
        finally:
            self.turn += 1

    def _refuse(self, reason: str) -> None:
        if plan := self._make_plan(dict(self._variables)):
            self._show(plan, refusal(reason))

    def _launch(self, plan: Plan, shown: dict[str, str], variables: dict[str, Any]) -> dict[str, Any]:
        if problem := plan.link_problem() or (_CHANGED if shown != plan.values else plan.launch_problem()):
            return refusal(problem)
        if (library := self._link(plan)) is None:
            return refusal("The link failed.")
        pass_time()  # raises if Stop was pressed
        return launch(plan, library, variables)

    def _show(self, plan: Plan, result: dict[str, Any]) -> None:
        self._plan, self._result_is_of, self.result = plan, _what_runs(plan), result

    def _make_plan(self, variables: dict[str, Any]) -> Plan | None:
        return make_plan(available(self._workspace, variables), variables, self._choices)

    def _current_plan(self, variables: dict[str, Any]) -> Plan | None:
        """Return the plan once its inputs are rebuilt: a changed header may have changed a kernel or a need."""
        rebuilt: set[FragmentCell] = set()
        while plan := self._make_plan(variables):
            cells = {part.link_input for part in plan.inputs if isinstance(part.link_input, FragmentCell)}
            if cells <= rebuilt:
                break
            for cell in cells - rebuilt:
                with suppress(RtcxError):  # the plan reports the failure
                    cell.compiled()
            rebuilt |= cells
        self._workspace.announce()
        return plan

    def _link(self, plan: Plan) -> Library | None:
        if self._library is None or self._library.name != plan.name:
            self._library = LinkCell(self._workspace, plan.name)
        cell, library = self._library, None
        try:
            if not self._is_linked(plan):
                with cell.redefining():
                    cell.define(_definition(plan))
            library = cell.current()
            self.linked = as_html(build_card(library, cell.previous))
        except RtcxError as error:
            self.linked = as_html(failure_card(plan.name, error))
        return library

    def _is_linked(self, plan: Plan) -> bool:
        cell = self._library
        return cell is not None and cell.definition == _definition(plan) and not cell.stale()

    def as_text(self) -> str:
        return static_forms.as_text(self._plan, self.result)

    def as_html(self) -> str:
        return static_forms.as_html(self._plan, self.linked, self.result)


def _definition(plan: Plan) -> LinkDefinition:
    return LinkDefinition(tuple(part.link_input for part in plan.inputs), (), None)


def _what_runs(plan: Plan) -> object:
    """Identify the choices and the code, so that a result is hidden once either changes."""
    problems = [field.problem for field in plan.fields]
    return plan.values, problems, [(part.fragment.key, part.stale) for part in plan.inputs]
