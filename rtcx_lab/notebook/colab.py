"""Makes up for the ways in which Colab and Kaggle differ from Jupyter, so that no other module needs to know."""

from __future__ import annotations

import sys
from contextlib import ExitStack
from typing import Any

from IPython.display import publish_display_data

from rtcx_lab.notebook.lab.tutorials import shipped_folder
from rtcx_lab.notebook.widgets.display import VIEW_TYPE, WIDGET_TYPE, widget_metadata
from rtcx_lab.util.settings import on_kaggle


def adapt(shell: Any) -> ExitStack:
    """Adapt the shell, and return what undoes it. Call it before registering a hook that reads cell ids."""
    undo = ExitStack()
    output = sys.modules.get("google.colab.output") if hasattr(shell, "kernel") else None
    if output:
        output.enable_custom_widget_manager()
        _name_the_manager(shell, undo)
        _pass_on_cell_ids(shell, undo)
    if (output or on_kaggle()) and (folder := str(shipped_folder())) not in sys.path:
        # A tutorial is opened there without the folder `course`. Last on the path, this copy hides no other.
        sys.path.append(folder)
    return undo


def _name_the_manager(shell: Any, undo: ExitStack) -> None:
    """Each output must name the widget manager, but Colab's hook adds it only to displayed data.

    So a cell's result is sent as displayed data, and what the hook adds is kept for updates.
    """
    write_result = shell.displayhook.write_format_data

    def write(data: dict[str, Any], metadata: dict[str, Any] | None = None) -> None:
        (publish_display_data if WIDGET_TYPE in data and VIEW_TYPE in data else write_result)(data, metadata)

    def keep_metadata(message: dict[str, Any]) -> dict[str, Any]:
        if added := message["content"].get("metadata", {}).get(WIDGET_TYPE):
            widget_metadata[WIDGET_TYPE] = added
        return message

    shell.display_pub.register_hook(keep_metadata)
    undo.callback(shell.display_pub.unregister_hook, keep_metadata)
    shell.displayhook.write_format_data = write
    undo.callback(setattr, shell.displayhook, "write_format_data", write_result)


def _pass_on_cell_ids(shell: Any, undo: ExitStack) -> None:
    """Copy the running cell's id from where Colab sends it to where JupyterLab does."""

    def cell_started(info: Any) -> None:
        metadata = shell.parent_header.get("metadata", {})
        # Only the request's first run is the cell: a later one is the body of a magic such as `%%capture`.
        if "cellId" not in metadata and (cell_id := metadata.get("colab", {}).get("cell_id")):
            info.cell_id = metadata["cellId"] = cell_id

    shell.events.register("pre_run_cell", cell_started)
    undo.callback(shell.events.unregister, "pre_run_cell", cell_started)
