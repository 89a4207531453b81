"""A live launch runs what its files and header cells hold at that moment."""

import os
from pathlib import Path

import pytest

import rtcx_lab as rtcx
from rtcx_lab.launch.token import Token
from rtcx_lab.notebook.session.live import cell_of
from rtcx_lab.notebook.session.watched_files import WatchedFiles
from rtcx_lab.util.inotify import PathEvents

STORE_N = "\n__global__ void k(int* o) { *o = N; }"


def result(launch):
    out = rtcx.xp.zeros(1, "int32")
    launch(out)
    return int(out[0])


def value(built):
    return result(built.k[1, 1])


def define(path, n):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(f"#define N {n}\n")


def run(notebook, cell_id, cell):
    notebook.shell.run_cell(cell, cell_id=cell_id).raise_error()


def including(notebook, name, options=""):
    """No cell runs after this one, so all that a test goes on to do is as if within one cell."""
    notebook.run(f'%%cuda_fragment f {options}\n#include "{name}"{STORE_N}')
    return notebook["f"]


def test_every_way_to_launch_sees_a_rewritten_header(device, notebook):
    define("n.h", 0)
    fragment = including(notebook, "n.h")
    notebook.run("%link prog f")
    k = notebook["prog"].k
    launchers = [k[1, 1], k.forall(1), k.simulate[1, 1], fragment.k[1, 1], lambda out: k(1, 1, (out,))]
    for n, launch in enumerate(launchers):
        assert result(launch) == n % 2
        define("n.h", 1 - n % 2)
        assert result(launch) == 1 - n % 2


def replace_file():
    define("new.h", 2)
    os.replace("new.h", "a/n.h")


def swap_folder():
    define("b/n.h", 2)
    os.rename("a", "old")
    os.rename("b", "a")


def write_through_hard_link():
    os.link("a/n.h", "other.h")
    define("other.h", 2)


def keep_times():
    status = os.stat("a/n.h")
    define("a/n.h", 2)
    os.utime("a/n.h", ns=(status.st_atime_ns, status.st_mtime_ns))


def hide_from_base():
    define("n.h", 2)


def hide_from_new_folder():
    define("first/deep/n.h", 2)


@pytest.mark.parametrize(
    "change", [replace_file, swap_folder, write_through_hard_link, keep_times, hide_from_base, hide_from_new_folder]
)
def test_every_way_to_change_a_header_is_seen(notebook, change):
    define("a/n.h", 1)
    launch = including(notebook, "n.h", "-Ifirst/deep -Ia").k[1, 1]
    assert result(launch) == 1
    change()
    assert result(launch) == 2


def test_a_symbolic_link_is_followed_to_its_new_target(notebook):
    define("v1/n.h", 1)
    define("v2/n.h", 2)
    os.symlink("v1", "now")
    fragment = including(notebook, "now/n.h")
    assert value(fragment) == 1
    os.symlink("v2", "next")
    os.replace("next", "now")
    assert value(fragment) == 2
    define("v2/n.h", 1)
    assert value(fragment) == 1


def test_a_header_that_an_edit_brings_in_is_watched_too(notebook):
    define("n.h", 1)
    fragment = including(notebook, "n.h")
    Path("n.h").write_text('#include "inner.h"')
    with pytest.raises(rtcx.CompileError, match=r"inner\.h"):
        value(fragment)
    for n in (2, 3):
        define("inner.h", n)
        assert value(fragment) == n
    os.remove("inner.h")
    with pytest.raises(rtcx.CompileError, match=r"inner\.h"):
        value(fragment)


def test_a_file_that_is_only_asked_about_is_watched(notebook):
    notebook.run(f'%%cuda_fragment f\n#if __has_include("n.h")\n#define N 2\n#else\n#define N 1\n#endif{STORE_N}')
    assert value(notebook["f"]) == 1
    Path("n.h").touch()
    assert value(notebook["f"]) == 2


def test_a_bundle_of_headers_is_watched(notebook):
    rtcx.Bundle.write("lib.rtcx", headers={"n.h": "#define N 1"})
    fragment = including(notebook, "n.h", "-Ilib.rtcx")
    assert value(fragment) == 1
    rtcx.Bundle.write("lib.rtcx", headers={"n.h": "#define N 2"})
    assert value(fragment) == 2


