"""The inspector's widget. It only carries questions from the browser, and answers back."""

from __future__ import annotations

import os
from typing import Any

import traitlets

from rtcx_lab.errors import RtcxError
from rtcx_lab.notebook.session.subject import Subject
from rtcx_lab.notebook.widgets.assets import script, styles
from rtcx_lab.notebook.widgets.following_widget import ListeningWidget
from rtcx_lab.notebook.widgets.inspector_page import exported_page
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

    _esm = script("inspector/widget.js")
    _css = styles("theme.css", "inspector/inspector.css")
    _overview = traitlets.Dict().tag(sync=True)
    _outdated = traitlets.Unicode().tag(sync=True)
    _static = traitlets.Unicode().tag(sync=True)
    """The HTML form, which the browser shows while a busy kernel does not answer."""

    def __init__(self, subject: Any, other: Any = None, *, previous: Any = None, view: str | None = None) -> None:
        self._subjects: list[Subject] = []
        self._given = subject, other, previous, view
        self._edition = 0
        overview = self._take_builds()
        self._workspace = next((subject.cell.workspace for subject in self._subjects if subject.cell), None)
        super().__init__(self._workspace, _overview=overview)
        self.on_msg(self._reply)

    def export(self, path: str | os.PathLike[str]) -> None:
        """Writes the inspector as one HTML file that needs no kernel and no network."""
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
        self._subjects, self._inspection, self._edition = subjects, inspection, self._edition + 1
        self._summary: list[forms.Block] = []
        return {**overview, "edition": self._edition}

    def _follow(self) -> None:
        self._outdated = next(filter(None, (subject.outdated() for subject in self._subjects)), "")

    def _reply(self, _: Any, message: dict[str, Any], buffers: Any) -> None:
        answer: dict[str, Any] = {"problem": "The inspector failed. The notebook's log console has the error."}
        try:
            answer = self._answer(Question(*message["question"]))
        finally:
            self.send({"id": message["id"], "answer": answer})

    def _answer(self, question: Question) -> dict[str, Any]:
        if question.topic == "export":
            return {"page": self._page()}
        return self._refresh() if question.topic == "refresh" else self._inspection.answer(question)

    def _refresh(self) -> dict[str, Any]:
        """Moves on to the current builds. Where they fail, it stays, and the answer's `problem` says why."""
        try:
            self._overview = self._take_builds()
        except RtcxError as error:
            return {"problem": str(error)}
        finally:
            if self._workspace:
                self._workspace.announce()
        return {}

    def _page(self) -> str:
        static = forms.as_html(self._blocks())
        return exported_page(self._inspection, self._outdated, static)

    def _blocks(self) -> list[forms.Block]:
        self._follow()
        self._summary = self._summary or forms.blocks(self._inspection)
        return forms.marked(self._summary, self._outdated)

    def _text(self) -> str:
        return forms.as_text(self._blocks())

    def _html(self) -> str:
        self._static = forms.as_html(self._blocks())
        return self._static
