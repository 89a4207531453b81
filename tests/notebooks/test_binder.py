import asyncio
import os
import re
import subprocess
import sys

import pytest
from traitlets.config.loader import PyFileConfigLoader

from scripts.run_tutorials import ROOT

BINDER = ROOT / "binder"


def test_the_scripts_can_run_and_name_files_that_exist():
    assert all(os.access(BINDER / name, os.X_OK) for name in ("postBuild", "start"))
    named = re.findall(r"binder/\S+", (BINDER / "postBuild").read_text())
    assert named and all((ROOT / name).is_file() for name in named)


def test_a_session_simulates_and_limits_its_builds():
    script = "import rtcx_lab as r; print(r.settings.device, r.settings.memory_limit_mb)"
    assert subprocess.check_output([BINDER / "start", sys.executable, "-c", script], text=True) == "cpu 900\n"


def test_a_fourth_kernel_ends_the_one_that_has_rested_longest_but_no_busy_one(tmp_path):
    pytest.importorskip("jupyter_server")
    config = PyFileConfigLoader(str(BINDER / "jupyter_server_config.py")).load_config()
    assert (ROOT / config.LabApp.default_url.removeprefix("/lab/tree/")).is_file()

    async def survivors():
        manager = config.ServerApp.kernel_manager_class(root_dir=str(tmp_path), connection_dir=str(tmp_path))
        try:
            started = [await manager.start_kernel() for _ in range(3)]
            manager.get_kernel(started[0]).execution_state = "busy"
            started.append(await manager.start_kernel())
            return [kernel in manager for kernel in started]
        finally:
            await manager.shutdown_all(now=True)

    assert asyncio.run(survivors()) == [True, False, True, True]
