import os
import re
from pathlib import Path

import numpy as np
import pytest

import rtcx_lab as rtcx

SET = "__global__ void set(int* out) { *out = VALUE; }"


def value_of(fragment):
    out = rtcx.xp.zeros(1, "int32")
    fragment.set[1, 1](out)
    return int(out[0])


@pytest.mark.parametrize(
    ("output", "start"), [("ltoir", b"\xedCN\x7f"), ("ptx", b"//"), ("cubin", b"\x7fELF"), ("fatbin", b"P\xedU\xba")]
)
def test_every_output_runs(device, output, start):
    fragment = rtcx.compile('extern "C" ' + SET, output=output, defines={"VALUE": 7})
    assert fragment.data.startswith(start)
    assert [(p.name, p.type) for p in fragment.set.params] == [("out", "int*")]
    assert value_of(fragment) == 7


@pytest.mark.parametrize(("value", "spelling"), [(np.float32, "float"), (np.dtype("u2"), "unsigned short")])
def test_a_numpy_type_as_a_macros_value_is_its_cpp_type(value, spelling):
    kernel = rtcx.compile("__global__ void k(T* x) { *x = V; }", defines={"T": value, "V": np.float32(2)}).k
    assert kernel.params[0].type == f"{spelling}*"


def test_line_information_is_on_unless_turned_off():
    assert ".loc" in rtcx.compile(SET, defines={"VALUE": 1}).set.ptx
    assert ".loc" not in rtcx.compile(SET, defines={"VALUE": 1}, options=["-lineinfo=false"]).ptx


def test_asking_for_types_leaves_the_code_as_it_is():
    source = "struct P { float a, b; }; __device__ P last; __global__ void k(P p, float* y) { last = p; *y = p.a; }"

    def code(output):
        return re.findall(r"/\*[0-9a-f]{4}\*/.*", rtcx.compile(source, output=output, arch=80).k.sass)

    assert code("ltoir") == code("cubin") != []
    assert "__rtcx" not in rtcx.compile(source).ptx


@pytest.mark.parametrize(
    ("header", "expression"),
    [
        ("cuda_fp16.h", "int(__half2float(__half(3.0f)))"),
        ("cuda_bf16.h", "int(__bfloat162float(__nv_bfloat16(3.0f)))"),
        ("cuda/std/limits", "cuda::std::numeric_limits<char>::radix + 1"),
        ("cooperative_groups.h", "cooperative_groups::this_thread_block().size() + 2"),
        ("mma.h", "sizeof(nvcuda::wmma::layout_t) - 1"),
        ("curand_kernel.h", "sizeof(curandState) / 16"),
        ("assert.h", "(assert(out), 3)"),
    ],
)
def test_toolkit_headers_are_found(device, header, expression):
    assert value_of(rtcx.compile(f"#include <{header}>\n" + SET.replace("VALUE", expression))) == 3


def test_headers_in_memory_in_folders_and_beside_the_file(device, tmp_path):
    folder = tmp_path / "mes en-têtes, v2"
    (folder / "deep").mkdir(parents=True)
    (folder / "deep/a.h").write_text('#pragma once\n#include "../b.h"\nconstexpr int a = 100;')
    (folder / "b.h").write_text("#pragma once\nconstexpr int b = 20;")
    (tmp_path / "near.h").write_text("constexpr int near = 3;")
    source = tmp_path / "noyau é.cu"
    includes = ["<deep/a.h>", "<b.h>", '"near.h"', '"lib/one.h"']
    source.write_text("".join(f"#include {name}\n" for name in includes) + SET)
    fragment = rtcx.compile(
        source,
        include_dirs=[folder],
        headers={"lib/one.h": '#include "two.h"', "lib/two.h": "constexpr int two = 4000;"},
        defines={"VALUE": "max(a + b + near + two, 0)"},
    )
    assert (fragment.name, value_of(fragment)) == ("noyau é", 4123)


@pytest.mark.parametrize("options", [["-DVALUE=5"], ["-D", "VALUE=5"], "--define-macro VALUE=5 -O3", ["-D VALUE=5"]])
def test_options_are_spelled_as_for_nvcc(options):
    assert value_of(rtcx.compile(SET, options=options)) == 5


@pytest.mark.parametrize("standard", ["c++03", "c++11", "c++14", "c++20"])
def test_kernels_keep_their_types_in_every_dialect(standard):
    fragment = rtcx.compile('extern "C" ' + SET, options=[f"-std={standard}"], defines={"VALUE": 2})
    assert (fragment.set.params[0].type, value_of(fragment)) == ("int*", 2)


