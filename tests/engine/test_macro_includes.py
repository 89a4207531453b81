"""However a header comes to be named, the cache sees it appear and change."""

import os

import pytest

import rtcx_lab as rtcx

SET = "\n__global__ void set(int* out) { *out = VALUE; }"
STRINGIFY = "#define STR(x) #x\n#define XSTR(x) STR(x)\n"
INCLUDES = {
    "a plain macro": '#define NAME "ops/my_op.h"\n#include NAME',
    "brackets": "#define NAME <ops/my_op.h>\n#include NAME",
    "stringified": STRINGIFY + "#include STR(ops/my_op.h)",
    "from an option": STRINGIFY + "#ifdef OP\n#include XSTR(ops/OP.h)\n#endif",
    "pasted": STRINGIFY + "#define FILE_OF(name) XSTR(ops/my_##name.h)\n#include FILE_OF(op)",
    "variadic": "#define STR(...) #__VA_ARGS__\n#include STR(ops/my_op.h)",
    "brackets from a call": "#define IN_OPS(name) <ops/name.h>\n#include IN_OPS(OP)",
    "one of two": STRINGIFY + "#if 0\n#define F other\n#else\n#define F my_op\n#endif\n#include XSTR(ops/F.h)",
    "undefined again": STRINGIFY + "#define my_op other\n#undef my_op\n#include XSTR(ops/my_op.h)",
}
CONDITIONS = {
    "quoted": '#if __has_include("ops/my_op.h")',
    "brackets": "#if __has_include(<ops/my_op.h>)",
    "a macro": '#define NAME "ops/my_op.h"\n#if __has_include(NAME)',
    "stringified": STRINGIFY + "#if defined(__has_include) && __has_include(XSTR(ops/OP.h))",
    "wrapped": '#define HAVE(x) __has_include(x)\n#if HAVE("ops/my_op.h") && __CUDA_ARCH__',
    "wrapped twice": "#define HAVE(x) __has_include(x)\n#define GOT HAVE(<ops/my_op.h>)\n#if 0\n#elif GOT",
    "a macro in a macro": '#define NAME "ops/my_op.h"\n#define GOT __has_include(NAME)\n#if GOT',
}


def value_of(fragment):
    out = rtcx.xp.zeros(1, "int32")
    fragment.set[1, 1](out)
    return int(out[0])


@pytest.fixture
def header(tmp_path):
    (tmp_path / "ops").mkdir()
    return tmp_path.resolve() / "ops" / "my_op.h"


@pytest.fixture
def build(cache, tmp_path):
    return lambda source, **options: rtcx.compile(
        source + SET, name="k", defines={"OP": "my_op"}, cache=cache, **{"include_dirs": tmp_path, **options}
    )


@pytest.mark.parametrize("form", INCLUDES)
def test_a_header_named_by_a_macro_is_cached_and_watched(build, header, form):
    header.write_text("#define VALUE 1")
    assert [build(INCLUDES[form]).cache_state for _ in range(2)] == ["miss", "memory"]
    header.write_text("#define VALUE 2")
    edited = build(INCLUDES[form])
    assert (value_of(edited), edited.cache_reason) == (2, f"header {header} changed")


@pytest.mark.parametrize("form", CONDITIONS)
def test_a_header_that_is_tested_for_counts_when_it_appears(build, header, form):
    source = CONDITIONS[form] + "\n#define VALUE 2\n#else\n#define VALUE 1\n#endif"
    assert (value_of(build(source)), build(source).cache_state) == (1, "memory")
    header.write_text("")
    found = build(source)
    assert (value_of(found), found.cache_reason) == (2, f"header {header} is new")
    header.unlink()
    assert value_of(build(source)) == 1


@pytest.mark.parametrize(
    ("opening", "macro", "file"),
    [("", "__CUDA_ARCH__", "800"), ("#include <cuda_fp8.h>\n#include <climits>\n", "CHAR_BIT", "8")],
)
def test_a_name_that_only_the_compiler_knows_is_never_cached(build, cache, header, opening, macro, file):
    for value in (1, 2):
        header.with_name(f"{file}.h").write_text(f"#define VALUE {value}")
        fragment = build(f"{opening}{STRINGIFY}#include XSTR(ops/{macro}.h)", arch=80)
        assert "cannot be told in advance" in fragment.cache_reason and f", {value};" in fragment.ptx
    assert cache.entries() == []


