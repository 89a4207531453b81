"""What no signature shows: inline definitions, the memory of a variable, and structs behind pointers."""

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


def result(inputs):
    out = rtcx.xp.zeros(1, "int32")
    rtcx.link(inputs).k[1, 1](out)
    return int(out[0])


INCLUDE = '#include "h.h"'
DEFINITIONS = [
    ("__device__ __forceinline__ int g() { return @; }", "g()", "g"),
    ("template <class T> __device__ T g() { return @; }", "g<int>()", "g"),
    ("struct Op { __device__ int operator()() { return @; } };", "Op{}()", "Op"),
    ("constexpr int N = @;\n__device__ inline int g() { return N; }", "g()", "g"),
    ("enum { M = @, N };\n__device__ inline int g() { return N; }", "g()", "g"),
    ("__device__ inline int operator+(int2, int2) { return @; }", "int2{} + int2{}", "operator+(int2, int2)"),
    ("struct V { __device__ int g(); };\n__device__ inline int V::g() { return @; }", "V{}.g()", "g"),
    (
        "template <class T> struct V;\ntemplate <> struct V<int> { __device__ int g() { return @; } };",
        "V<int>{}.g()",
        "V",
    ),
]
BY_A_MACRO = ("#define DEF(n, v) __device__ inline int n() { return v; }\nDEF(g, @)\n", "g()", "DEF(g, ...)")


@pytest.mark.parametrize(("text", "use", "name"), DEFINITIONS)
def test_two_cells_that_define_one_inline_name_differently_get_a_warning(text, use, name):
    (severity, message), note = messages(pair(text.replace("@", "1"), text.replace("@", "2"), use))
    assert severity == "warning" and message.startswith(f"'a' and 'b' each define {name}, differently")
    assert note == ("note", f"the other {name}")
    assert messages(pair(text.replace("@", "1"), text.replace("@", "1"), use)) == []


@pytest.mark.parametrize(
    ("first", "second", "use", "expected"),
    [
        (
            "__device__ inline int g(int x) { int y = x; return y; }",
            "__device__ inline int g(int v) { int w = v; return w; }",
            "g(1)",
            101,
        ),
        ("__device__ inline int g(int) { return 1; }", "__device__ inline int g(long) { return 2; }", "g(0)", 102),
        (
            "static __device__ inline int g() { return 1; }",
            "static __device__ inline int g() { return 2; }",
            "g()",
            102,
        ),
        (
            "namespace { __device__ inline int g() { return 1; } }",
            "__device__ inline int g() { return 2; }",
            "g()",
            102,
        ),
        (
            "namespace n { __device__ inline int g() { return 1; } } using n::g;",
            "__device__ inline int g() { return 2; }",
            "g()",
            102,
        ),
        ("__device__ inline int g() { return 1; }", "__device__ inline int g() { return 2; }", "3", 303),
        (
            "using T = int; __device__ inline int g(T) { return sizeof(T); }",
            "using T = char; __device__ inline int g(T) { return sizeof(T); }",
            "g(0)",
            401,
        ),
        ("struct P { int a = 1; };", "struct P { char b; int a = 2; };", "P().a", 102),
    ],
)
def test_definitions_that_do_not_clash_get_none(first, second, use, expected):
    inputs = pair(first, second, use)
    assert (messages(inputs), result(inputs)) == ([], expected)


@pytest.mark.parametrize(("text", "use", "name"), [*DEFINITIONS, BY_A_MACRO])
def test_each_kind_of_definition_counts_between_two_versions_of_a_header(text, use, name):
    one, other = ({"headers": {"h.h": text.replace("@", value)}} for value in "12")
    with pytest.raises(rtcx.AbiError) as caught:
        rtcx.link(pair(INCLUDE, INCLUDE, use, one, other))
    assert f"took {name} from different versions of h.h" in str(caught.value)


@pytest.mark.parametrize(
    "header",
    [
        "#ifdef FAST\n__device__ inline int g() { return 1; }\n#else\n__device__ inline int g() { return 2; }\n#endif",
        "#if FAST\n#define N 1\n#else\n#define N 2\n#endif\n__device__ inline int g() { return N; }",
    ],
)
def test_a_branch_of_a_header_that_only_one_fragment_takes_is_a_warning(header):
    plain = {"headers": {"h.h": f"#ifndef H_H\n#define H_H\n{header}\n#endif"}}
    by_option, by_text = {**plain, "defines": {"FAST": 1}}, "#define FAST 1\n" + INCLUDE
    for first, one in ((INCLUDE, by_option), (by_text, plain)):
        ((severity, message),) = messages(pair(first, INCLUDE, "g()", one, plain))
        assert severity == "warning" and "a macro or constant that g uses" in message
    assert messages(pair(INCLUDE, by_text, "g()", by_option, plain)) == []


def test_an_overload_from_a_second_header_is_no_difference():
    headers = {"h.h": "__device__ inline int g(int) { return 1; }", "more.h": "__device__ inline int g() { return 2; }"}
    both = {"headers": headers}
    assert messages(pair(INCLUDE, INCLUDE + '\n#include "more.h"', "g(0)", both, both)) == []


def test_a_bundle_used_with_another_copy_of_its_header(tmp_path):
    for value in "12":
        (tmp_path / value).mkdir()
        (tmp_path / value / "h.h").write_text(f"__device__ inline int g() {{ return {value}; }}")
    shipped, stale = pair(INCLUDE, INCLUDE, "g()", *({"include_dirs": tmp_path / value} for value in "12"))
    rtcx.Bundle.write(tmp_path / "k.rtcx", [shipped], {"h.h": (tmp_path / "1" / "h.h").read_text()})
    ((severity, message),) = messages([f"{tmp_path}/k.rtcx:a", stale])
    assert severity == "warning" and message.startswith("g in 'b' differs from the one that 'a' took")
    right = rtcx.compile(stale.source, include_dirs=tmp_path / "k.rtcx")
    assert messages([f"{tmp_path}/k.rtcx:a", right]) == []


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
