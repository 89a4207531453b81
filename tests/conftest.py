import gc
import os
import signal
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings as hypothesis_settings
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config
from xdist.scheduler import LoadFileScheduling

ROOT = Path(__file__).parent.parent

# No test may read or fill the user's own cache. xdist's workers inherit the folder.
if "RTCX_TEST_CACHE_DIR" not in os.environ:
    _cache_folder = tempfile.TemporaryDirectory(prefix="rtcx-lab-tests-")
    os.environ["RTCX_TEST_CACHE_DIR"] = _cache_folder.name
os.environ["RTCX_CACHE_DIR"] = os.environ["RTCX_TEST_CACHE_DIR"]
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
os.environ.pop("RTCX_DEVICE", None)
# The tests start thousands of Pythons. Containers often forbid bytecode, and each would then compile the package anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # its other threads spin for a while after each import of NumPy
# A shell makes its background jobs ignore Ctrl-C, which some tests press.
signal.signal(signal.SIGINT, signal.default_int_handler)

import rtcx_lab as rtcx  # noqa: E402
from rtcx_lab.backends.cuda import c_launcher  # noqa: E402
from rtcx_lab.backends.cuda.driver import no_gpu_reason  # noqa: E402
from rtcx_lab.engine.linker import link  # noqa: E402

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")


class ByFile(LoadFileScheduling):
    """A file's tests share fixtures and precompiled headers, and all the browser's share a server."""

    def _split_scope(self, nodeid):
        return "browser" if nodeid.startswith("tests/browser/") else super()._split_scope(nodeid)


def pytest_xdist_make_scheduler(config, log):
    return ByFile(config, log)


def pytest_collection_finish():
    gc.freeze()  # or each full collection walks all the tests, and PyTorch


def pytest_runtest_setup(item):
    gc.callbacks.clear()  # Hypothesis leaves one, in which a test's Ctrl-C could be lost
    link._kernels_needing_ptx.clear()  # noqa: SLF001  (a launch on tensors changes how kernels of that name are linked)
    if gpu := item.get_closest_marker("gpu"):
        if reason := no_gpu_reason():
            pytest.skip(f"needs a GPU: {reason}")
        if gpu.kwargs.get("alone") and "PYTEST_XDIST_WORKER" in os.environ:
            pytest.skip("needs the GPU to itself: run it without -n")
        c_launcher.load()  # or it would arrive in the middle of some test


class Device:
    """Where ordinary launches run during a test: `simulator` or `gpu`."""

    def __init__(self, name):
        self.name = name
        self.xp = rtcx.xp

    def array(self, values, dtype=None):
        host = np.array(values, dtype, order="K")
        if self.name == "simulator":
            return host
        if host.dtype.kind != "V":
            return self.xp.asarray(host)
        # CuPy cannot copy records, but it can hold them.
        raw = self.xp.asarray(np.frombuffer(host.tobytes(), np.uint8))
        return self.xp.ndarray(host.shape, host.dtype, raw.data)

    def numpy(self, array):
        if self.name == "simulator":
            return np.array(array)
        if array.dtype.kind != "V":
            return array.get()
        raw = self.xp.ndarray(array.nbytes, np.uint8, array.data).get()
        return raw.view(array.dtype).reshape(array.shape)

    def launch(self, kernel, grid, block, *args, shared=0, cooperative=False):
        kernel(grid, block, args, shared_mem=shared, cooperative=cooperative)
        rtcx.synchronize()


@pytest.fixture(params=["simulator", pytest.param("gpu", marks=pytest.mark.gpu)])
def device(request):
    rtcx.settings.device = "gpu" if request.param == "gpu" else "cpu"
    yield Device(request.param)
    rtcx.settings.device = "auto"


@pytest.fixture
def cases():
    return ROOT / "tests" / "cases"


@pytest.fixture
def cache(tmp_path):
    return rtcx.Cache(tmp_path / "cache")


@pytest.fixture
def run_python(tmp_path):
    """Runs a script in a new process, as a user would, and gives what it printed."""

    def run(script, *args, env=None, check=True):
        path = tmp_path / "script.py"
        path.write_text(textwrap.dedent(script))
        command = [sys.executable, str(path), *map(str, args)]
        result = subprocess.run(
            command, capture_output=True, text=True, timeout=300, cwd=tmp_path, env={**os.environ, **(env or {})}
        )
        assert not check or result.returncode == 0, result.stdout + result.stderr
        return result

    return run


class Notebook:
    """An IPython shell in this process, with the extension loaded."""

    def __init__(self, shell, capsys):
        self.shell = shell
        self._capsys = capsys

    def run(self, cell):
        """Gives what the cell showed."""
        self._capsys.readouterr()
        self.shell.run_cell(cell, store_history=True).raise_error()
        return self._capsys.readouterr().out

    def fail(self, cell):
        """Gives the cell's error, and what it showed."""
        self._capsys.readouterr()
        error = self.shell.run_cell(cell, store_history=True).error_in_exec
        assert error is not None
        return error, self._capsys.readouterr().out

    def __getitem__(self, name):
        return self.shell.user_ns[name]


@pytest.fixture
def notebook(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / ".ipython"))
    shell = InteractiveShell.instance(config=Config({"HistoryManager": {"enabled": False}}))
    shell.run_cell("%load_ext rtcx_lab\nimport rtcx_lab as rtcx\nfrom rtcx_lab import xp").raise_error()
    yield Notebook(shell, capsys)
    shell.run_line_magic("unload_ext", "rtcx_lab")
    shell.restore_sys_module_state()
    InteractiveShell.clear_instance()


@pytest.fixture(autouse=True)
def no_collection_during_interrupts(request):
    """Python drops a KeyboardInterrupt that lands in a finalizer, such as one of an earlier test's garbage."""
    if "interrupt" in request.node.name:
        gc.disable()
    yield
    gc.enable()