def test_a_forced_include_is_part_of_the_key(tmp_path):
    for number in (1, 2, 3):
        (tmp_path / "forced.h").write_text(f"#define VALUE {number}")
        assert value_of(rtcx.compile(SET, options=["-include", "forced.h"], include_dirs=tmp_path)) == number


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"options": ["--use_fastmath"]}, "did you mean -use_fast_math"),
        ({"options": ["-maxrregcount=lots"]}, "takes a value such as 32"),
        ({"options": ["-I"]}, "needs a value"),
        ({"arch": "sm_42"}, "cannot build for sm_42: it supports .*sm_80"),
        ({"arch": 80, "options": ["-arch=sm_90"]}, "Two targets"),
        ({"output": "exe"}, "Unknown output"),
        ({"defines": {"A B": 1}}, "not a macro's name"),
        ({"defines": {"A": "1\n#error"}}, "one line of text"),
        ({"instantiate": ["k<1>; int x"]}, "not the name of a template instance"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(rtcx.CompileError, match=message):
        rtcx.compile("", **arguments)


def test_a_file_name_as_a_string_is_explained():
    with pytest.raises(rtcx.CompileError, match=r"pathlib\.Path"):
        rtcx.compile("kernels/saxpy.cu")
    with pytest.raises(rtcx.CompileError, match="No such file"):
        rtcx.compile(Path("nowhere.cu"))


def test_an_error_has_its_line_column_and_caret():
    with pytest.raises(rtcx.CompileError) as caught:
        rtcx.compile(
            "__device__ int f() { return 1; }\n__device__ int g() { return 1; } __global__ void k() { /* é */ oops; }",
            name="cell",
        )
    (error,) = caught.value.diagnostics
    assert (error.severity, error.file, error.line, error.column) == ("error", "cell", 2, 64)
    _, _, shown, caret = str(caught.value).splitlines()
    assert shown[caret.index("^") :].startswith("oops")


def test_an_error_in_a_header_or_template_leads_back_to_the_source(tmp_path):
    (tmp_path / "get.h").write_text("\ntemplate <class T> __device__ int get(T v) { return v.x; }")
    with pytest.raises(rtcx.CompileError) as caught:
        rtcx.compile('#include "get.h"\n__global__ void k() { get(1); }', name="cell", include_dirs=tmp_path)
    places = [(d.severity, d.file, d.line) for d in caught.value.diagnostics]
    assert places == [("error", os.path.realpath(tmp_path / "get.h"), 2), ("note", "cell", 2)]


def test_warnings_show_on_every_kind_of_cache_hit(tmp_path):
    source = "__device__ int f() { return 1; } __global__ void k() { int idle; }"
    first = rtcx.Cache(tmp_path)
    fragments = [rtcx.compile(source, cache=cache) for cache in (first, first, rtcx.Cache(tmp_path))]
    assert [fragment.cache_state for fragment in fragments] == ["miss", "memory", "disk"]
    for fragment in fragments:
        (warning,) = fragment.diagnostics
        assert (warning.severity, warning.source_line, warning.column) == ("warning", source, source.index("idle") + 1)


def test_what_minimal_mode_lacks_still_compiles():
    hidden = "#define JOIN(a, b) a ## b\n__global__ void set(int* out) { *out = JOIN(cud, aErrorInvalidValue); }"
    tested = "#ifdef __CUDACC_RTC_MINIMAL__\n#define VALUE 0\n#else\n#define VALUE 1\n#endif\n" + SET
    assert [value_of(rtcx.compile(source)) for source in (hidden, tested)] == [1, 1]


def test_the_target_is_the_gpu_or_sm_80(device, cases):
    fragment = rtcx.compile(cases / "21-driver-and-arch.cu")
    out = device.array([0], "int32")
    fragment.which_gpu[1, 1](out)
    expected = 800 if device.name == "simulator" else 10 * int(device.xp.cuda.Device().compute_capability)
    assert (int(out[0]), fragment.arch) == (expected, f"sm_{expected // 10}")


def test_importing_loads_no_cuda_library_and_no_ipython(run_python):
    script = """
        import sys, rtcx_lab
        rtcx_lab.compile, rtcx_lab.Library
        print([name for name in ("IPython", "cupy", "cuda.bindings") if name in sys.modules])
        print([name for name in ("libcuda", "libnvrtc", "libnvJitLink") if name in open("/proc/self/maps").read()])
    """
    assert run_python(script).stdout == "[]\n[]\n"


def test_a_first_launch_does_not_wait_for_ml_dtypes(run_python):
    script = """
        import sys, rtcx_lab as rtcx
        rtcx.compile("__global__ void k() {}").k.simulate[1, 1]()
        print("ml_dtypes" in sys.modules)
    """
    assert run_python(script).stdout == "False\n"


def test_a_name_that_looks_like_an_option():
    assert rtcx.compile("__global__ void k() {}", name="-x", cache=False).name == "-x"
