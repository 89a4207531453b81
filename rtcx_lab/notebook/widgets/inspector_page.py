"""The inspector as one HTML file, with every answer in it."""

from __future__ import annotations

import html
import json
import re

from rtcx_lab.notebook.widgets.assets import script, static_text, styles
from rtcx_lab.views.inspector.inspection import Inspection

_SLOT = re.compile(r"\{\{(\w+)\}\}")


def exported_page(inspection: Inspection, outdated: str, static: str) -> str:
    questions = list(inspection.questions())
    answers = [[question, inspection.answer(question)] for question in questions]
    overview = inspection.overview()
    looked_at = {question.target for question in questions}
    overview["targets"] = [target for target in overview["targets"] if target in looked_at]
    data = {"version": overview["version"], "overview": overview, "outdated": outdated, "answers": answers}
    slots = {
        "title": html.escape(overview["name"]),
        "styles": styles("theme.css", "inspector/inspector.css"),
        "script": script("inspector/page.js"),
        # With no `<` in it, nothing in the data can end its element.
        "data": json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
        "static": static,
    }
    return _SLOT.sub(lambda slot: slots[slot[1]], static_text("inspector/page.html"))