def test_a_linked_file_is_watched(device, notebook):
    def save(n):
        rtcx.compile(f"__device__ int op() {{ return {n}; }}", name="op").save("op.rtcx")

    save(0)
    notebook.run("%%cuda_fragment body\n__device__ int op();\n#define N op()" + STORE_N)
    notebook.run("%link prog body op.rtcx")
    launch = notebook["prog"].k[1, 1]
    for n in (1, 2):
        save(n)
        assert result(launch) == n


def test_a_header_that_is_saved_unchanged_keeps_the_device_variables(notebook):
    Path("n.h").write_text("__device__ int count;\n#define N ++count")
    fragment = including(notebook, "n.h")
    assert value(fragment) == 1
    Path("n.h").write_text(Path("n.h").read_text())
    assert value(fragment) == 2


@pytest.mark.parametrize("include", ["", "#include <cuda_fp16.h>\n"])
def test_a_launch_with_no_file_of_the_users_tests_only_the_token(notebook, include):
    notebook.run(f"%%cuda_fragment f\n{include}#define N 1{STORE_N}")
    notebook.run("%link prog f")
    assert value(notebook["prog"]) == 1
    assert type(cell_of(notebook["prog"]).expired) is type(cell_of(notebook["f"]).expired) is Token


def test_stamps_serve_where_there_are_no_events(tmp_path):
    os.symlink("loop", tmp_path / "loop")
    define(tmp_path / "n.h", 1)
    files = WatchedFiles([str(tmp_path / "n.h"), str(tmp_path / "loop")])
    assert files.events_seen is None and not files.changed()
    define(tmp_path / "n.h", 2)
    assert files.changed()


def test_other_files_in_a_watched_folder_are_no_event(tmp_path):
    events = PathEvents()
    if not events.watch([str(tmp_path / "n.h")]):
        pytest.skip("the temporary folder raises no events")
    define(tmp_path / "log.txt", 1)
    assert events.count() == 0
    define(tmp_path / "n.h", 1)
    assert events.count() > 0


def test_a_forked_child_takes_no_event_from_its_parent(run_python):
    script = """
        import os, pathlib
        from rtcx_lab.notebook.session.watched_files import WatchedFiles
        files = WatchedFiles([os.path.abspath("n.h")])
        pathlib.Path("n.h").touch()
        if os.fork():
            os.wait()
        print(files.changed())"""
    assert run_python(script).stdout.split() == ["True", "True"]


@pytest.mark.parametrize(
    "later", ["%%cuda_header other.h\n#define N 2", "%%capture\n%%cuda_header other.h\n#define N 2", "pass"]
)
def test_a_header_that_its_cell_no_longer_defines_hides_no_file(notebook, later):
    define("n.h", 7)
    run(notebook, "one", "%%capture\n%%cuda_header n.h\n#define N 1")
    fragment = including(notebook, "n.h")
    assert value(fragment) == 1
    run(notebook, "one", later)
    assert value(fragment) == 7


def test_a_copied_header_cell_that_is_renamed_leaves_the_original(notebook):
    run(notebook, "original", "%%cuda_header n.h\n#define N 1")
    run(notebook, "copy", "%%cuda_header n.h\n#define N 2")
    fragment = including(notebook, "n.h")
    assert value(fragment) == 2
    run(notebook, "copy", "%%cuda_header other.h\n#define N 2")
    assert value(fragment) == 1


def test_a_header_cell_that_fails_still_hides_the_file(notebook):
    define("n.h", 7)
    run(notebook, "one", "%%cuda_header n.h\n#define N 1")
    fragment = including(notebook, "n.h")
    with pytest.raises(rtcx.RtcxError):
        run(notebook, "one", "%%cuda_header n.h -DA\n#define N 2")
    with pytest.raises(rtcx.CompileError, match="this header's cell failed"):
        value(fragment)


@pytest.mark.parametrize("device", ["simulator"], indirect=True)
def test_a_deleted_header_cell_hides_no_file(jupyter, tmp_path):
    def send(code, **metadata):
        request = jupyter.client.session.msg("execute_request", {"code": code, "silent": False}, metadata=metadata)
        jupyter.client.shell_channel.send(request)
        assert jupyter.client.get_shell_msg(timeout=120)["content"]["status"] == "ok"

    define(tmp_path / "n.h", 7)
    send("%%cuda_header n.h\n#define N 1", cellId="header")
    send(f'%%cuda_fragment f\n#include "n.h"{STORE_N}', cellId="fragment")
    send("o = xp.zeros(1, 'int32'); f.k[1, 1](o); assert o[0] == 1", cellId="launch")
    send("f.k[1, 1](o); assert o[0] == 7", cellId="launch", deletedCells=["header"])
