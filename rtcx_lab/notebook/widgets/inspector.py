"""The inspector's widget, which passes the browser's questions to an `Inspection`."""

from __future__ import annotations

import json
import os
import re
from typing import Any

import traitlets
from markupsafe import escape

from rtcx_lab.errors import RtcxError
from rtcx_lab.notebook.session.subject import Subject
from rtcx_lab.notebook.widgets.widget import ListeningWidget, static_text
from rtcx_lab.util.saving import FileKind, save
from rtcx_lab.views.inspector import forms
from rtcx_lab.views.inspector.inspection import Inspection, Question

_PAGE = FileKind("an HTML page", rb"(?i)<!doctype html", ".html")


class Inspector(ListeningWidget):
    """Source, PTX and SASS side by side, resources, the difference between two builds, and the link graph.

    Args:
        subject: A fragment, a library or a kernel, plain or live; or a simulator's trace, or a profile.
        other: With it, the inspector opens on the difference from `subject` to `other`.
        previous: The build before a plain `subject`. A live one knows its own.
        view: `"listing"`, `"resources"`, `"difference"`, `"links"`, `"trace"` or `"profile"`.
    """

    _esm = static_text("inspector.js")
    _css = static_text("inspector.css")
    overview = traitlets.Dict().tag(sync=True)
    outdated = traitlets.Unicode().tag(sync=True)
    static = traitlets.Unicode().tag(sync=True)
    """The HTML form, which the browser shows while a busy kernel does not answer."""

    def __init__(self, subject: Any, other: Any = None, *, previous: Any = None, view: str | None = None) -> None:
        self._subjects: list[Subject] = []
        self._given = subject, other, previous, view
        self._edition = 0
        overview = self._take_builds()
        self._workspace = next((subject.cell.workspace for subject in self._subjects if subject.cell), None)
        super().__init__(self._workspace, overview=overview)

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write the inspector as one HTML file that needs no kernel and no network."""
        save(path, _PAGE, [self._page().encode(errors="replace")])

    def _take_builds(self) -> dict[str, Any]:
        subject, other, previous, view = self._given
        subjects = [Subject(given) for given in ([subject] if other is None else [subject, other])]
        if other is not None:
            inspection = Inspection(subjects[1].plain, subjects[0].plain, view or "difference", is_previous=False)
        else:
            before = subjects[0].previous if previous is None else Subject(previous).plain
            inspection = Inspection(subjects[0].plain, before, view, is_previous=True)
        overview = inspection.overview()
        self._subjects, self.inspection, self._edition = subjects, inspection, self._edition + 1
        self._summary: list[forms.Block] = []
        return {**overview, "edition": self._edition}

    def _follow(self) -> None:
        self.outdated = next(filter(None, (subject.outdated() for subject in self._subjects)), "")

    def act(self, message: dict[str, Any]) -> None:
        answer: dict[str, Any] = {"problem": "The inspector failed. The notebook's log console has the error."}
        try:
            answer = self.answer(Question(*message["question"]))
        except KeyboardInterrupt:
            answer = {"problem": "It was stopped."}
        finally:
            self.send({"id": message["id"], "answer": answer})

    def answer(self, question: Question) -> dict[str, Any]:
        if question.topic == "export":
            return {"page": self._page()}
        return self.refresh() if question.topic == "refresh" else self.inspection.answer(question)

    def refresh(self) -> dict[str, Any]:
        """Switch to the current builds. If one fails, keep the old ones and return the error as `problem`."""
        try:
            self.overview = self._take_builds()
        except RtcxError as error:
            return {"problem": str(error)}
        finally:
            if self._workspace:
                self._workspace.announce()
        return {}

    def _page(self) -> str:
        static = forms.as_html(self._blocks())
        data = self.inspection.exported(self.outdated)
        slots = {
            "title": escape(data["overview"]["name"]),
            "styles": static_text("inspector.css"),
            "script": static_text("page.js"),
            # With no `<` in it, nothing in the data can end its element.
            "data": json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
            "static": static,
        }
        return re.sub(r"\{\{(\w+)\}\}", lambda slot: slots[slot[1]], static_text("page.html"))

    def _blocks(self) -> list[forms.Block]:
        self._follow()
        self._summary = self._summary or forms.blocks(self.inspection)
        title, *rest = self._summary
        return (
            [title, forms.Block("warning", f"Out of date: {self.outdated}."), *rest] if self.outdated else self._summary
        )

    def as_text(self) -> str:
        return forms.as_text(self._blocks())

    def as_html(self) -> str:
        self.static = forms.as_html(self._blocks())
        return self.static
