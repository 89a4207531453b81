"""One browser tab with JupyterLab or Notebook 7 in it, driven as a user would."""

import json
import os
import uuid
from urllib.parse import quote, urlsplit

import nbformat

PATIENCE_MS = 120_000
_NOTEBOOK = "jupyterapp.shell.currentWidget"
# Lab reads its list of extensions from the page, in a script that runs after this.
_WITHOUT_OUR_EXTENSION = """document.addEventListener('readystatechange', () => {
  const element = document.getElementById('jupyter-config-data');
  if (!element) return;
  const config = JSON.parse(element.textContent);
  config.federated_extensions = config.federated_extensions.filter(extension => extension.name !== 'rtcx-lab');
  element.textContent = JSON.stringify(config);
}, { once: true })"""
_KERNEL_IS_CONNECTED = f"""() => {{
  const context = window.jupyterapp?.shell.currentWidget?.sessionContext;
  return context?.isReady && {_NOTEBOOK}.context.isReady && context.session?.kernel?.connectionStatus === 'connected';
}}"""


class LabPage:
    """Cells are counted from 0, in the notebook that is in front. `page` is Playwright's own."""

    def __init__(self, server, context, extension=True, app="lab"):
        self.server, self.app = server, app
        self.folder = server.root / f"test-{uuid.uuid4().hex[:8]}"
        """The notebooks' folder, and so their kernels' working folder."""
        self.folder.mkdir()
        self.errors = []
        """Uncaught exceptions, and what was logged as an error."""
        self.outside_requests = []
        """Addresses other than 127.0.0.1 that the page asked for. None is reached: they do not resolve."""
        self.page = context.new_page()
        self.page.set_default_timeout(PATIENCE_MS)
        self.page.on("pageerror", self._thrown)
        self.page.on("console", self._logged)
        self.page.on("request", self._requested)
        self.page.on("dialog", lambda dialog: dialog.accept())
        if not extension:
            self.page.add_init_script(_WITHOUT_OUR_EXTENSION)
        self._started = False

    def start(self):
        """Opens JupyterLab with no notebook."""
        path = quote(self.folder.name)
        self.page.goto(f"{self.server.url}lab/workspaces/{path}/tree/{path}?token={self.server.token}")
        self._wait_for_app()
        self._started = True
        return self

    def open(self, cells, name="test.ipynb"):
        """Opens a notebook of these sources (or nbformat cells), and waits for its kernel."""
        made = [nbformat.v4.new_code_cell(cell) if isinstance(cell, str) else cell for cell in cells]
        kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
        nbformat.write(nbformat.v4.new_notebook(cells=made, metadata={"kernelspec": kernelspec}), self.folder / name)
        return self.show(name)

    def show(self, name="test.ipynb"):
        """Brings a notebook of the folder to the front."""
        path = f"{self.folder.name}/{name}"
        if self.app == "notebook":
            self.page.goto(f"{self.server.url}notebooks/{quote(path)}?token={self.server.token}")
            self._wait_for_app()
        else:
            if not self._started:
                self.start()
                self.page.evaluate("jupyterapp.shell.collapseLeft()")
            self.command("docmanager:open", path=path)
        self.page.wait_for_function(f"path => {_NOTEBOOK}?.context?.path === path", arg=path)
        self.wait_for_kernel()
        return self

    def command(self, name, **arguments):
        self.page.evaluate(
            "async ([name, args]) => { await jupyterapp.commands.execute(name, args) }", [name, arguments]
        )

    def run_all(self):
        """Waits until the last cell is done. As for a user, an error stops the rest."""
        self.command("notebook:run-all-cells")
        self.wait_for_kernel()

    def run(self, index, source=None):
        """Runs one cell, after an edit if `source` is given, and waits."""
        if source is not None:
            self.edit(index, source)
        self.select(index)
        self.command("notebook:run-cell")
        self.wait_for_kernel()

    def start_running(self, index, source=None):
        """Like `run`, but it does not wait."""
        if source is not None:
            self.edit(index, source)
        self.select(index)
        self.page.evaluate("() => { jupyterapp.commands.execute('notebook:run-cell') }")

    def select(self, index):
        script = f"index => {{ {_NOTEBOOK}.content.deselectAll(); {_NOTEBOOK}.content.activeCellIndex = index }}"
        self.page.evaluate(script, index)

    def edit(self, index, source):
        script = f"([index, source]) => {_NOTEBOOK}.model.cells.get(index).sharedModel.setSource(source)"
        self.page.evaluate(script, [index, source])

    def sources(self):
        return self.page.evaluate(f"[...{_NOTEBOOK}.model.cells].map(cell => cell.sharedModel.getSource())")

    def active_index(self):
        return self.page.evaluate(f"{_NOTEBOOK}.content.activeCellIndex")

    def cell(self, index):
        panel = self.page.evaluate(f"{_NOTEBOOK}.id")
        return self.page.locator(f"[id='{panel}'] .jp-Notebook .jp-Cell").nth(index)

    def output(self, index):
        """The locator of all that is under a cell."""
        return self.cell(index).locator(".jp-Cell-outputArea")

    def evaluate(self, expression):
        """The value of a Python expression in the kernel, by way of JSON. No cell is run."""
        script = f"""async code => {{
          const request = {{ code: '', silent: true, user_expressions: {{ value: code }} }};
          const reply = await {_NOTEBOOK}.sessionContext.session.kernel.requestExecute(request).done;
          return reply.content.user_expressions.value;
        }}"""
        value = self.page.evaluate(script, f"__import__('json').dumps({expression}).encode().hex()")
        assert value["status"] == "ok", value
        return json.loads(bytes.fromhex(value["data"]["text/plain"].strip("'")))

    def set_theme(self, theme):
        """`light` or `dark`."""
        name = f"JupyterLab {theme.title()}"
        self.command("apputils:change-theme", theme=name)
        self.page.wait_for_function("name => document.body.dataset.jpThemeName === name", arg=name)
        self.page.locator("#jupyterlab-splash").wait_for(state="detached")

    def pictures(self, name, locator=None):
        """If RTCX_SCREENSHOTS names a folder, saves the view there in both themes, wide and narrow."""
        if not (folder := os.environ.get("RTCX_SCREENSHOTS")):
            return
        size = self.page.viewport_size
        for theme, following in (("light", "dark"), ("dark", "light")):
            for width in (size["width"], 800):
                self.page.set_viewport_size({**size, "width": width})
                (locator or self.page).screenshot(path=f"{folder}/{name}-{theme}-{width}.png")
            self.page.set_viewport_size(size)
            self.set_theme(following)

    def save(self):
        """Saves the notebook, and gives it as the file has it."""
        path = self.page.evaluate(
            f"async () => {{ await {_NOTEBOOK}.context.save(); return {_NOTEBOOK}.context.path }}"
        )
        return nbformat.read(self.server.root / path, 4)

    def reload(self, fresh_kernel=False):
        """Saves and reloads the page. With `fresh_kernel`, that is like opening the notebook on another day."""
        self.save()
        path = self.page.evaluate(f"{_NOTEBOOK}.context.path")
        if fresh_kernel:
            self.page.evaluate(f"{_NOTEBOOK}.sessionContext.shutdown()")
        self.page.wait_for_timeout(1500)  # Lab stores its layout a moment after each change
        self.page.reload()
        self._wait_for_app()
        self.show(path.removeprefix(f"{self.folder.name}/"))

    def restart_kernel(self):
        self.page.evaluate(f"{_NOTEBOOK}.sessionContext.restartKernel()")
        self.wait_for_kernel()

    def wait_for_kernel(self):
        """Until the kernel has answered all that was sent to it."""
        self.page.wait_for_function(_KERNEL_IS_CONNECTED)
        self.page.evaluate(f"async () => {{ await {_NOTEBOOK}.sessionContext.session.kernel.requestKernelInfo() }}")

    def _wait_for_app(self):
        self.page.wait_for_function("() => window.jupyterapp")
        self.page.evaluate("async () => { await jupyterapp.restored }")
        self.page.locator("#jupyterlab-splash").wait_for(state="detached")

    def _thrown(self, error):
        # anywidget throws this for a widget that is closed, or on a loaded machine not yet ready, after two seconds.
        if "Failed to initialize model" not in error.message:
            self.errors.append(f"{error.message}\n{error.stack}")

    def _logged(self, message):
        # Lab asks for files that need not exist, such as a workspace that is new.
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            self.errors.append(message.text)

    def _requested(self, request):
        address = urlsplit(request.url)
        if address.scheme not in ("data", "blob", "about", "file") and address.hostname != "127.0.0.1":
            self.outside_requests.append(request.url)
