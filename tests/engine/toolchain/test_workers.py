import os
import signal
import site
import socket
import subprocess
import sys
import threading
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

import rtcx_lab as rtcx
from rtcx_lab.engine.cache.cache import default_cache
from rtcx_lab.engine.toolchain import pool
from rtcx_lab.engine.toolchain.discovery import _from_survey, survey, toolchain

# Compiled with no cache, or a test would wait for another process that is compiling the same.
ENDLESS = Path(__file__).parents[2] / "kernels" / "endless_compile.cu"


def builds(value):
    return list(rtcx.compile(f"__global__ void k(int* p) {{ *p = {value}; }}", cache=False).kernels) == ["k"]


def workers(process=None):
    children = (process or psutil.Process()).children()
    return [child for child in children if child.status() != "zombie" and "worker_main" in " ".join(child.cmdline())]


def test_a_default_timeout_for_sockets_does_not_end_idle_workers():
    pool.compilers.close()
    socket.setdefaulttimeout(5)
    try:
        assert rtcx.compile(f"/* {'long ' * 400_000} */ __device__ int a;", cache=False).data
    finally:
        socket.setdefaulttimeout(None)
    before = workers()
    assert builds(1) and set(workers()) == set(before)


def test_workers_run_the_parents_copy_of_the_package(tmp_path, monkeypatch):
    (tmp_path / "rtcx_lab").mkdir()
    (tmp_path / "rtcx_lab" / "__init__.py").write_text("raise ImportError('another release')")
    monkeypatch.syspath_prepend(tmp_path)
    pool.compilers.close()
    pool.linkers.close()
    assert builds(1)


def once_busy(action):
    """Calls `action` with the worker that is compiling, once there is one."""
    before = {worker.pid: worker.cpu_times().user for worker in workers()}

    def watch():
        found = []
        while not found:
            threading.Event().wait(0.05)
            found.extend(w for w in workers() if w.cpu_times().user > before.get(w.pid, 0.5) + 0.3)
        action(found[0])

    threading.Thread(target=watch, daemon=True).start()


def test_a_timeout_stops_the_worker_and_the_next_compile_works():
    pool.compilers.close()
    assert builds(0)
    before = set(workers())
    with pytest.raises(rtcx.CompileTimeout, match="time limit of 1 s"):
        rtcx.compile(ENDLESS, output="cubin", timeout=1, cache=False)
    assert sum(not worker.is_running() for worker in before) == 1
    assert builds(1)


def test_the_memory_cap_stops_the_worker(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(rtcx.settings, "memory_limit_mb", 150)
        with pytest.raises(rtcx.CompileTimeout, match="memory limit of 150 MiB"):
            rtcx.compile(ENDLESS, output="cubin", cache=False)
    assert builds(2)


def test_ctrl_c_stops_the_worker(run_python):
    script = """
        import os, pathlib, signal, sys, threading, psutil, rtcx_lab as rtcx
        rtcx.compile("", cache=False)
        busy = psutil.Process().children()
        threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            rtcx.compile(pathlib.Path(sys.argv[1]), output="cubin", cache=False)
        except KeyboardInterrupt:
            print(sorted(worker.is_running() for worker in busy), rtcx.compile("", cache=False).cache_state)
    """
    # The other worker is the linker, started beside the compiler.
    assert run_python(script, ENDLESS).stdout.startswith("[False, True] miss")


def test_a_crash_is_an_error_and_the_next_compile_works():
    once_busy(lambda worker: worker.send_signal(signal.SIGSEGV))
    with pytest.raises(rtcx.CompileError, match=r"compiler crashed .*Segmentation fault"):
        rtcx.compile(ENDLESS, output="cubin", cache=False)
    assert builds(3)


def test_a_link_is_stopped_and_its_crash_reported_like_a_compile():
    fragment = rtcx.compile(ENDLESS)
    with pytest.raises(rtcx.CompileTimeout, match="Linking 'slow' was stopped"):
        rtcx.link([fragment], name="slow", timeout=1)
    once_busy(lambda worker: worker.send_signal(signal.SIGABRT))
    with pytest.raises(rtcx.LinkError, match="linker crashed"):
        rtcx.link([fragment])
    assert builds(6)


def test_a_worker_started_after_the_toolchain_is_known_has_all_of_nvrtc(run_python):
    script = """
        import sys, rtcx_lab as rtcx
        print(rtcx.compile("__device__ cudaError_t e;", cache=rtcx.Cache("c"), name=sys.argv[1]).name)
    """
    assert [run_python(script, name).stdout for name in "ab"] == ["a\n", "b\n"]


def test_workers_that_died_while_idle_are_replaced():
    assert builds(4)
    idle = workers()
    for worker in idle:
        worker.kill()
    assert builds(5)


def test_mismatched_ptx_never_takes_the_process_down_or_links(cases):
    source = cases / "24-signature-mismatch.cu"
    pair = [rtcx.compile(source, output="ptx"), rtcx.compile(source, output="ptx", defines={"PROVIDER": 1})]
    for attempt in range(3):
        assert builds(attempt)
        with pytest.raises(rtcx.LinkError):
            rtcx.link(pair, check_abi=False)


def test_threads_build_at_once_and_their_workers_outlive_them():
    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(builds, range(8)))
    warm = {worker.pid for worker in workers()}
    assert builds(9)
    assert {worker.pid for worker in workers()} == warm


