"""The inspector's plain text and script-free HTML: a short form of the view that it opens on."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from markupsafe import Markup

from rtcx_lab.errors import RtcxError
from rtcx_lab.formats.opcodes import Language
from rtcx_lab.util.tables import Table
from rtcx_lab.views import html
from rtcx_lab.views.inspector.colouring import plain_text
from rtcx_lab.views.inspector.difference import ADDED, REMOVED, SAME
from rtcx_lab.views.inspector.heat import Cell
from rtcx_lab.views.inspector.inspection import Inspection, Question
from rtcx_lab.views.inspector.listing import unlinked_note
from rtcx_lab.views.inspector.resources import AMOUNTS, amount_text, amounts

_MAX_ROWS, _MAX_LINES, _MAX_FINDINGS, _MAX_CHARACTERS = 12, 14, 4, 90
_Rows = list[list[str | Cell]]


class Block(NamedTuple):
    kind: str
    """`title`, `text`, `warning`, `code` or `table`."""
    text: str = ""
    table: Table | None = None


def blocks(inspection: Inspection) -> list[Block]:
    build, view, record = inspection.build, inspection.view, inspection.record
    subject = f"{type(record).__name__} of {record.kernel}" if record else build.name
    found = [Block("title", f"{subject} · {build.arch}")]
    views = {"listing": _listing, "resources": _resources, "difference": _difference, "links": _links}
    try:
        for block in views.get(view, _heat_map)(inspection):
            found.append(block)
    except RtcxError as error:
        found.append(Block("warning", str(error)))
    return found


def as_text(found: Sequence[Block]) -> str:
    return "\n".join(block.table.text() if block.table else block.text for block in found)


def as_html(found: Sequence[Block]) -> str:
    def cell(content: object) -> object:
        if not isinstance(content, Cell):
            return content
        if content.detail == "code":
            return html.tag("span", content.text, style=f"{html.MONO};white-space:pre-wrap")
        tint = f"background:rgba(240,96,32,{0.6 * content.heat:.2f});padding:1px 6px"
        return html.tag("span", content.text, style=tint) if content.heat else content.text

    def markup(block: Block) -> Markup:
        if table := block.table:
            return html.table(table._replace(rows=[[*map(cell, row)] for row in table.rows]))
        if block.kind == "code":
            return html.pre(block.text)
        styles = {"title": "font-weight:600", "warning": f"color:{html.WARN};white-space:pre-wrap"}
        return html.tag("div", block.text, style=styles.get(block.kind, html.MUTED))

    return html.frame(*map(markup, found))


def _ask(inspection: Inspection, topic: str, option: Any = None) -> dict[str, Any]:
    answer = inspection.answer(Question(topic, None, inspection.function, option))
    if "problem" in answer:
        raise RtcxError(answer["problem"])
    return answer


def _table(heading: Sequence[str], rows: Sequence[Sequence[str | Cell]], left: int = 1) -> Iterator[Block]:
    if rows:
        yield Block("table", table=Table(heading, rows[:_MAX_ROWS], range(left)))
    if len(rows) > _MAX_ROWS:
        yield Block("text", f"… and {len(rows) - _MAX_ROWS:,} more")


def _cut(text: str) -> str:
    return text if len(text) <= _MAX_CHARACTERS else text[: _MAX_CHARACTERS - 1] + "…"


def _code(text: str) -> Cell:
    return Cell(_cut(text), detail="code")


def _kernels(inspection: Inspection) -> Iterator[Block]:
    entries = sorted(inspection.build.entries.values(), key=lambda entry: entry.label != inspection.function)
    rows: _Rows = [[_code(e.label), *(amount_text(*pair) for pair in amounts(e).items())] for e in entries if e.kernel]
    yield from _table(["Kernel", *AMOUNTS], rows)


def _listing(inspection: Inspection) -> Iterator[Block]:
    yield from _kernels(inspection)
    build = inspection.build
    entry = build.entry(inspection.function)
    if note := unlinked_note(build, entry):
        yield Block("text", note)
    language: Language = "sass"
    try:
        rows = entry.rows(language)
    except RtcxError as error:
        yield Block("warning", str(error))
        language = "ptx"
        rows = entry.rows(language)
    shown = [row for row in rows if row.kind == "instruction"]
    start = "The start of the" if len(shown) > _MAX_LINES else "The"
    yield Block("text", f"{start} {language.upper()} of {_cut(entry.label)}, {len(shown):,} instructions:")
    lines = [(_cut(build.sources.place(row)), _cut(row.text)) for row in shown[:_MAX_LINES]]
    width = max((len(place) for place, _ in lines), default=0)
    yield Block("code", "\n".join(f"{place:{width}}  {text}" for place, text in lines))


def _resources(inspection: Inspection) -> Iterator[Block]:
    yield from _kernels(inspection)
    mix = _ask(inspection, "resources")["mix"]
    if problem := mix.get("problem") or mix["note"]:
        yield Block("warning", problem)
    rows = [
        [row["name"], _code(" ".join(op for op, _ in row["opcodes"])), str(row["count"])] for row in mix.get("rows", ())
    ]
    yield from _table([f"Instructions of {_cut(inspection.function or '')}", "Opcodes", "Count"], rows, left=2)


def _difference(inspection: Inspection) -> Iterator[Block]:
    summary, overview = _ask(inspection, "difference"), inspection.overview()
    before, after = f"{summary['before']} in {overview['before']}", f"{summary['after']} in {overview['name']}"
    yield Block("text", f"From {_cut(before)} to {_cut(after)}:")
    moved = [row for row in summary["mix"].get("rows", ()) if row["change"]]
    rows = [[row[key] for key in ("name", "before", "after", "change")] for row in (*summary["resources"], *moved)]
    yield from _table(["", "Before", "After", "Change"], rows)
    language = summary["mix"].get("language", "sass")
    changes = _ask(inspection, "changes", language)
    counts = ", ".join(f"{count:,} {kind}" for kind, count in changes["counts"].items() if count)
    verdict = "identical" if changes["identical"] else "the same but for register numbers and labels"
    yield Block("text", f"{language.upper()} lines: {counts or verdict}.")
    lines: list[str] = []
    for mark, *sides in zip(changes["marks"], changes["before"], changes["after"], strict=True):
        if mark != SAME and len(lines) < _MAX_LINES:
            lines += [f"{sign} {_cut(plain_text(s))}" for sign, s in zip((REMOVED, ADDED), sides, strict=True) if s]
    if lines:
        yield Block("code", "\n".join(lines))


def _links(inspection: Inspection) -> Iterator[Block]:
    graph = _ask(inspection, "links")
    provided = [(item["name"], symbol) for item in graph["inputs"] for symbol in item["symbols"]]
    rows: _Rows = [
        [_cut(name), _code(s["signature"]), s["fate"], _cut(", ".join(graph["inputs"][i]["name"] for i in s["users"]))]
        for name, s in [*provided, *(("", symbol) for symbol in graph["unresolved"])]
    ]
    yield from _table(["Provided by", "Symbol", "In the link", "Needed by"], rows, left=4)


def _heat_map(inspection: Inspection) -> Iterator[Block]:
    data, sources = _ask(inspection, inspection.view), inspection.build.sources
    yield Block("text", " · ".join(f"{tile['name']} {tile['value']}" for tile in data["tiles"]))
    for finding in data["findings"][:_MAX_FINDINGS]:
        yield Block("text" if finding["severity"] == "note" else "warning", finding["text"])
    rows: _Rows = []
    warmth = []
    for item in data["files"]:
        file = sources.named(item["path"])
        lines = sources.lines(file)
        for line, cells in item["cells"]:
            text = lines[line - 1].strip() if 0 < line <= len(lines) else ""
            rows.append([_cut(file.place(line)), _code(text), *(Cell(text, heat) for text, heat, _ in cells)])
            warmth.append((cells[data["column"]][1], max(heat for _, heat, _ in cells[1:] or cells), cells[0][1]))
    hottest = sorted(sorted(range(len(rows)), key=warmth.__getitem__, reverse=True)[:_MAX_ROWS])
    heading = ["Line", "Source", *(column["name"] for column in data["columns"])]
    yield from _table(heading, [rows[index] for index in hottest], left=2)
    if len(rows) > len(hottest):
        yield Block("text", f"These are the hottest {len(hottest)} of {len(rows):,} lines.")
