"""The cache and precompiled headers must never give yesterday's code."""

import os
import shutil
import time

import pytest

import rtcx_lab as rtcx
from rtcx_lab.api.handles import record_of
from rtcx_lab.engine.cache.cache import NO_CACHE
from rtcx_lab.engine.headers.toolkit import toolkit_headers

SET = "__global__ void set(int* out) { *out = VALUE; }"


def value_of(fragment):
    out = rtcx.xp.zeros(1, "int32")
    fragment.set[1, 1](out)
    return int(out[0])


def edit_unnoticeably(path, old, new):
    before = path.stat()
    path.write_text(path.read_text().replace(old, new))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_an_edit_deep_in_the_headers_shows_here_and_in_a_new_process(device, cases, tmp_path, run_python):
    for file in cases.glob("12-*"):
        shutil.copy(file, tmp_path)
    source, inner = tmp_path / "12-header-edit.cu", tmp_path / "12-header-edit-inner.cuh"
    out = device.array([0], "int32")
    rtcx.compile(source).read_setting[1, 1](out)
    assert int(out[0]) == 10

    edit_unnoticeably(inner, "SETTING 10", "SETTING 11")
    fragment = rtcx.compile(source)
    fragment.read_setting[1, 1](out)
    assert (int(out[0]), fragment.cache_reason) == (11, f"header {os.path.realpath(inner)} changed")

    script = """
        import pathlib, rtcx_lab as rtcx
        fragment, out = rtcx.compile(pathlib.Path("12-header-edit.cu")), rtcx.xp.zeros(1, "int32")
        fragment.read_setting[1, 1](out)
        print(out[0], fragment.cache_state)
    """
    environment = {"RTCX_DEVICE": rtcx.settings.device}
    assert run_python(script, env=environment).stdout == "11 disk\n"
    edit_unnoticeably(inner, "SETTING 11", "SETTING 12")
    assert run_python(script, env=environment).stdout == "12 miss\n"


def test_all_that_changes_the_output_changes_the_key():
    base = {"source": '#include "v.h"\n' + SET, "headers": {"v.h": "#define VALUE 1"}, "name": "k", "arch": 80}
    changes = [
        {},
        {"source": base["source"] + " "},
        {"headers": {"v.h": "#define VALUE 2"}},
        {"arch": 90},
        {"output": "ptx"},
        {"options": ["--fmad=false"]},
        {"defines": {"X": 1}},
        {"debug": True},
    ]
    assert len({rtcx.compile(**{**base, **change}).key for change in changes}) == len(changes)
    unreached = {**base, "headers": {**base["headers"], "other.h": "anything"}}
    assert rtcx.compile(**unreached).key == rtcx.compile(**base).key


def test_a_precompiled_header_is_used_from_the_second_build_and_never_stale(tmp_path):
    header = tmp_path / "common.h"
    header.write_text("#include <cuda_fp16.h>\n__device__ int shared_value();\n#define VALUE 10")

    def build(edit):
        source = f'#include "common.h"\n#define EDIT {edit}\n' + SET.replace("VALUE", "VALUE + EDIT")
        fragment = rtcx.compile(source, include_dirs=tmp_path, cache=False)
        return (
            value_of(fragment),
            record_of(fragment).built.artifact.meta["precompiled"],
            record_of(fragment).interface.complete,
        )

    assert [build(edit) for edit in (1, 2, 3)] == [(11, False, True), (12, True, True), (13, True, True)]
    edit_unnoticeably(header, "VALUE 10", "VALUE 20")
    assert [build(edit)[:2] for edit in (3, 4)] == [(23, False), (24, True)]


def test_a_precompiled_header_changes_no_code_line_or_warning():
    source = '// one\n#include <cuda_fp16.h>\n#include "w.h"\n' + SET.replace("VALUE", "int(__half(2.f)) + __LINE__")
    arguments = {"headers": {"w.h": "#include <cuda_bf16.h>"}, "cache": False, "name": "same", "defines": {"FRESH": 1}}
    plain, precompiled = (rtcx.compile(source, **arguments) for _ in range(2))
    assert record_of(precompiled).built.artifact.meta["precompiled"]
    assert precompiled.set.ptx == plain.set.ptx
    assert value_of(rtcx.compile("\n\n" + source, **arguments)) == 8

    arguments["headers"] = {"w.h": "#include <cuda_bf16.h>\n#warning careful"}
    assert [len(rtcx.compile(source, **arguments).diagnostics) for _ in range(3)] == [1, 1, 1]


def test_views_made_later_come_from_the_headers_as_they_were(tmp_path):
    (tmp_path / "v.h").write_text("#define VALUE 111")
    fragment = rtcx.compile('#include "v.h"\n' + SET, include_dirs=tmp_path)
    (tmp_path / "v.h").write_text("#define VALUE 222")
    assert "111" in fragment.ptx.partition(".entry")[2].partition(".file")[0]


@pytest.mark.parametrize("change", ["edit", "shadow", "swap"])
def test_toolkit_headers_count_by_their_contents(tmp_path, monkeypatch, change):
    monkeypatch.setattr("rtcx_lab.util.stamps._CLOCK_GRAIN_NS", 10**7)
    first, second = tmp_path / "first", tmp_path / "second"
    for folder in (first, second):
        folder.mkdir()
    (first / "root.h").write_text("#include <leaf.h>")
    (second / "leaf.h").write_text("1")

    def fingerprint():
        return toolkit_headers(frozenset([str(first / "root.h")]), (str(first), str(second)), NO_CACHE).digest

    time.sleep(0.05)  # until the stamps can be trusted
    before = fingerprint()
    assert [fingerprint() for _ in range(4)] == [before] * 4
    if change == "swap":
        second.rename(tmp_path / "old")
        second.mkdir()
    ((first if change == "shadow" else second) / "leaf.h").write_text("2")
    assert fingerprint() != before


def test_a_source_that_uses_the_time_is_built_again():
    source = "#define VALUE __TIME__[6] * 256 + __TIME__[7]\n" + SET
    first = value_of(rtcx.compile(source, name="timed"))
    time.sleep(1.1)
    later = rtcx.compile(source, name="timed")
    assert value_of(later) != first and "__TIME__" in later.cache_reason


def test_a_bundles_headers_come_where_the_bundle_stands_on_the_include_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rtcx.Bundle.write("lib.rtcx", [], {"v.h": "#define VALUE 1", "api.h": '#include "v.h"'})
    for folder, value in (("source", 2), ("other", 3)):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "v.h").write_text(f"#define VALUE {value}")

    def found(name, *include_dirs):
        (tmp_path / "source" / "k.cu").write_text(f"#include {name}\n{SET}")
        return value_of(rtcx.compile(tmp_path / "source" / "k.cu", include_dirs=include_dirs))

    assert found('"v.h"', "lib.rtcx") == 2
    assert found("<v.h>", "lib.rtcx", "other") == 1
    assert found("<v.h>", "other", "lib.rtcx") == 3
    assert found('"api.h"', "other", "lib.rtcx") == 1


def test_has_include_sees_a_file_appear_beside_the_source(tmp_path):
    source = tmp_path / "k.cu"
    source.write_text(f'#if __has_include("n.h")\n#define VALUE 1\n#else\n#define VALUE 2\n#endif\n{SET}')
    assert value_of(rtcx.compile(source)) == 2
    (tmp_path / "n.h").touch()
    assert value_of(rtcx.compile(source)) == 1
