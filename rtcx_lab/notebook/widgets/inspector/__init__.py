"""The inspector. `_inspection` makes plain data, `static/inspector/` draws it, and `_forms` sums it up."""

from rtcx_lab.notebook.widgets.inspector.widget import Inspector

__all__ = ["Inspector"]