def test_a_script_needs_no_main_guard_and_may_fork_or_shadow_a_module(run_python, tmp_path):
    script = """
        import os, rtcx_lab as rtcx
        print("top", flush=True)
        x = rtcx.xp.zeros(1, "int32")
        rtcx.compile("__global__ void k(int* p) { *p = 1; }", cache=False).k[1, 1](x)
        open("cuda.py", "w").write("raise SystemExit")
        if os.fork() == 0:
            rtcx.settings.device = "cpu"
            print(rtcx.compile("__device__ int f() { return 2; }", cache=False).provides[0].name, flush=True)
            os._exit(0)
        os.wait()
        print(int(x[0]), rtcx.compile("__device__ int g() { return 3; }", cache=False).provides[0].name)
    """
    assert run_python(script).stdout.split() == ["top", "f", "1", "g"]


def test_a_busy_worker_ends_when_its_parent_is_killed():
    script = "import pathlib, rtcx_lab as r; r.compile('', cache=False); print(flush=True); "
    script += f"r.compile(pathlib.Path({str(ENDLESS)!r}), output='cubin', cache=False)"
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        threading.Event().wait(0.5)
        orphans = workers(psutil.Process(parent.pid))
        os.kill(parent.pid, signal.SIGKILL)
    assert orphans
    _, alive = psutil.wait_procs(orphans, timeout=5)
    assert [worker for worker in alive if worker.status() != "zombie"] == []


def test_a_name_may_be_of_a_string_class_that_no_worker_can_import():
    class Word(str):
        pass

    fragment = rtcx.compile("__global__ void k() {}", name=Word("mine"), output=Word("ptx"), cache=False)
    assert list(fragment.kernels) == ["k"]


def test_wheels_are_found_through_a_pth_file(tmp_path):
    venv.create(tmp_path / "bare", symlinks=True)
    (packages,) = (tmp_path / "bare").glob("lib/*/site-packages")
    lines = [f"import site; site.addsitedir({folder!r})" for folder in site.getsitepackages()]
    (packages / "outer.pth").write_text("\n".join([*lines, str(Path(rtcx.__file__).parents[1])]))
    script = """if True:
        import rtcx_lab as rtcx
        from rtcx_lab.engine.toolchain.discovery import toolchain
        rtcx.compile("#include <cuda_fp16.h>", output="fatbin")
        from rtcx_lab.engine.cache.cache import default_cache
        print(toolchain(default_cache()).compiler.path)"""
    said = subprocess.check_output([tmp_path / "bare/bin/python", "-c", script], cwd=tmp_path, text=True)
    assert said.strip() == toolchain(default_cache()).compiler.path


def test_an_old_compiler_is_refused_by_its_version():
    found = survey()
    found["compiler"]["version"] = "12.4"
    with pytest.raises(rtcx.ToolchainError, match=r"is NVRTC 12\.4, and 12\.8 is needed"):
        _from_survey(found)


def test_a_worker_that_holds_too_much_memory_is_replaced_even_after_a_short_job(monkeypatch):
    pool.compilers.close()
    assert rtcx.compile("", cache=False).cache_state == "miss"
    before = workers()
    monkeypatch.setattr(pool, "_MAX_IDLE_BYTES", 2**20)
    assert rtcx.compile("", cache=False).cache_state == "miss"
    assert sum(not worker.is_running() for worker in before) == 1
