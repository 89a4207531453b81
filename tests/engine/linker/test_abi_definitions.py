"""What no signature shows: the memory of a variable, and structs behind pointers."""

import pytest

import rtcx_lab as rtcx
from rtcx_lab.api.handles import link_messages


def pair(first, second, use, one=None, other=None):
    """Two fragments that both evaluate `use`."""
    kernel = f"\n__device__ int h(int*);\n__global__ void k(int* o) {{ *o = ({use}) * 100 + h(o); }}"
    return [
        rtcx.compile(first + kernel, name="a", **one or {}),
        rtcx.compile(f"{second}\n__device__ int h(int* o) {{ return {use}; }}", name="b", **other or {}),
    ]


def messages(inputs):
    return [(found.severity, found.message) for found in link_messages(rtcx.link(inputs))]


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
        "namespace n { struct I { T a; }; } class S { n::I* p; };",
        "namespace n { struct I { T a; }; } struct S { int (*call)(n::I&); };",
        "struct S0 { T a; };"
        + "".join(f"struct S{n + 1} {{ S{n}* p; }};" for n in range(11))
        + "struct S { S11* p; };",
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
    with pytest.raises(rtcx.AbiError, match="return type is int"):
        rtcx.link(pair("struct S { friend __device__ int g(S); };", definition, "g(S{})"))


@pytest.mark.parametrize(
    "types",
    [
        "enum S : T { a };",
        "namespace n { enum class E : T { a }; } class S { const n::E e[2]; };",
        "struct S { enum : T { a } e; };",
        "struct I { enum E : T { a } e : 4; }; struct S { I* p; };",
    ],
)
def test_the_sign_of_an_enum(types):
    signed, unsigned = ({"defines": {"T": name}} for name in ("signed char", "unsigned char"))
    assert link_through(types, unsigned, {**unsigned, "name": "b"}) == []
    with pytest.raises(rtcx.AbiError, match=r"is signed in .* but unsigned in"):
        link_through(types, signed, unsigned)


def test_the_alignment_of_a_struct_that_a_member_points_to():
    types = "struct alignas(N) I { int a[4]; }; struct S { I* p; };"
    with pytest.raises(rtcx.AbiError, match="alignment of I is 16"):
        link_through(types, {"defines": {"N": 16}}, {"defines": {"N": 4}})


def test_the_alignment_of_a_variable():
    def linked(declared, defined):
        text = "__device__ __align__({}) float v[4];"
        return messages(pair("extern " + text.format(declared), text.format(defined), "v[*o]"))

    assert linked(16, 16) == linked(4, 16) == []
    with pytest.raises(rtcx.AbiError, match="v: its alignment is 16 in 'a', but 4 in 'b'"):
        linked(16, 4)


def test_a_memory_that_a_macro_names():
    with pytest.raises(rtcx.AbiError, match="__constant__"):
        rtcx.link(pair("extern M int v[2];", "__device__ int v[2];", "v[*o]", {"defines": {"M": "__constant__"}}))


@pytest.mark.parametrize(
    ("declared", "defined", "use"),
    [
        ("namespace n { struct S { T a; __device__ S(int); }; }", "__device__ n::S::S(int v) : a(v) {}", "n::S(1).a"),
        ("struct S { T a; __device__ ~S(); };", "__device__ S::~S() { a = 0; }", "S{1}.a"),
        (
            "class S { __device__ T g(); public: __device__ int f() { return g(); } };",
            "__device__ T S::g() { return 1; }",
            "S().f()",
        ),
        (
            "struct S { friend __device__ T g(S, const int&); };",
            "__device__ T g(S, const int&) { return 1; }",
            "g(S{}, 1)",
        ),
        (
            "struct S { T a; }; static __device__ int f(S s) { __device__ int g(S); return g(s); }",
            "__device__ int g(S s) { return s.a; }",
            "f(S{})",
        ),
        (
            "struct S { T a; }; template <class U> __device__ int g(U);",
            "template <class U> __device__ int g(U u) { return u.a; } template __device__ int g(S);",
            "g(S{})",
        ),
    ],
    ids=["constructor", "destructor", "private", "friend", "in a block", "instance"],
)
def test_functions_whose_address_no_probe_can_take(declared, defined, use):
    kernel = f"{declared}\n__global__ void k(int* o) {{ *o = {use}; }}"
    user = rtcx.compile(kernel, defines={"T": "int"})
    same, other = (rtcx.compile(f"{declared}\n{defined}", defines={"T": name}) for name in ("int", "float"))
    assert [
        found for found in messages([user, same]) if "only its sizes" not in found[1] or "static" not in declared
    ] == []
    with pytest.raises(rtcx.AbiError, match=r"is int in .* but float"):
        rtcx.link([user, other])


def test_the_result_of_a_function_that_only_a_block_can_name_is_checked_by_its_size():
    user = rtcx.compile("__global__ void k(int* o) { __device__ int g(int); *o = g(1); }")
    ((severity, message),) = messages([user, rtcx.compile("__device__ int g(int v) { return v; }")])
    assert severity == "note" and "only its sizes" in message
    with pytest.raises(rtcx.AbiError, match="returns 4"):
        rtcx.link([user, rtcx.compile("__device__ double g(int v) { return v; }")])


def test_a_source_in_an_older_standard():
    old = {"options": "-std=c++14"}
    assert messages(pair("__device__ int g();", "__device__ int g() { return 1; }", "g()", old, old)) == []
    with pytest.raises(rtcx.AbiError, match="return type is int"):
        rtcx.link(pair("__device__ int g();", "__device__ float g() { return 1; }", "g()", old, old))


def test_files_with_debug_information_and_bare_lto_ir(tmp_path):
    declared = "struct S { int a; }; __device__ int g(S*);"
    user = rtcx.compile(declared + "__global__ void k(S* s) { s->a = g(s); }")

    def linked(text, **options):
        (tmp_path / "file").write_bytes(
            rtcx.compile(text.removesuffix("(S*);") + "(S* s) { return s->a; }", **options).data
        )
        return messages([user, tmp_path / "file"])

    assert linked(declared, output="ptx", debug=True) == []
    with pytest.raises(rtcx.AbiError, match="S::a is int"):
        linked(declared.replace("int a", "float a"), output="ptx", debug=True)
    with pytest.raises(rtcx.AbiError, match=r"returns 4 .* but .* returns 8"):
        linked(declared.replace("int g", "double g"))
    (tmp_path / "user").write_bytes(user.data)
    with pytest.raises(rtcx.AbiError, match=r"returns 4 .* but .* returns 8"):
        rtcx.link([tmp_path / "user", rtcx.compile("struct S; __device__ double g(S*) { return 1; }")])
