"""Types that are very deep, or that nested unions make exponentially wide."""

import numpy as np
import pytest

import rtcx_lab as rtcx
from rtcx_lab.api.handles import linked_kernel
from rtcx_lab.cxx.pointers import pointers_in

LIMIT = "more than 64 deep"


def chain(length, text="struct S{this} {{ S{inner} a; }};", innermost="int v;"):
    return f"struct S0 {{ {innermost} }};\n" + "\n".join(text.format(this=n + 1, inner=n) for n in range(length))


def ints():
    return np.zeros(2, "int32")


def test_types_up_to_the_limit_are_checked_wherever_else_they_occur():
    kernels = "".join(
        f"__global__ void k{n}(S{n}* p, S{n} v) {{ *p = v; }}" for n in (500, 62, 63, *range(90, 500, 30))
    )
    library, out = rtcx.compile(chain(500) + kernels), ints()
    library.k62.simulate[1, 1](out, 7)
    assert out[0] == 7
    for name in ("k63", "k480", "k500"):
        with pytest.raises(rtcx.ArgumentError, match=f"{LIMIT}.*rtcx.pointer"):
            library[name].simulate[1, 1](out, 7)
        with pytest.raises(rtcx.ArgumentError, match=f"{LIMIT}.*as bytes"):
            library[name].simulate[1, 1](rtcx.pointer(out), 7)
    library.k500.simulate[1, 1](rtcx.pointer(out), np.int32(9).tobytes())
    assert out[0] == 9


@pytest.mark.parametrize("dimensions", [70, 1500])
def test_too_many_dimensions(dimensions):
    brackets = "[1]" * dimensions
    library = rtcx.compile(f"__device__ int g{brackets}; __global__ void k(int (*p){brackets}) {{}}")
    with pytest.raises(rtcx.ArgumentError, match=LIMIT):
        library.k.simulate[1, 1](ints())
    library.globals["g"] = b"abcd"
    assert library.globals["g"].tobytes() == b"abcd"


def test_long_chains_of_typedefs_and_pointers_are_no_depth():
    names = "typedef int T0;" + "".join(f"typedef const T{n} T{n + 1};" for n in range(1500))
    linked = chain(300, "struct S{this} {{ S{inner}* a; }};")
    top = f"struct Top {{ T1500 n; S300* next; int{'*' * 1500} stars; }};"
    kernel = rtcx.compile(f"{names}{linked}{top} __global__ void k(Top t, int* o) {{ *o = t.n; }}").k
    kernel.simulate[1, 1]((5, None, None), out := ints())
    assert out[0] == 5


@pytest.mark.parametrize(
    ("length", "text"),
    [(45, "union S{this} {{ S{inner} a, b; }};"), (15, "struct S{this} {{ union {{ S{inner} a, b; }}; }};")],
)
def test_nested_unions_are_checked_without_walking_every_path(length, text):
    library = rtcx.compile(
        chain(length, text, "int* v;")
        + f"__device__ S{length} g; __global__ void k(S{length}* p, S{length} v) {{}}"
        + f"__global__ void first(S{length} v) {{ **(int**)&v = 3; }}"
    )
    records = np.dtype([("v", "u8")])
    for _ in range(length):
        records = np.dtype({"names": ["a", "b"], "formats": [records] * 2, "offsets": [0, 0]})
    for array in (np.zeros(1, "u8"), np.zeros(1, [("v", "u8")])):
        library.k.simulate[1, 1](array, None)
    library.k.simulate[1, 1](np.ndarray(1, records, bytearray(8)), None)
    for array, message in ((ints(), "needs uint64"), (np.zeros(1, [("v", "f8")]), "it has float64 at byte 0")):
        with pytest.raises(rtcx.ArgumentError, match=message):
            library.k.simulate[1, 1](array, None)
    value = out = ints()
    for _ in range(length + 1):
        value = (value,)
    library.first.simulate[1, 1](value)
    assert out[0] == 3
    library.globals["g"] = library.globals["g"]
    assert [each.offsets.tolist() for each in pointers_in(linked_kernel(library.k).signature.slots[1].type)] == [[0]]
