"""A real Jupyter server on 127.0.0.1, with folders of its own, that serves JupyterLab and Notebook 7."""

import contextlib
import json
import os
import secrets
import shutil
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

ROOT = Path(__file__).parents[2]
BUILT_EXTENSION = ROOT / "labextension" / "dist" / "extension"
_START_SECONDS = 180
_USER_SETTINGS = {
    "@jupyterlab/apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "@jupyterlab/docmanager-extension/plugin": {"autosave": False},
    # Lab drops a kernel's completions after a second, which a loaded machine can take.
    "@jupyterlab/completer-extension/manager": {"providerTimeout": 60_000},
    # Every cell stays in the page, so a test finds it without scrolling.
    "@jupyterlab/notebook-extension/tracker": {"windowingMode": "none"},
}
_NO_PROXY = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class JupyterServer:
    def __init__(self, folder):
        self.folder = folder
        self.root = folder / "root"
        self.cache = folder / "cache"
        self.log = folder / "server.log"
        self.token = secrets.token_hex(16)
        self.root.mkdir()
        self.reset_settings()
        self._offer_the_checkout()
        with self.log.open("w") as log:
            self._process = subprocess.Popen(
                self._command(), env=self._environment(), cwd=self.root, stdout=log, stderr=log
            )
        try:
            self.url = self._wait_for_url()
        except BaseException:
            self.stop()
            raise

    def request(self, method, path, body=None, token=True):
        headers = {"Authorization": f"token {self.token}"} if token else {}
        data = None if body is None else json.dumps(body).encode()
        with _NO_PROXY.open(
            urllib.request.Request(self.url + path, data, headers, method=method), timeout=120
        ) as reply:
            return json.loads(reply.read() or "null")

    def reset_settings(self):
        """Undoes what a test chose, such as a theme."""
        settings = self.folder / "settings"
        for file in settings.rglob("*.jupyterlab-settings"):
            file.unlink()
        for plugin, values in _USER_SETTINGS.items():
            _write_json(settings / f"{plugin}.jupyterlab-settings", values)

    def stop_kernels(self, folder):
        for session in self.request("GET", "api/sessions"):
            if session["path"].startswith(folder):
                self.request("DELETE", f"api/sessions/{session['id']}")

    def stop(self):
        self._process.terminate()
        try:
            self._process.wait(60)
        except subprocess.TimeoutExpired:
            self._process.kill()

    def _offer_the_checkout(self):
        """This Python's kernel, and the extension as last built: both win over what is installed."""
        data = self.folder / "data"
        argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        spec = {"argv": argv, "display_name": "Python 3", "language": "python"}
        _write_json(data / "kernels" / "python3" / "kernel.json", spec)
        if (BUILT_EXTENSION / "package.json").exists():
            # A copy, so that a build during the tests changes nothing.
            shutil.copytree(BUILT_EXTENSION, data / "labextensions" / "rtcx-lab")
        for file in (ROOT / "labextension" / "server-config").glob("*.json"):
            _write_json(self.folder / "config" / "jupyter_server_config.d" / file.name, json.loads(file.read_text()))

    def _command(self):
        return [
            *(sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0"),
            f"--ServerApp.root_dir={self.root}",
            "--ServerApp.terminals_enabled=False",
            "--LanguageServerManager.autodetect=False",
            "--LabApp.expose_app_in_browser=True",
            "--JupyterNotebookApp.expose_app_in_browser=True",
            "--LabApp.news_url=None",
            "--LabApp.extension_manager=readonly",
            "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        ]

    def _environment(self):
        folders = {
            "JUPYTER_CONFIG_DIR": "config",
            "JUPYTER_DATA_DIR": "data",
            "JUPYTER_PATH": "data",
            "JUPYTER_RUNTIME_DIR": "runtime",
            "JUPYTERLAB_SETTINGS_DIR": "settings",
            "JUPYTERLAB_WORKSPACES_DIR": "workspaces",
            "IPYTHONDIR": "ipython",
            "RTCX_CACHE_DIR": "cache",
        }
        environment = {**os.environ, **{name: str(self.folder / part) for name, part in folders.items()}}
        # With this set, ipykernel would leave the process's own output alone, as it never does for users.
        environment.pop("PYTEST_CURRENT_TEST", None)
        path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
        return {**environment, "PYTHONPATH": path, "JUPYTER_TOKEN": self.token, "RTCX_DEVICE": "cpu"}

    def _wait_for_url(self):
        deadline = time.monotonic() + _START_SECONDS
        while time.monotonic() < deadline and self._process.poll() is None:
            for file in (self.folder / "runtime").glob("jpserver-*.json"):
                with contextlib.suppress(ValueError):  # half written
                    return f"http://127.0.0.1:{json.loads(file.read_text())['port']}/"
            time.sleep(0.2)
        raise RuntimeError(f"Jupyter did not start:\n{self.log.read_text()}")


def _write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))
