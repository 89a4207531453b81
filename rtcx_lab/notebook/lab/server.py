"""A Jupyter server extension with one job: copying the tutorials for the launcher's card."""

from __future__ import annotations

import asyncio
import os
from pathlib import Path
from typing import Any

from jupyter_server.auth.decorator import authorized
from jupyter_server.base.handlers import APIHandler
from jupyter_server.utils import url_path_join
from tornado import web

from rtcx_lab.errors import RtcxError
from rtcx_lab.notebook.lab.tutorials import DEFAULT_FOLDER, copy_tutorials


class TutorialsHandler(APIHandler):
    auth_resource = "contents"

    @web.authenticated
    @authorized
    async def post(self) -> None:
        """Copy the tutorials into `folder`, and reply with the first one's `path`. Both are relative to the root."""
        body = self.get_json_body()
        name = body.get("folder") if isinstance(body, dict) else None
        if not isinstance(name, str) or "\0" in name:
            raise web.HTTPError(400, "The request names no folder.")
        root = Path(self.settings["server_root_dir"]).expanduser().resolve()
        folder = (root / name.strip("/")).resolve()
        course = folder if folder.name == DEFAULT_FOLDER else Path(os.path.realpath(folder / DEFAULT_FOLDER))
        if not (folder.is_relative_to(root) and course.is_relative_to(root) and os.path.isdir(folder)):
            raise web.HTTPError(400, "%r is not a folder inside the server's own. Go to one that is.", name)
        try:
            first = await asyncio.to_thread(copy_tutorials, course)
        except (RtcxError, OSError) as error:
            raise web.HTTPError(400, "%s", error) from None
        await self.finish({"path": first.relative_to(root).as_posix()})


def _jupyter_server_extension_points() -> list[dict[str, str]]:
    return [{"module": __name__}]


def _load_jupyter_server_extension(server: Any) -> None:
    route = url_path_join(server.base_url, "rtcx-lab", "tutorials")
    server.web_app.add_handlers(".*$", [(route, TutorialsHandler)])
