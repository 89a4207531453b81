"""What no signature shows: the memory of a variable, and structs behind pointers."""

import pytest

import rtcx_lab as rtcx


def pair(first, second, use, one=None, other=None):
    """Two fragments that both evaluate `use`."""
    kernel = f"\n__device__ int h(int*);\n__global__ void k(int* o) {{ *o = ({use}) * 100 + h(o); }}"
    return [
        rtcx.compile(first + kernel, name="a", **one or {}),
        rtcx.compile(f"{second}\n__device__ int h(int* o) {{ return {use}; }}", name="b", **other or {}),
    ]


def messages(inputs):
    return [(found.severity, found.message) for found in rtcx.link(inputs)._messages]


@pytest.mark.parametrize("output", ["ltoir", "ptx"])
@pytest.mark.parametrize(
    ("declared", "defined"),
    [("__shared__", "__device__"), ("__constant__", "__device__"), ("__device__", "__constant__")],
)
def test_a_variable_in_two_memories(tmp_path, output, declared, defined):
    user = rtcx.compile(f"extern {declared} int v[];\n__global__ void k(int* o) {{ *o = v[*o]; }}", output=output)
    owner = rtcx.compile(f"{defined} int v[2];", output=output)
    (tmp_path / "owner.ptx").write_text(owner.ptx)
    rtcx.Bundle.write(tmp_path / "owner.rtcx", [owner])
    for other in [owner, tmp_path / "owner.rtcx", *[tmp_path / "owner.ptx"] * (declared != "__shared__")]:
        with pytest.raises(rtcx.AbiError, match=f"v is ({declared} in .* {defined}|{defined} in .* {declared})"):
            rtcx.link([user, other])


def test_a_kernels_own_shared_array_may_have_the_name_of_a_global():
    own = "__device__ static int g() { __shared__ int v[2]; return v[0] = 1; }"
    assert messages(pair(own, "__device__ int v[2];\n__device__ static int g() { return v[0]; }", "g()")) == []


def link_through(types, one, other):
    declaration = f"{types}\n__device__ int f(S*)"
    user = rtcx.compile(declaration + ";\n__global__ void k(S* s, int* o) { *o = f(s); }", **one)
    return messages([user, rtcx.compile(declaration + " { return 1; }", **other)])


@pytest.mark.parametrize(
    "types",
    [
        "namespace n { struct I { T a; }; } struct S { n::I* p; };",
        "struct J { T a; }; struct I { J* j[2]; }; struct S { const I* p; };",
        "struct I { T a; }; class S { I* p; };",
    ],
)
def test_structs_behind_pointer_members_are_compared(types):
    assert link_through(types, {"defines": {"T": "int"}}, {"defines": {"T": "int"}, "name": "b"}) == []
    with pytest.raises(rtcx.AbiError, match="::a is int"):
        link_through(types, {"defines": {"T": "int"}}, {"defines": {"T": "float"}})


def test_the_order_of_a_unions_members_means_nothing():
    assert (
        link_through("union S { M; };", {"defines": {"M": "int a; float b"}}, {"defines": {"M": "float b; int a"}})
        == []
    )


ONLY_IN_DEBUG = "struct S {\n#ifdef __CUDACC_DEBUG__\nint b, a;\n#else\nint a, b;\n#endif\n};"


@pytest.mark.parametrize("options", ["", "-G", "-G -dopt=on"])
def test_a_layout_is_that_of_the_build_and_not_of_the_debug_compile_that_reads_it(options):
    fragment = rtcx.compile(ONLY_IN_DEBUG + "__global__ void k(S s, int* o) { *o = s.a; }", options=options)
    out = rtcx.xp.zeros(1, "int32")
    fragment.k[1, 1]({"a": 1, "b": 2}, out)
    assert out[0] == 1


def test_a_struct_that_differs_in_a_debug_build():
    with pytest.raises(rtcx.AbiError, match="member 1 of S is b"):
        link_through(ONLY_IN_DEBUG, {"debug": True}, {})


def test_methods_of_inner_classes_conversions_and_friends_are_not_passed_over():
    inner = "struct O { struct S { __device__ @ g(); }; };"
    definition = inner.replace("@", "float") + "__device__ float O::S::g() { return 1; }"
    with pytest.raises(rtcx.AbiError, match="return type is int"):
        rtcx.link(pair(inner.replace("@", "int"), definition, "O::S{}.g()"))
    cast = "struct S { @ x; __device__ operator int(); };"
    definition = cast.replace("@", "float") + "__device__ S::operator int() { return x; }"
    with pytest.raises(rtcx.AbiError, match="S::x is int"):
        rtcx.link(pair(cast.replace("@", "int"), definition, "int(S{})"))
    definition = "struct S {}; __device__ double g(S) { return 1; }"
    with pytest.raises(rtcx.AbiError, match="returns 4"):
        rtcx.link(pair("struct S { friend __device__ int g(S); };", definition, "g(S{})"))
