"""Builds MIME bundles: one output as text, HTML and a widget. A front end shows the richest form that it can."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from IPython.core.getipython import get_ipython
from IPython.display import publish_display_data

VIEW_TYPE = "application/vnd.rtcx-lab.view+json"
"""The JupyterLab extension shows the HTML for this until the widget is found, and draws its `diagnostics`."""
WIDGET_TYPE = "application/vnd.jupyter.widget-view+json"
_VIEW_VERSION = 1


def has_front_end() -> bool:
    """Return whether widgets can be shown. In a terminal or a script they cannot."""
    return hasattr(get_ipython(), "kernel")


def bundle(text: str, html: str, widget: Any = None, diagnostics: Sequence[dict[str, Any]] = ()) -> dict[str, Any]:
    data: dict[str, Any] = {"text/plain": text, "text/html": html}
    if widget is not None and widget.comm is not None:
        data[WIDGET_TYPE] = {"version_major": 2, "version_minor": 0, "model_id": widget.model_id}
    if diagnostics:
        data[VIEW_TYPE] = {"version": _VIEW_VERSION, "diagnostics": list(diagnostics)}
    elif WIDGET_TYPE in data:
        data[VIEW_TYPE] = {"version": _VIEW_VERSION}
    return data


def show(text: str, html: str | None = None) -> None:
    if text:
        publish_display_data({"text/plain": text} if html is None else bundle(text, html))
