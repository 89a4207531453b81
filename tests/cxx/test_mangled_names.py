"""A library can call a function of any namespace by declaring its `Symbol.mangled` as extern "C"."""

import pytest

import rtcx_lab as rtcx

CALLER = 'extern "C" __device__ {0} {1}({0});\n__global__ void k({0}* x) {{ *x = {1}(*x); }}'


def test_the_abi_check_covers_a_call_by_mangled_name():
    library = rtcx.compile("namespace lab { __device__ float twice(float x) { return 2 * x; } }")
    mangled = library.provides[0].mangled
    assert "k" in rtcx.link([library, rtcx.compile(CALLER.format("float", mangled))]).kernels
    with pytest.raises(rtcx.AbiError, match=r"parameter 1 is int .* but float"):
        rtcx.link([library, rtcx.compile(CALLER.format("int", mangled))])
