"""Tests in this folder drive real JupyterLab in Chromium. They share one server."""

import importlib.util
import os
import shutil
from pathlib import Path

import pytest

from tests.browser.jupyter_server_process import JupyterServer
from tests.browser.lab_page import PATIENCE_MS, LabPage

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")


@pytest.hookimpl(tryfirst=True)  # before `-m` reads the markers
def pytest_collection_modifyitems(items):
    for item in items:
        if Path(__file__).parent in item.path.parents:
            item.add_marker(pytest.mark.browser)
    # One process runs them all, and must not be the last to finish.
    items.sort(key=lambda item: not item.get_closest_marker("browser"))


def require(is_there, reason):
    """CI installs everything, so there a missing part is a failure."""
    if not is_there:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session", autouse=True)
def _browser_is_installed():
    require(CHROMIUM, "needs Chromium: apt-get install chromium")
    require(importlib.util.find_spec("playwright"), "needs Playwright: install the test extra")


# Playwright keeps an event loop running in this thread, which must not last into tests that start their own.
@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PATIENCE_MS / 2)
    with sync_playwright() as playwright:
        only_here = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        chromium = playwright.chromium.launch(executable_path=CHROMIUM, args=[only_here, "--no-proxy-server"])
        yield chromium
        chromium.close()


@pytest.fixture(scope="session")
def expect():
    """Playwright's `expect`, as a fixture, so that test files import nothing that may be missing."""
    return importlib.import_module("playwright.sync_api").expect


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    require(importlib.util.find_spec("jupyterlab"), "needs JupyterLab: install the test extra")
    jupyter = JupyterServer(tmp_path_factory.mktemp("jupyter"))
    yield jupyter
    jupyter.stop()


def _tabs(browser, server):
    tabs = []

    def new_tab(extension=True, app="lab", width=1400, height=1000):
        tabs.append(LabPage(server, browser.new_context(viewport={"width": width, "height": height}), extension, app))
        return tabs[-1]

    yield new_tab
    for tab in tabs:
        tab.page.context.close()
        server.stop_kernels(tab.folder.name)
    server.reset_settings()


@pytest.fixture
def new_lab(browser, server):
    """Makes tabs: `new_lab(extension=False)`, or `new_lab(app="notebook")` for Notebook 7."""
    yield from _tabs(browser, server)


@pytest.fixture
def lab(new_lab):
    """A new tab for one test. Start with `lab.open([...])`."""
    return new_lab()


@pytest.fixture(scope="module")
def shared_lab(browser, server):
    """One tab for a whole file, which saves each test the ten seconds that Lab takes to load."""
    for new_tab in _tabs(browser, server):
        yield new_tab()
