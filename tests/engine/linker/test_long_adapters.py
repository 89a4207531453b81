"""`long` and `long long` have one layout, so a symbol spelled with one links to a definition with the other."""

import pytest

import rtcx_lab as rtcx

BIG = 2**40
PAIR = "template <class T> struct Pair { T a; float b[2]; char c; };"
COPIED = "struct C { L a; __device__ C(L v) : a(v) {} __device__ C(const C& other) : a(other.a) {} };"
# The declarations, the definitions, and an expression that is v + 1.
CASES = {
    "value": ("__device__ L f(L, unsigned L);", "__device__ L f(L a, unsigned L b) { return a + b; }", "f(v, 1)"),
    "pointers": (
        "namespace n { __device__ void f(L*, const L&, bool); }",
        "__device__ void n::f(L* a, const L& b, bool c) { *a = b + c; }",
        "(n::f(o, v, true), *o)",
    ),
    "struct": (
        PAIR + "__device__ Pair<L> f(Pair<L>, float2);",
        "__device__ Pair<L> f(Pair<L> p, float2 q) { p.a += int(p.b[1] - p.c + q.y); return p; }",
        "f({v, {0, 5}, 7}, {0, 3}).a",
    ),
    "union and bit fields": (
        "struct S { union { L a; char b; }; int c : 3; }; __device__ L f(S, L);",
        "__device__ L f(S s, L x) { return s.a + s.c - x; }",
        "f({{v}, 3}, 2)",
    ),
    "copy constructor": (COPIED + "__device__ C f(C, L);", "__device__ C f(C c, L x) { return c.a + x; }", "f(v, 1).a"),
    "method": (
        "struct S { L a; __device__ L f(L) const; };",
        "__device__ L S::f(L x) const { return a + x; }",
        "S{v}.f(1)",
    ),
    "constructor": ("struct S { L a; __device__ S(L); };", "__device__ S::S(L x) : a(x + 1) {}", "S(v).a"),
    "instance": (
        "template <class T> __device__ T f(T);",
        "template <class T> __device__ T f(T x) { return x + 1; } template __device__ L f(L);",
        "f(v)",
    ),
    "variable": ("extern __device__ L g;", "__device__ L g = 1;", "v + g"),
    "variable template": (
        "template <class T> extern __device__ T g;",
        "template <> __device__ L g<L> = 1;",
        "v + g<L>",
    ),
}


def fragments(declared, defined, use, needs="long", has="long long", **options):
    kernel = f"{declared}\n__global__ void k(L* o) {{ L v = *o; *o = {use}; }}"
    user = rtcx.compile(kernel, name="user", defines={"L": needs}, **options)
    return [user, rtcx.compile(f"{declared}\n{defined}", name="lib", defines={"L": has}, **options)]


def result(library, device):
    out = device.array([BIG], "int64")
    library.k[1, 1](out)
    return int(device.numpy(out)[0])


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_the_other_spelling_links(device, case):
    assert result(rtcx.link(fragments(*case)), device) == BIG + 1


@pytest.mark.parametrize("case", ["value", "pointers", "struct", "method"])
def test_an_adapter_is_inlined(case):
    assert "call" not in rtcx.link(fragments(*CASES[case])).ptx


@pytest.mark.parametrize("output", ["ltoir", "ptx"])
@pytest.mark.parametrize("spellings", [("long", "long long"), ("long long", "long")])
def test_either_side_may_be_stored_or_a_file(device, tmp_path, spellings, output):
    both = fragments(*CASES["struct"], *spellings, output=output)
    rtcx.Bundle.write(tmp_path / "b.rtcx", both)
    for stored, fresh in (both, both[::-1]):
        (tmp_path / "file.ptx").write_text(stored.ptx)
        for other in (f"{tmp_path}/b.rtcx:{stored.name}", tmp_path / "file.ptx"):
            assert result(rtcx.link([fresh, other]), device) == BIG + 1


def test_an_exact_definition_wins_and_two_near_ones_are_refused(device):
    defined = "__device__ long f(long v) { return v + 1; } __device__ int f(long long) { return 0; }"
    user = fragments("__device__ long f(long);", "", "f(v)")[0]
    assert result(rtcx.link([user, rtcx.compile(defined)]), device) == BIG + 1
    defined = "__device__ long f(long long, long) { return 1; } __device__ long f(long, long long) { return 2; }"
    with pytest.raises(rtcx.LinkError, match=r"needs f\(long, long\)"):
        rtcx.link([fragments("__device__ long f(long, long);", "", "f(v, v)")[0], rtcx.compile(defined)])


def test_an_adapted_function_is_checked_like_any_other():
    user = fragments("__device__ L f(L);", "", "f(v)")[0]
    with pytest.raises(rtcx.AbiError, match="return type is long in 'user', but double"):
        rtcx.link([user, rtcx.compile("__device__ double f(long long) { return 1; }")])
    with pytest.raises(rtcx.LinkError, match=r"needs f\(long\)"):
        rtcx.link([user, rtcx.compile("__device__ long f(unsigned long long) { return 1; }")])
