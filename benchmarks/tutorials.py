"""The time and memory of each tutorial with no GPU, in one JupyterLab server that is set up as on Binder.

The cache starts empty. As a learner would, it goes through the course in order and closes no notebook.
Memory is the sum of resident sizes, sampled 20 times a second, so libraries that processes share count several times.
"""

import contextlib
import json
import os
import secrets
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nbformat
import psutil
from _tables import heading, row
from jupyter_client import BlockingKernelClient

from rtcx_lab.notebook.lab.tutorials import copy_tutorials

BINDER = Path(__file__).resolve().parents[1] / "binder"
TIMEOUT = 180


class Server:
    def __init__(self, folder: Path) -> None:
        self.runtime, self._token = folder / "runtime", secrets.token_hex(16)
        self.notebooks = copy_tutorials(folder / "course").parent
        environment = {
            **os.environ,
            "PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]]),
            "JUPYTER_TOKEN": self._token,
            "JUPYTER_RUNTIME_DIR": str(self.runtime),
            "JUPYTER_CONFIG_DIR": str(folder / "config"),
            "IPYTHONDIR": str(folder / "ipython"),
            "RTCX_CACHE_DIR": str(folder / "cache"),
        }
        command = [BINDER / "start", sys.executable, "-m", "jupyterlab", f"--config={BINDER}/jupyter_server_config.py"]
        options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--log-level=ERROR"]
        self.process = psutil.Popen(
            [*command, *options], cwd=self.notebooks, env=environment, stdout=subprocess.DEVNULL
        )

    def wait_until_up(self) -> None:
        deadline = time.monotonic() + TIMEOUT
        while time.monotonic() < deadline and self.process.poll() is None:
            with contextlib.suppress(OSError, ValueError, StopIteration):
                self._port = json.loads(next(self.runtime.glob("jpserver-*.json")).read_text())["port"]
                self.ask("status")
                return
            time.sleep(0.2)
        raise RuntimeError("JupyterLab did not start.")

    def ask(self, path: str, body: Any = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        address, headers = f"http://127.0.0.1:{self._port}/api/{path}", {"Authorization": f"token {self._token}"}
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(urllib.request.Request(address, data, headers), timeout=TIMEOUT) as reply:
            return json.load(reply)


def resident_bytes(root: psutil.Process) -> int:
    total = 0
    for process in [root, *root.children(recursive=True)]:
        with contextlib.suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return total


@contextlib.contextmanager
def peaks(*roots: psutil.Process) -> Iterator[list[int]]:
    """The most that each process has held, together with all below it."""
    highest, done = [0] * len(roots), threading.Event()

    def watch() -> None:
        while not done.wait(0.05):
            highest[:] = map(max, highest, map(resident_bytes, roots))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield highest
    finally:
        done.set()
        watcher.join()


def refuse_errors(message: dict[str, Any]) -> None:
    """An output that fails to display leaves the cell's own status at "ok"."""
    assert message["msg_type"] != "error", "\n".join(message["content"]["traceback"])


def measure(server: Server, path: Path) -> tuple[float, int, int]:
    started = time.monotonic()
    session = server.ask("sessions", {"path": path.name, "type": "notebook", "kernel": {"name": "python3"}})
    file = f"kernel-{session['kernel']['id']}.json"
    (kernel,) = [child for child in server.process.children() if file in " ".join(child.cmdline())]
    client = BlockingKernelClient(connection_file=str(server.runtime / file))
    client.load_connection_file()
    client.start_channels(hb=False)
    try:
        with peaks(kernel, server.process) as highest:
            client.wait_for_ready(TIMEOUT)
            for cell in nbformat.read(path, 4).cells:
                if cell.cell_type == "code":
                    client.execute_interactive(cell.source, timeout=TIMEOUT, output_hook=refuse_errors)
    finally:
        client.stop_channels()
    return time.monotonic() - started, highest[0], highest[1]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        server = Server(Path(folder))
        try:
            server.wait_until_up()
            heading("Tutorial", "Time", "Its kernel and workers", "With the server and earlier kernels")
            for path in sorted(server.notebooks.glob("[0-9]*.ipynb")):
                seconds, own, whole = measure(server, path)
                row(path.stem, f"{seconds:.0f} s", f"{own / 1e6:,.0f} MB", f"{whole / 1e6:,.0f} MB")
        finally:
            server.process.terminate()
            server.process.wait(TIMEOUT)


if __name__ == "__main__":
    main()