def test_macros_that_explode_are_given_up_on(build):
    doubling = "".join(f"#define M{n + 1} M{n} M{n}\n" for n in range(60))
    assert "cannot be told" in build(f"#if 0\n{doubling}#include M60\n#endif\n#define VALUE 1").cache_reason


def test_a_new_header_that_shadows_another(build, tmp_path):
    first, second = (tmp_path.resolve() / name for name in ("first", "second"))
    for folder in (first, second):
        folder.mkdir()
    (second / "v.h").write_text("#define VALUE 1")
    assert value_of(build("#include <v.h>", include_dirs=[first, second])) == 1
    (first / "v.h").write_text("#define VALUE 2")
    shadowed = build("#include <v.h>", include_dirs=[first, second])
    assert (value_of(shadowed), shadowed.cache_reason) == (2, f"header {first}/v.h is found in place of {second}/v.h")


@pytest.mark.parametrize("spelling", ['"v.h"', "NAME"])
def test_the_same_headers_found_in_another_order_are_another_key(build, tmp_path, monkeypatch, spelling):
    folders = [tmp_path / "1", tmp_path / "2"]
    both = "".join(f'#include "{folder}/v.h"\n' for folder in folders)
    for folder in folders:
        folder.mkdir()
        (folder / "v.h").write_text(f"#define VALUE {folder.name}")
    for folder in folders:
        monkeypatch.chdir(folder)
        fragment = build(f'#define NAME "v.h"\n#if 0\n{both}#endif\n#include {spelling}')
        assert value_of(fragment) == int(os.path.basename(folder))
    assert fragment.cache_reason == "an include now finds another file"


@pytest.mark.parametrize(
    "opening",
    [
        "#warning don't use src/*.h\n#",
        "#if 0\nwe're in /* no comment\n#endif\n#",
        '#define ERROR "e"\n__device__ const char* format = ERROR"(%d)\\n";\n#',
        "/* ended *\\\n/\n#",
        "__device__ int n = 1'000; /* it's\n#include <absent.h> */\n#",
        "#\f",
    ],
)
def test_an_include_is_seen_after_what_only_looks_like_a_comment_or_a_string(build, header, opening):
    for value in (1, 2):
        header.write_text(f"#define VALUE {value}")
        assert value_of(build(f"{opening}include <ops/my_op.h>")) == value


def test_the_compiler_finds_no_header_that_the_key_lacks(build, header):
    header.write_text("#define VALUE 1")
    with pytest.raises(rtcx.CompileError, match="cannot find the header"):
        build("??=include <ops/my_op.h>", options="-std=c++14")


def test_a_header_in_memory_finds_its_neighbour_whatever_else_is_included(build, tmp_path):
    (tmp_path / "b.h").write_text("#define VALUE 1")
    headers = {"lib/a.h": '#include "b.h"', "lib/b.h": "#define VALUE 2", "empty.h": ""}
    for more in ("", '#define NAME "empty.h"\n#include NAME'):
        assert value_of(build(f'#include "lib/a.h"\n{more}', headers=headers)) == 2


THRUST_TAG = "#include <thrust/iterator/detail/device_system_tag.h>"


@pytest.mark.parametrize(
    ("system", "opening"),
    [("cuda", ""), ("mine", "#define THRUST_DEVICE_SYSTEM 99\n#define __THRUST_DEVICE_SYSTEM_NAMESPACE mine\n")],
)
def test_a_header_that_the_toolkit_names_by_a_macro(build, tmp_path, system, opening):
    policy = tmp_path / "thrust" / "system" / system / "detail" / "execution_policy.h"
    policy.parent.mkdir(parents=True)
    tag = f"THRUST_NAMESPACE_BEGIN namespace system::{system} {{ struct tag; }} THRUST_NAMESPACE_END"
    for value in (1, 2):
        policy.write_text(f"{tag}\n#define VALUE {value}")
        assert value_of(build(opening + THRUST_TAG)) == value


def test_a_macro_that_only_shares_a_word_with_a_toolkit_path_is_still_cached(build):
    source = f"{THRUST_TAG}\n#define h 1\n#define VALUE h"
    assert [build(source).cache_state for _ in range(2)] == ["miss", "memory"]
