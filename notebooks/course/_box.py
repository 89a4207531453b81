"""The one look of all that the course shows: a heading, a few paragraphs, and a coloured edge."""

from __future__ import annotations

import html
import re
from collections.abc import Sequence

# Mid-tones, which read well in the light and in the dark theme.
GREEN, AMBER, RED, BLUE = "#2b9a57", "#bf7d00", "#e0464c", "#3b82e6"
_LISTING = "font-size:12px;margin:4px 0;padding:5px 8px;background:rgba(128,128,128,0.09);white-space:pre-wrap"


def box(colour: str, heading: str, text: str = "", listing: str = "", after: Sequence[str] = ()) -> dict[str, str]:
    """A MIME bundle. In `text` and `after`, backquotes mark code."""
    parts = [f'<div><b style="color:{colour}">{html.escape(heading)}</b> {_with_code(text)}</div>']
    if listing:
        # Jupyter's HTML export drops styles, and then only `code` has a fixed-width font.
        code = f'<code style="background-color:transparent;padding:0">{html.escape(listing)}</code>'
        parts.append(f'<pre style="{_LISTING}">{code}</pre>')
    parts += [f'<div style="margin-top:2px">{_with_code(paragraph)}</div>' for paragraph in after]
    style = f"border-left:3px solid {colour};padding:2px 0 2px 10px;font-size:13px;line-height:1.6"
    return {
        "text/plain": "\n".join(filter(None, [f"{heading} {text}".strip(), listing, *after])),
        "text/html": f'<div style="{style}">{"".join(parts)}</div>',
    }


def _with_code(text: str) -> str:
    return re.sub(r"`([^`]+)`", r"<code>\1</code>", html.escape(text))
