import importlib.util
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rtcx_lab as rtcx
from rtcx_lab.engine.cache.cache import default_cache
from rtcx_lab.engine.headers.lazy_constants import with_lazy_limits, with_lazy_traits
from rtcx_lab.engine.toolchain.discovery import toolchain

TYPES = {"signed char": np.int8, "unsigned": np.uint32, "float": np.float32, "double": np.float64, "__half": np.float16}
SOURCE = """#include <cuda_fp16.h>
#include <cuda/std/limits>
__device__ __noinline__ int through(const int& value) { return value; }
template <class T> __device__ void note(int* out) {
  using L = cuda::std::numeric_limits<const T>;
  static_assert(L::is_specialized && cuda::std::is_same_v<decltype(L::digits), const int>);
  constexpr int radix = L::radix;
  out[0] = through(L::digits), out[1] = L::is_signed, out[2] = L::max_exponent, out[3] = radix;
}
__global__ void k(int* out) { CALLS }
""".replace("CALLS", "".join(f"note<{name}>(out + {4 * at});" for at, name in enumerate(TYPES)))


def facts(dtype):
    if np.issubdtype(dtype, np.floating):
        return [np.finfo(dtype).nmant + 1, 1, np.finfo(dtype).maxexp, 2]
    return [np.iinfo(dtype).max.bit_length(), np.iinfo(dtype).min < 0, 0, 2]


def headers_in(folder):
    return {path.name: path.read_text() for path in Path(folder).glob("cuda/std/__limits/numeric_limits*.h")}


@pytest.fixture(scope="module")
def headers():
    return next(filter(None, map(headers_in, toolchain(default_cache()).include_dirs)), None) or pytest.skip("old CCCL")


def test_constants_keep_their_values_and_can_be_bound_to_references(device):
    out = device.array([0] * 4 * len(TYPES), "int32")
    device.launch(rtcx.compile(SOURCE).k, 1, 1, out)
    assert device.numpy(out).reshape(-1, 4).tolist() == list(map(facts, TYPES.values()))


def test_only_constants_whose_address_is_taken_become_variables(headers):
    ptx = rtcx.compile(SOURCE, output="ptx").data.decode()
    variables = re.findall(r"^\.weak \.global.*__numeric_limits_impl(\w+)", ptx, re.MULTILINE)
    assert [name[-8:] for name in variables] == ["6digitsE"] * len(TYPES)


def test_lines_keep_their_numbers_in_the_toolkits_copy_and_in_cupys(headers):
    cupy = importlib.util.find_spec("cupy")
    cupys = cupy and headers_in(Path(cupy.origin).parent / "_core/include/cupy/_cccl/libcudacxx")
    for texts in filter(None, (headers, cupys)):
        lazy = with_lazy_limits(texts)
        assert {name: text.count("\n") for name, text in lazy.items()} == {n: t.count("\n") for n, t in texts.items()}


@pytest.mark.parametrize(
    "addition",
    [
        "template <class, __numeric_limits_type> class __numeric_limits_impl;",
        "template <> struct __numeric_limits_impl<X, Y> {};",
        "constexpr int __numeric_limits_impl<float, Y>::digits;",
    ],
)
def test_headers_of_an_unknown_form_are_left_alone(headers, addition):
    assert with_lazy_limits({**headers, "more.h": addition}) == {}


@given(st.data())
def test_a_damaged_header_is_left_alone_or_keeps_its_lines(headers, data):
    lines = headers["numeric_limits.h"].splitlines(keepends=True)
    dropped = data.draw(st.sets(st.integers(0, len(lines) - 1), max_size=8))
    text = "".join(line for at, line in enumerate(lines) if at not in dropped)
    assert with_lazy_limits({"": text}).get("", text).count("\n") == text.count("\n")


TRAITS = """#include <cub/util_type.cuh>
struct alignas(8) Triple { long long a, b, c; };
struct Own {};
template <> struct cub::AlignBytes<Own> { enum { ALIGN_BYTES = 64 }; };
template <class T> __device__ __noinline__ unsigned through(const T& value) { return value; }
using Word = cub::UnitWord<Triple>;
static_assert(cuda::std::is_same_v<decltype(Word::ALIGN_BYTES), const unsigned>);
static_assert(cuda::std::is_same_v<Word::DeviceWord, unsigned long long>);
__global__ void k(unsigned* out) {
  out[0] = through(Word::ALIGN_BYTES), out[1] = through(Word::IsMultiple<int2>::IS_MULTIPLE);
  out[2] = through(cub::Uninitialized<Triple>::WORDS), out[3] = through(cub::Traits<short>::HIGH_BIT);
  out[4] = cub::Traits<float>::MAX_KEY, out[5] = through(cub::AlignBytes<const float4>::ALIGN_BYTES);
  out[6] = cub::AlignBytes<char3>::ALIGN_BYTES, out[7] = cub::AlignBytes<Own>::ALIGN_BYTES;
}
"""


def test_cubs_traits_keep_their_values_and_are_variables_only_where_bound_to_references(device):
    fragment, out = rtcx.compile(TRAITS, output="ptx"), device.array([0] * 8, "uint32")
    device.launch(fragment.k, 1, 1, out)
    assert device.numpy(out).tolist() == [8, 1, 3, 2**15, 2**31 - 1, 16, 1, 64]
    variable = r"^\.weak \.global.*\d([A-Z_]+_(?:BYTES|BIT|MULTIPLE|KEY)|WORDS)E ="
    names = re.findall(variable, fragment.data.decode(), re.MULTILINE)
    assert sorted(names) == ["ALIGN_BYTES", "ALIGN_BYTES", "HIGH_BIT", "IS_MULTIPLE", "WORDS"]


@given(st.data())
def test_damaged_traits_keep_their_lines(data):
    folders = map(Path, toolchain(default_cache()).include_dirs)
    lines = next(path for folder in folders for path in folder.glob("cub/util_type.cuh")).read_text().splitlines(True)
    dropped = data.draw(st.sets(st.integers(0, len(lines) - 1), max_size=8))
    text = "".join(line for at, line in enumerate(lines) if at not in dropped)
    assert with_lazy_traits(text).count("\n") == text.count("\n")
