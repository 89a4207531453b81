"""Pieces of the script-free HTML that every output has.

Styles are inline, because JupyterLab drops `<style>` from an untrusted notebook. Text takes the page's colour, and
the few colours here are mid-tones, so one form serves the light and the dark theme.

Jupyter's HTML export, and GitHub, drop every style, and the export shows most tags as text. So only the tags that it
keeps can be made here, and what is drawn with styles alone needs a `fallback` in text.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Literal

from markupsafe import Markup, escape

from rtcx_lab.util.tables import Table

Tag = Literal["a", "b", "code", "div", "i", "li", "ol", "pre", "span", "table", "td", "tr", "ul"]

GOOD, WARN, BAD, ACCENT = "#2b9a57", "#bf7d00", "#e0464c", "#3b82e6"
RULE, WASH = "rgba(128,128,128,0.3)", "rgba(128,128,128,0.09)"
MUTED = "opacity:0.72"
MONO = "font-family:Menlo,Consolas,DejaVu Sans Mono,monospace;font-size:12px"
_CELL = "padding:3px 7px;white-space:nowrap;vertical-align:middle;max-width:none"
_CODE = f"{MONO};color:inherit;background-color:transparent;padding:0"


def join(parts: Iterable[object], separator: str = "") -> Markup:
    return escape(separator).join(map(escape, parts))


def tag(name: Tag, *content: object, style: str = "", **attributes: object) -> Markup:
    """Return an element. Attributes, and any content that is not `Markup`, are escaped."""
    if style:
        attributes["style"] = style
    listed = "".join(f' {key}="{escape(value)}"' for key, value in attributes.items())
    return Markup(f"<{name}{listed}>{''.join(map(escape, content))}</{name}>")


def muted(*content: object) -> Markup:
    return tag("span", *content, style=MUTED)


def coloured(colour: str, *content: object) -> Markup:
    return tag("b", *content, style=f"color:{colour};font-weight:600")


def mono(*content: object) -> Markup:
    return tag("code", *content, style=_CODE)


def fallback(*content: object) -> Markup:
    """Return text that shows only where styles are dropped."""
    return tag("span", *content, style="display:none")


def pre(*content: object) -> Markup:
    # Without styles, only `code` has the fixed-width font that carets need.
    code = tag("code", *content, style=f"{_CODE};line-height:1.45;white-space:pre")
    style = f"line-height:1.45;margin:4px 0;padding:5px 8px;background:{WASH};white-space:pre;overflow:auto"
    return tag("pre", code, style=style)


def scrolled(*content: object, pixels: int = 288) -> Markup:
    """Return a box that scrolls once its content is higher than `pixels`."""
    return tag("div", *content, style=f"max-height:{pixels}px;overflow:auto;margin-bottom:4px")


def left_aligned(*content: object) -> Markup:
    """Return a cell's content. Jupyter aligns cells to the right, and this class of its own outlasts the styles."""
    return tag("div", *content, style="padding:0;font-family:inherit", **{"class": "jp-RenderedText"})


def table(content: Table) -> Markup:
    def cell(index: int, item: object) -> Markup:
        if index in content.text_columns:
            return tag("td", left_aligned(item), style=f"{_CELL};text-align:left")
        return tag("td", item, style=f"{_CELL};text-align:right")

    def line(items: Sequence[object], style: str = "") -> Markup:
        return tag("tr", *(cell(*each) for each in enumerate(items)), style=style)

    heading = line(
        [tag("b", name, style="white-space:normal") for name in content.heading], f"border-bottom:1px solid {RULE}"
    )
    return table_of_rows(heading, *map(line, content.rows))


def table_of_rows(*rows: Markup, margin: int = 4) -> Markup:
    """Return a table that scrolls sideways where it is too wide."""
    style = f"margin:{margin}px 0;table-layout:auto;border-collapse:collapse"
    return tag("div", tag("table", *rows, style=style), style="overflow-x:auto")


def frame(*content: object, edge: str = RULE) -> str:
    """Return the outermost box of an output, as a plain string."""
    style = f"border-left:3px solid {edge};padding:2px 0 2px 10px;font-size:13px;line-height:1.6"
    return str(tag("div", *content, style=style))
