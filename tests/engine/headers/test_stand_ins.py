"""Standard headers, and headers that only host code needs."""

import math
from pathlib import Path

import numpy as np
import pytest

import rtcx_lab as rtcx
from rtcx_lab.engine.headers.stand_ins import PARTS, parts_text

KERNELS = Path(__file__).parents[2] / "kernels"


def result(device, opening, expression, dtype="float64", **options):
    out = device.array([0], dtype)
    source = f"{opening}\n__global__ void k(double* out) {{ *out = {expression}; }}"
    fragment = rtcx.compile(source, **options)
    assert fragment.diagnostics == ()
    device.launch(fragment.k, 1, 1, out)
    return device.numpy(out)[0]


def test_case_08_everyday_includes(device, cases):
    fragment = rtcx.compile(cases / "08-std-headers.cu")
    out = device.array([0, 0, 0], "uint32")
    device.launch(fragment.limits, 1, 1, out)
    assert device.numpy(out).tolist() == [255, 3, 1]
    assert fragment.diagnostics == ()


def test_std_names_compute_what_they_do_under_nvcc(device):
    fragment = rtcx.compile(KERNELS / "standard_library.cu")
    assert fragment.diagnostics == ()
    out = device.array([0] * 6, "float64")
    device.launch(fragment.library, 1, 1, -1.5, out)
    assert device.numpy(out).tolist() == pytest.approx([3, 15, 6, 7.5, 10, math.pi], rel=1e-15)


def test_every_name_that_is_lifted_exists():
    source = parts_text(key for key in PARTS if key != "cub") + "__global__ void k() {}"
    assert list(rtcx.compile(source).kernels) == ["k"]


@pytest.mark.parametrize(
    ("opening", "expression", "expected"),
    [
        ("#include <float.h>", "FLT_EPSILON + FLT_MIN", np.finfo("f").eps + np.finfo("f").tiny),
        ("#include <cfloat>", "DBL_MAX", np.finfo("d").max),
        ('extern "C" {\n#include <math.h>\n#include "stdint.h"\n}', "sqrt(uint8_t(16))", 4),
        ("#include <cuda.h>\n#include <cuda_runtime.h>", "sizeof(CUtensorMap)", 128),
        ("#include <sys/time.h>\n#include <thrust/device_vector.h>\n#include <GL/glut.h>\n#include <vector>", "1", 1),
        # nvcc, or the headers of the host, supply these unasked.
        ("__device__ int f() { register int one = 1; return one; }", "f()", 1),
        ("const float a = 4;\nstatic const double b = 1 / a;\nconst float d = b * 2;", "d", 0.5),
        ("#ifndef __linux__\n#error unknown system\n#endif\n#include <limits>", "std::numeric_limits<char>::radix", 2),
        ("", "INFINITY", math.inf),
        ("", "uint(INT_MAX)", 2**31 - 1),
        ("#include <iostream>", "std::numeric_limits<uint16_t>::max()", 65535),
        ("#include <cublas_v2.h>", "__half2float(half(1.5f))", 1.5),
        # The user's own definitions win where no header was included.
        ("#include <iostream>\nconst float FLT_MAX = 2;", "FLT_MAX * INT_MAX / INT_MAX", 2),
        (
            "#if __has_include(<cstdint>)\n#include <cstdint>\n#else\ntypedef char int32_t;\n#endif",
            "sizeof(int32_t)",
            4,
        ),
        ("#ifndef __CUDACC_RTC__\n#include <stdint.h>\n#else\ntypedef long int64_t;\n#endif", "sizeof(int64_t)", 8),
    ],
)
def test_headers_and_names(device, opening, expression, expected):
    assert result(device, opening, expression) == expected


def test_the_users_header_of_a_standard_name_wins(device, tmp_path):
    (tmp_path / "vector").write_text("#define LENGTH 3")
    assert result(device, "#include <vector>", "LENGTH", include_dirs=tmp_path) == 3


def test_cub_beside_the_headers_that_it_asks_about(device):
    opening = "".join(f"#include <{name}>\n" for name in ("version", "memory_resource", "nvtx3/nvToolsExt.h", "random"))
    source = f"""{opening}#include <cub/cub.cuh>
        #include <thrust/complex.h>
        __global__ void k(float* out) {{
          __shared__ cub::WarpReduce<float>::TempStorage storage;
          float sum = cub::WarpReduce<float>(storage).Sum(thrust::complex<float>(1, threadIdx.x).imag());
          if (threadIdx.x == 0) *out = sum;
        }}"""
    out = device.array([0], "float32")
    device.launch(rtcx.compile(source).k, 1, 32, out)
    assert device.numpy(out)[0] == 496


@pytest.mark.parametrize(
    ("headers", "statement", "named"),
    [
        (["thrust/sort.h", "thrust/device_ptr.h"], "thrust::device_ptr<int> q(p);", "<thrust/device_ptr.h>"),
        (["thrust/complex.h", "thrust/random.h"], "thrust::default_random_engine e;", "<thrust/random.h>"),
        (["thrust/random/normal_distribution.h"], "using namespace thrust;", "<thrust/random/normal_distribution.h>"),
        (["iostream", "vector"], "std::vector<int> v;", "<vector>"),
        (["thrust/sort.h", "vector"], "mine::f(p);", None),
    ],
)
@pytest.mark.parametrize("host_code", ["", "int main() { k<<<1, 1>>>(nullptr); }"])
def test_an_error_names_the_header_that_was_left_empty(headers, statement, named, host_code):
    opening = "".join(f"#include <{name}>\n" for name in headers)
    with pytest.raises(rtcx.CompileError) as caught:
        rtcx.compile(f"{opening}__global__ void k(int* p) {{ {statement} }}\n{host_code}")
    notes = [one.message.partition(" would")[0] for one in caught.value.diagnostics if "left empty" in one.message]
    assert notes == ([f"device code cannot use what {named}"] if named else [])


def test_host_code_may_include_thrusts_rarer_headers():
    source = """#include <thrust/random/linear_congruential_engine.h>
        #include <thrust/mismatch.h>
        #include <thrust/uninitialized_copy.h>
        __global__ void k(int seed) {}
        int main() { thrust::minstd_rand engine; k<<<1, 1>>>(engine()); }"""
    assert list(rtcx.compile(source).kernels) == ["k"]
