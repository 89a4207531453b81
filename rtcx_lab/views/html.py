"""Pieces of the script-free HTML that every output has.

Styles are inline, because JupyterLab drops `<style>` from an untrusted notebook. Text takes the page's colour, and
the few colours here are mid-tones, so one form serves the light and the dark theme.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from markupsafe import Markup, escape

from rtcx_lab.util.tables import Table

GOOD, WARN, BAD, ACCENT = "#2b9a57", "#bf7d00", "#e0464c", "#3b82e6"
RULE, WASH = "rgba(128,128,128,0.3)", "rgba(128,128,128,0.09)"
MUTED = "opacity:0.72"
MONO = "font-family:Menlo,Consolas,DejaVu Sans Mono,monospace;font-size:12px"
_CELL = "padding:3px 9px;white-space:nowrap;vertical-align:middle;max-width:none"


def join(parts: Iterable[object], separator: str = "") -> Markup:
    return escape(separator).join(map(escape, parts))


def tag(name: str, *content: object, style: str = "", **attributes: object) -> Markup:
    """Return an element. Attributes, and any content that is not `Markup`, are escaped."""
    if style:
        attributes["style"] = style
    listed = "".join(f' {key}="{escape(value)}"' for key, value in attributes.items())
    return Markup(f"<{name}{listed}>{''.join(map(escape, content))}</{name}>")


def muted(*content: object) -> Markup:
    return tag("span", *content, style=MUTED)


def coloured(colour: str, *content: object) -> Markup:
    return tag("span", *content, style=f"color:{colour};font-weight:600")


def mono(*content: object) -> Markup:
    return tag("span", *content, style=MONO)


def pre(*content: object) -> Markup:
    style = f"{MONO};line-height:1.45;margin:4px 0;padding:5px 8px;background:{WASH};white-space:pre;overflow:auto"
    return tag("pre", *content, style=style)


def table(content: Table) -> Markup:
    def line(kind: str, cells: Sequence[object]) -> Markup:
        styles = (f"{_CELL};text-align:{'left' if i in content.text_columns else 'right'}" for i in range(len(cells)))
        return tag("tr", *(tag(kind, cell, style=style) for cell, style in zip(cells, styles, strict=True)))

    parts = tag("thead", line("th", content.heading)), tag("tbody", *(line("td", row) for row in content.rows))
    style = "margin:4px 0;table-layout:auto;border-collapse:collapse"
    return tag("div", tag("table", *parts, style=style), style="overflow-x:auto")


def frame(*content: object, edge: str = RULE) -> str:
    """Return the outermost box of an output, as a plain string."""
    style = f"border-left:3px solid {edge};padding:2px 0 2px 10px;font-size:13px;line-height:1.6"
    return str(tag("div", *content, style=style))
