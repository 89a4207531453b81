from pathlib import Path

import pytest

import rtcx_lab as rtcx

KERNELS = Path(__file__).parents[2] / "kernels"
FAN_OUT = (KERNELS / "fan_out.cu").read_text()


def notes(source, **options):
    return [(note.line, note.message) for note in rtcx.compile(source, arch=80, **options).k.notes]


def test_timings_split_a_build_into_stages():
    source = "__global__ void k(float* x) { *x = sinf(*x); }"
    direct = rtcx.compile(source, output="cubin", cache=False).timings
    linked = rtcx.link([rtcx.compile(source)], cache=False).timings
    assert list(direct) == ["front end", "optimiser", "code generation", "total"]
    assert list(linked) == ["optimiser", "code generation", "link", "total"]
    for timings in (direct, linked):
        assert 0 < sum(timings.values()) - timings["total"] <= timings["total"]


def test_header_timings_cover_each_included_header():
    fragment = rtcx.compile(
        '#include "mine.h"\n#include <cuda_fp16.h>', headers={"mine.h": "#include <cuda/std/limits>"}
    )
    timings = fragment.header_timings
    assert set(timings) == {"mine.h", "cuda_fp16.h", "cuda/std/limits"}
    assert list(timings.values()) == sorted(timings.values(), reverse=True) and max(timings.values()) > 0


def advice(**options):
    with pytest.raises(rtcx.CompileTimeout) as caught:
        rtcx.link([rtcx.compile(FAN_OUT, name="cell", defines={"TOP": "nine"}, timeout=5, **options)], timeout=5)
    return caught.value


@pytest.mark.parametrize("options", [{}, {"debug": True}, {"output": "cubin"}])
def test_a_build_that_never_finishes_names_its_stage_and_the_functions_to_blame(options):
    error = advice(**options)
    assert "optimiser" in error.args[0] or "code generation" in error.args[0]
    worst, *_, cure = error.diagnostics
    assert (worst.file, worst.line) == ("cell", 8) and "leaf is inlined about 19,683 times" in worst.message
    assert cure.message.startswith("mark four __noinline__") and cure.line == 15
    assert "#ifdef __CUDACC_DEBUG__" in cure.message


def test_following_the_advice_shrinks_the_code():
    def instructions(source, **options):
        return rtcx.compile(source, defines={"TOP": "five"}, **options).grow.ptx.count(";")

    form = "#ifdef __CUDACC_DEBUG__\n#define MAYBE_INLINE __noinline__\n"
    form += "#else\n#define MAYBE_INLINE __forceinline__\n#endif\n"
    cured = form + FAN_OUT.replace("__forceinline__ float three", "MAYBE_INLINE float three")
    assert instructions(cured, debug=True) * 5 < instructions(FAN_OUT, debug=True)
    assert instructions(cured) == instructions(FAN_OUT)


def test_recursive_templates_are_blamed_too():
    with pytest.raises(rtcx.CompileTimeout, match="mark fan __noinline__"):
        rtcx.link([rtcx.compile(KERNELS / "endless_compile.cu")], timeout=5)


def test_a_slow_front_end_is_not_blamed_on_inlining():
    source = "template <int A, long B> struct T : T<A - 1, B * 2>, T<A - 1, B * 2 + 1> {};"
    with pytest.raises(rtcx.CompileTimeout, match="in the front end stage") as caught:
        rtcx.compile(source + "template <long B> struct T<0, B> {}; static_assert(sizeof(T<30, 0>));", timeout=1.5)
    assert "__noinline__" not in str(caught.value)


@pytest.mark.parametrize("options", [{"debug": True}, {"options": ["-G"]}])
def test_debug_builds_leave_ndebug_undefined(options):
    source = "#if defined(NDEBUG) || !defined(__CUDACC_DEBUG__)\n#error\n#endif\n__global__ void k() {}"
    assert list(rtcx.compile(source, **options).kernels) == ["k"]


@pytest.mark.parametrize(
    "body",
    [
        "x[i] = 2.0f * x[i] + 1;",
        "x[i] = sinf(x[i]) + powf(x[i], 0.3f);",
        'printf("%f %d", x[i], i);',
        "float a[4]; for (int n = 0; n < 4; ++n) a[n] = x[n]; x[i] = a[0] * a[3];",
        "double sum = 0; for (int n = 0; n < i; ++n) sum += x[n]; *x = sum;",
        "__shared__ float tile[256]; tile[i] = *x; __syncthreads(); *x = tile[i ^ 1];",
    ],
)
def test_a_clean_kernel_gets_no_note(body):
    assert notes(f"__global__ void k(float* x, int i) {{ {body} }}") == []


def test_a_double_literal_is_named_on_its_line():
    source = "__device__ float f(float v) {\n  return v * 2.0 + 0.1f;\n}\n__global__ void k(float* x) { *x = f(*x); }"
    assert notes(source) == [(2, "k computes in double precision, because 2.0 is a double. Write 2.0f.")]
    assert notes(source.replace("2.0", "2.0f")) == notes(source.replace("float", "double")) == []


def test_an_array_in_local_memory_is_named_on_its_line():
    source = """__global__ void k(int* x, int n) {
      int counts[200] = {};
      for (int i = 0; i < n; ++i) counts[x[i]]++;
      *x = counts[n];
    }"""
    ((line, message),) = notes(source)
    assert line == 3 and "keeps the array counts in slow local memory" in message


def test_spills_and_what_limits_occupancy():
    source = (KERNELS / "math_modes.cu").read_text().replace("hungry", "k")
    ((line, message),) = notes(source, options=["-maxrregcount=32"])
    assert line == 3 and message.startswith("k spills ")
    assert "registers per thread" in notes(source)[0][1] and "% occupancy" in notes(source)[0][1]
    big = "__global__ void k(int* p) { __shared__ int s[12000]; s[*p] = 1; __syncthreads(); *p = s[1]; }"
    assert "limited by its 48000 bytes of shared memory" in notes(big)[0][1]


@pytest.mark.parametrize(
    ("qualifier", "output", "count"), [("", "ltoir", 0), ("__noinline__", "ltoir", 1), ("", "ptx", 1)]
)
def test_a_call_across_fragments_that_was_not_inlined(qualifier, output, count):
    body = rtcx.compile("__device__ float op(float);\n__global__ void k(float* x) {\n  *x = op(*x);\n}", name="body")
    op = rtcx.compile(f"__device__ {qualifier} float op(float v) {{ return v * v; }}", output=output)
    found = [(d.file, d.line, d.message.partition(" it.")[0]) for d in rtcx.link([body, op]).diagnostics]
    assert found == [("body", 3, "k calls op(float) without inlining")] * count
