"""The assembler as text and as HTML without scripts: its choices, its cells and its last result."""

from __future__ import annotations

from typing import Any

from markupsafe import Markup

from rtcx_lab.notebook.widgets.assembler.fields import Field
from rtcx_lab.notebook.widgets.assembler.plan import Plan
from rtcx_lab.util.tables import Table
from rtcx_lab.views import html

NO_KERNEL = (
    "No fragment has a kernel yet. Run a %%cuda_fragment cell with a __global__ function; "
    "a template needs --instantiate."
)


def as_text(plan: Plan | None, result: dict[str, Any]) -> str:
    if plan is None:
        return NO_KERNEL
    arrays = (f"{array['name']} {array['about']}: {array['values']}" for array in result.get("arrays", ()))
    outcome = (result.get(part) for part in ("printed", "problem", "ran"))
    return "\n\n".join(filter(None, [plan.link_cell, plan.launch_line, *_problems(plan), *outcome, *arrays]))


def as_html(plan: Plan | None, card: str, result: dict[str, Any]) -> str:
    title = html.tag("div", html.tag("b", "Assembler"))
    if plan is None:
        return html.frame(title, NO_KERNEL)
    rows = [(field.label, _choice(field)) for field in plan.fields]
    parts = [title, html.table(Table(("field", "choice"), rows, range(2))), *map(_error, _problems(plan))]
    parts += [html.pre(code) for code in (plan.link_cell, plan.launch_line) if code]
    if printed := result.get("printed"):
        parts.append(html.pre(printed))
    if problem := result.get("problem"):
        parts.append(html.pre(html.coloured(html.BAD, problem)))
    if ran := result.get("ran"):
        parts.append(html.tag("div", html.muted(ran)))
    for array in result.get("arrays", ()):
        heading = html.tag("div", html.tag("b", array["name"]), " ", html.muted(array["about"]))
        parts += [heading, html.tag("div", html.mono(array["values"]))]
    return html.frame(*parts, Markup(card))


def _choice(field: Field) -> str:
    on_offer = [option.text for option in field.options or () if not option.disabled]
    return field.text or (f"not chosen, of: {'; '.join(on_offer)}" if on_offer else "not chosen")


def _problems(plan: Plan) -> list[str]:
    return [text for field in plan.fields for text in (field.problem, field.note) if text]


def _error(text: str) -> Markup:
    return html.tag("div", html.coloured(html.BAD, text))
