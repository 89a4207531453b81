"""The guard process itself, which starts, answers and stops with no GPU."""

import os
import signal
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest

from rtcx_lab.backends.guard import tools
from rtcx_lab.backends.guard.process import GuardFailure, GuardProcess, GuardRefusal, GuardTimeout, batches
from rtcx_lab.backends.guard.server import WINDOW_BYTES


@pytest.fixture
def process():
    started = GuardProcess()
    yield started
    started.stop()


def is_gone(pid):
    for _ in range(300):
        try:
            if psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
                return True
        except psutil.NoSuchProcess:
            return True
        time.sleep(0.05)
    return False


def test_it_starts_with_the_standard_library_alone(process):
    loaded = " ".join(part.path for part in psutil.Process(process.ask("identify")).memory_maps())
    assert "numpy" not in loaded and "cupy" not in loaded


def test_a_refusal_leaves_it_answering(process):
    with pytest.raises(GuardRefusal):
        process.ask("start", b"no such device..", {})
    assert process.ask("identify") == process.pid


def test_one_that_hangs_times_out_and_can_be_stopped(process):
    pid = process.ask("identify")
    os.kill(pid, signal.SIGSTOP)
    with pytest.raises(GuardTimeout):
        process.ask("release", seconds=0.05)
    process.stop()
    assert not process.alive and not psutil.pid_exists(pid)


def test_its_death_is_explained(process):
    os.kill(process.ask("identify"), signal.SIGSEGV)
    with pytest.raises(GuardFailure, match="Segmentation fault"):
        process.ask("release")


def test_a_tool_around_it_gets_to_finish_its_report():
    for end in (GuardProcess.finish, GuardProcess.stop):
        process = GuardProcess(["sh", "-c", '"$@"; echo "status $?"', "tool"])
        pid = process.ask("identify")
        end(process)
        assert f"status {0 if end is GuardProcess.finish else 137}" in process.report and not psutil.pid_exists(pid)


def test_a_tool_that_does_not_start_it():
    with pytest.raises(GuardFailure, match="No such file"):
        GuardProcess(["/no/such/tool"])
    process = GuardProcess(["sh", "-c", "echo sorry; exit 3"])
    with pytest.raises(GuardFailure, match="exit status 3"):
        process.ask("identify")
    process.stop()
    assert process.report == "sorry\n"


def test_it_ends_with_its_parent_though_a_fork_lives_on():
    script = (
        "import os, sys; from rtcx_lab.backends.guard.process import GuardProcess\n"
        "pid = GuardProcess().ask('identify')\n"
        "if os.fork(): print(pid, flush=True)\n"
        "sys.stdin.read()"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        pid = int(parent.stdout.readline())
        parent.kill()
        assert is_gone(pid)


def test_copies_pass_through_the_window_in_as_few_turns_as_can_be():
    sizes = {100: 8, 1 << 30: WINDOW_BYTES + 2, 200: 0, 300: 4}
    turns = batches((address, np.empty(size, np.uint8)) for address, size in sizes.items())
    assert [[piece for piece, _ in turn] for turn in turns] == [
        [(100, 0, 8), (1 << 30, 8, WINDOW_BYTES - 8)],
        [((1 << 30) + WINDOW_BYTES - 8, 0, 10), (300, 10, 4)],
    ]


def test_the_sanitizer_is_found_on_the_path_and_then_in_a_wheel(tmp_path, monkeypatch):
    in_wheel, on_path = tmp_path / "nvidia/cu13/bin/compute-sanitizer", tmp_path / "my tools/compute-sanitizer"
    monkeypatch.setenv("PATH", str(on_path.parent))
    monkeypatch.syspath_prepend(tmp_path)
    for path in (in_wheel, on_path):
        path.parent.mkdir(parents=True)
        path.touch(0o755)
        assert tools.find_sanitizer() == str(path)
    assert tools.is_incomplete_wheel(str(in_wheel)) and not tools.is_incomplete_wheel(str(on_path))
