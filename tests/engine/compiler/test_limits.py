"""Parsing falls under a build's limits, and cannot take the caller down."""

import pytest

import rtcx_lab as rtcx


def table(items):
    return "__device__ int t[] = {" + "123456," * items + "}; __global__ void k(int* o) { *o = t[*o]; }"


def test_a_large_source_cannot_crash_the_caller(run_python):
    script = """
        import resource
        resource.setrlimit(resource.RLIMIT_AS, (700 << 20, 700 << 20))
        import rtcx_lab as rtcx
        try:
            rtcx.compile("__device__ int t[] = {" + "123456," * 2200000 + "}; __global__ void k() {}", timeout=1)
        except rtcx.RtcxError as error:
            print(error)
    """
    assert "Compiling 'source_" in run_python(script, env={"OPENBLAS_NUM_THREADS": "1"}).stdout


def test_the_time_limit_covers_parsing_many_small_headers():
    headers = {f"{n}.h": f"// {n}\n" + "__device__ inline void f(int);" * 1000 for n in range(300)}
    with pytest.raises(rtcx.CompileTimeout, match="parsing stage"):
        rtcx.compile("".join(f'#include "{name}"\n' for name in headers), headers=headers, timeout=0.2)


def test_the_memory_limit_covers_parsing(monkeypatch):
    monkeypatch.setattr(rtcx.settings, "memory_limit_mb", 16)
    with pytest.raises(rtcx.CompileTimeout, match="memory limit of 16 MiB, in the parsing stage"):
        rtcx.compile(table(300_000))


def test_a_source_that_a_worker_parses_builds_as_any_other():
    fragment = rtcx.compile(table(10_000) + "\nint main() {}")
    assert [symbol.name for symbol in fragment.provides] == ["t", "k"]
