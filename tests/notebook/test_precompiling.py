"""A cell's toolkit headers are precompiled in the background, so its first edit is as quick as later ones."""

import threading

import psutil
import pytest

import rtcx_lab as rtcx
from rtcx_lab.api.handles import record_of
from rtcx_lab.engine.cache.cache import default_cache
from rtcx_lab.engine.toolchain import pool, precompiler


@pytest.fixture
def started(monkeypatch):
    """The thread of each background precompile."""
    threads, precompile = [], precompiler.Precompiler._precompile  # noqa: SLF001

    def noted(*arguments):
        threads.append(threading.current_thread())
        precompile(*arguments)

    for thread in threading.enumerate():
        if thread.name == "rtcx-lab precompile":
            thread.join()
    monkeypatch.setattr(precompiler, "cores", lambda: 2)
    monkeypatch.setattr(precompiler.Precompiler, "_precompile", noted)
    return threads


def source(topic, value):
    return f"#define {topic}\n#include <cuda_fp16.h>\n__global__ void k(int* p) {{ *p = int(__half({value})); }}"


def edit(notebook, topic, value):
    """Returns the kernel's result, and whether a precompiled header was used."""
    notebook.run(f"%%cuda_fragment f\n{source(topic, value)}")
    meta = record_of(notebook["f"].snapshot()).built.artifact.meta
    notebook.run("x = xp.zeros(1, 'int32'); f.k[1, 1](x)")
    return int(notebook["x"][0]), meta["precompiled"]


def test_the_first_edit_uses_the_header_made_after_the_first_build(notebook, started):
    notebook.run(f"%%cuda_fragment f\n{source('AT_ONCE', 1)}")
    assert [edit(notebook, "AT_ONCE", value) for value in (2, 3)] == [(2, True), (3, True)]
    assert len(started) == 1


def test_the_first_edit_after_a_restart_uses_one_too(notebook, started):
    cell = f"%%cuda_fragment f\n{source('RESTARTED', 1)}"
    notebook.run(cell)
    edit(notebook, "RESTARTED", 2)
    pool.compilers.close()
    default_cache().clear(disk=False)
    assert "from the disk cache" in notebook.run(cell)
    assert edit(notebook, "RESTARTED", 3) == (3, True)
    assert "from the disk cache" in notebook.run(cell.replace("(1)", "(2)"))
    assert len(started) == 2


def test_a_first_build_that_fails_is_followed_by_a_precompile_too(notebook, started):
    with pytest.raises(rtcx.CompileError):
        notebook.run(f"%%cuda_fragment f\n{source('FAILS', 'oops')}")
    assert edit(notebook, "FAILS", 4) == (4, True)


def test_an_edit_compiles_after_the_workers_were_killed(notebook, started):
    others = set(psutil.Process().children())
    pool.compilers.close()
    notebook.run(f"%%cuda_fragment f\n{source('KILLED', 1)}")
    for child in set(psutil.Process().children()) - others:
        child.kill()
    assert edit(notebook, "KILLED", 5)[0] == 5


def test_nothing_is_precompiled_ahead_for_a_script_a_plain_cell_or_a_single_core(notebook, started, monkeypatch):
    rtcx.compile(source("SCRIPT", 1))
    notebook.run("%%cuda_fragment plain -DNEVER_SEEN\n__global__ void k() {}")
    monkeypatch.setattr(precompiler, "cores", lambda: 1)
    assert edit(notebook, "ONE_CORE", 6) == (6, False)
    assert not started
