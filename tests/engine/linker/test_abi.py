import json
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rtcx_lab as rtcx
from rtcx_lab.api.handles import link_messages, record_of

CUB = "#include <cub/util_type.cuh>\nusing Pair = cub::KeyValuePair<int, float>;\n"


def link(user, provider, **options):
    """`user` declares `f`, and `provider` defines it."""
    use = "\n__global__ void k(void** out) { *out = (void*)&f; }"
    return rtcx.link([rtcx.compile(user + use, name="user"), rtcx.compile(provider, name="provider")], **options)


def function(text, body=";"):
    types, _, declaration = text.rpartition("| ")
    return f'{types}\nextern "C" __device__ {declaration}{body}'


def link_functions(declared, defined, **options):
    return link(function(declared), function(defined, " { __trap(); }"), **options)


@pytest.mark.parametrize("output", ["ltoir", "ptx"])
def test_a_mismatch_shows_both_declarations_with_their_lines(cases, output):
    source = cases / "24-signature-mismatch.cu"
    pair = [rtcx.compile(source, name=n, output=output, defines=d) for n, d in (("user", {}), ("lib", {"PROVIDER": 1}))]
    with pytest.raises(rtcx.AbiError) as caught:
        rtcx.link(pair)
    error, declared, defined = caught.value.diagnostics
    assert error.message == "boost: parameter 1 (v) is float in 'user', but double in 'lib'."
    assert [(d.file, d.line) for d in (declared, defined)] == [("user", 7), ("lib", 5)]
    assert "float boost(float v)" in str(caught.value) and "double boost(double v)" in str(caught.value)


@pytest.mark.parametrize(
    ("declared", "defined", "difference"),
    [
        ("int f(int)", "int f(int, int)", "number of parameters is 1"),
        ("void f(int* p)", "void f(unsigned* p)", r"\(p\) is int\* in 'user', but unsigned int\*"),
        ("void f(int)", "int f(int)", "return type is void"),
        ("void f(float (*)(int))", "void f(float (*)(float))", "parameter 1 of parameter 1 is int"),
        ("struct S { int a; }; | void f(S)", "struct S { int a, b; }; | void f(S)", r"S has 1 members \(4 bytes\)"),
        ("struct S { int a, b; }; | void f(S*)", "struct S { int b, a; }; | void f(S*)", "member 1 of S is a"),
        ("struct S { int a; }; | void f(S&)", "struct S { float a; }; | void f(S&)", "S::a is int"),
        ("struct S { int a, b; }; | S f()", "struct alignas(8) S { int a, b; }; | S f()", "alignment of S is 4"),
        ("struct S { int a : 3, b : 5; }; | void f(S)", "struct S { int a : 4, b : 4; }; | void f(S)", "3 bits"),
        ("enum E { a, b }; | void f(E)", "enum E { b, a }; | void f(E)", "E::a is 0"),
        (
            "struct I { short n[2]; }; struct S { I* inner; S* next; }; | void f(const S&)",
            "struct I { short n[3]; }; struct S { I* inner; S* next; }; | void f(const S&)",
            r"in S::inner, I::n is short\[2\]",
        ),
    ],
)
def test_the_first_difference_is_named(declared, defined, difference):
    with pytest.raises(rtcx.AbiError, match=difference):
        link_functions(declared, defined)


@pytest.mark.parametrize(
    ("declared", "defined"),
    [
        ("typedef float real; | real f(const real* __restrict__ p, const int n)", "float f(float p[], int)"),
        ("long f(size_t)", "long long f(unsigned long long)"),
        ("struct A { int x; A* next; }; | void f(A*)", "struct B { int renamed; B* next; }; | void f(B*)"),
        ("struct Handle; | void f(Handle*)", "struct Handle { double secret; }; | void f(Handle*)"),
        ("struct S { int a, b; }; | S f(S)", "struct Base { int a; }; struct S : Base { int b; }; | S f(S)"),
    ],
)
def test_spellings_that_mean_the_same_pass(declared, defined):
    assert link_messages(link_functions(declared, defined)) == ()


def test_cpp_linkage_hides_return_types_and_layouts_from_the_linker_but_not_from_the_check():
    with pytest.raises(rtcx.AbiError, match="return type is float"):
        link("__device__ float f(int);", "__device__ double f(int) { return 1; }")
    source = "struct S { REAL v; }; __device__ void f(S*);\n#ifdef BODY\n__device__ void f(S*) {}\n#else\n"
    source += "__global__ void k(S* s) { f(s); }\n#endif"
    pair = [rtcx.compile(source, defines=d) for d in ({"REAL": "float"}, {"REAL": "double", "BODY": 1})]
    with pytest.raises(rtcx.AbiError, match="S::v is float"):
        rtcx.link(pair)
    assert list(rtcx.link(pair, check_abi=False).kernels) == ["k"]
    with pytest.raises(rtcx.AbiError):
        rtcx.link(pair)  # the library is now in the cache


@pytest.mark.parametrize("linkage", ['extern "C"', ""])
def test_declarations_that_a_macro_hides_are_checked(linkage):
    api = f"#define API {linkage} __device__\n"
    assert link_messages(link(api + "API float f(int);", api + "API float f(int) { return 1; }")) == ()
    with pytest.raises(rtcx.AbiError, match="return type is float"):
        link(api + "API float f(int);", api + "API int f(int) { return 1; }")


COPIED = "__device__ S() {} __device__ S(const S& other) : a(other.a) {}"


@pytest.mark.parametrize(
    ("user", "provider"),
    [
        (
            f"struct S {{ T a; {COPIED} }}; __device__ int f(S); KERNEL {{ *o = f(S()); }}",
            "__device__ int f(S) { return 1; }",
        ),
        (
            f"struct S {{ T a; {COPIED} }}; __device__ S f(); KERNEL {{ *o = f().a; }}",
            "__device__ S f() { return S(); }",
        ),
        (
            "struct S { T a; __device__ int f() const; }; KERNEL { *o = S().f(); }",
            "__device__ int S::f() const { return a; }",
        ),
        ("struct S { T a; }; KERNEL { extern __device__ T f(); *o = f(); }", "__device__ T f() { return 1; }"),
        (
            "struct S { T a; }; template <class U> __device__ int f(U); KERNEL { *o = f(S()); }",
            "template <class U> __device__ int f(U); template <> __device__ int f<S>(S s) { return s.a; }",
        ),
    ],
)
def test_less_common_ways_to_share_a_function(user, provider):
    user = user.replace("KERNEL", "__global__ void k(int* o)")
    provider = user.partition("};")[0] + "};" + provider
    caller = rtcx.compile(user, defines={"T": "int"})
    same = rtcx.link([caller, rtcx.compile(provider, defines={"T": "int"})])
    assert {message.severity for message in link_messages(same)} <= {"note"}
    with pytest.raises(rtcx.AbiError):
        rtcx.link([caller, rtcx.compile(provider, defines={"T": "double"})])


def test_a_copy_constructor_on_one_side_changes_how_a_struct_is_passed():
    with pytest.raises(rtcx.AbiError, match="passed in two ways"):
        link_functions(f"struct S {{ int a; {COPIED} }}; | void f(S)", "struct S { int a; }; | void f(S)")


def test_variables():
    assert link_messages(link("extern __device__ const int f[];", "__device__ int f[4];")) == ()
    for declared in ("float f[4]", "int f[8]", "int* f", "int f()"):
        with pytest.raises(rtcx.AbiError, match="f: "):
            link(f'extern "C" __device__ {declared};', "__device__ int f[4];")


def test_a_void_pointer_is_a_warning():
    (warning,) = link_messages(link_functions("void f(void* state)", "struct S { int n; }; | void f(S* state)"))
    assert (warning.severity, warning.file) == ("warning", "user") and "void* in 'user', but S*" in warning.message


SCALARS = ["char", "short", "int", "unsigned", "long long", "float", "double"]
MEMBERS = st.lists(st.tuples(st.sampled_from(SCALARS), st.sampled_from(["{}", "{}[2]", "*{}"])), min_size=1, max_size=3)


@settings(max_examples=20)
@given(MEMBERS, MEMBERS, st.sampled_from(["S", "S*", "const S&"]), st.sampled_from(['extern "C"', ""]), st.data())
def test_generated_pairs(inner, outer, passed, linkage, data):
    def side(inner, outer, body, aliased):
        def members(listed):
            spelled = ((f"Same<{kind}>" if aliased else kind, form) for kind, form in listed)
            return " ".join(f"{kind} {form.format(f'm{n}')};" for n, (kind, form) in enumerate(spelled))

        types = (
            f"template <class T> using Same = T; struct I {{ {members(inner)} }}; struct S {{ {members(outer)} I i; }};"
        )
        return f"{types}\n{linkage} __device__ int f({passed} s, {'const' * aliased} int n){body}"

    user = side(inner, outer, ";", aliased=True)
    assert link_messages(link(user, side(inner, outer, " { return n; }", aliased=False))) == ()
    changed = [list(inner), list(outer)]
    target = changed[data.draw(st.integers(0, 1))]
    index = data.draw(st.integers(0, len(target) - 1))
    kind, form = target[index]
    others = [(other, form) for other in SCALARS if other != kind] + [(kind, "{}[3]")]
    target[index : index + 1] = data.draw(st.sampled_from([[one] for one in others] + [[(kind, form)] * 2]))
    with pytest.raises(rtcx.AbiError):
        link(user, side(*changed, " { return n; }", aliased=False))


HEADER = """#define GAIN 2
struct Point { float x, y; };
__device__ inline float scale(float v) { return GAIN * v; }
static __device__ inline float own(float v) { return v; }
__device__ inline float spare() { return 0; }
"""


@pytest.mark.parametrize(
    ("old", "new", "blamed"),
    [
        ("GAIN * v", "GAIN + v", "scale"),
        ("GAIN 2", "GAIN 3", "scale"),
        ("x, y", "y, x", "Point"),
        ("struct", "// a comment\n  struct", None),
        ("return 0", "return 1", None),
        ("return v;", "return -v;", None),
    ],
)
def test_two_versions_of_a_header_clash_only_in_what_both_use(tmp_path, old, new, blamed):
    source = '#include "h.cuh"\n__global__ void NAME(void* p) { ((Point*)p)->x = own(scale(1)); }'
    first, second = (
        rtcx.compile(source, name=name, defines={"NAME": name}, headers={"h.cuh": text})
        for name, text in (("first", HEADER), ("second", HEADER.replace(old, new)))
    )
    first.save(tmp_path / "first.rtcx")
    for inputs in ([first, second], [rtcx.load(tmp_path / "first.rtcx"), second]):
        if blamed is None:
            assert link_messages(rtcx.link(inputs)) == ()
            continue
        with pytest.raises(rtcx.AbiError, match=f"'first' and 'second' took {blamed} from different versions of h.cuh"):
            rtcx.link(inputs)


def test_a_saved_fragment_is_checked_like_a_fresh_one(tmp_path):
    provider = rtcx.compile("struct S { int a, b; }; __device__ int f(S s) { return s.a; }", name="lib")
    rtcx.Bundle.write(tmp_path / "lib.rtcx", [provider])
    user = rtcx.compile("struct S { int b, a; }; __device__ int f(S); __global__ void k(int* o) { *o = f({}); }")
    with pytest.raises(rtcx.AbiError, match="member 1 of S is b"):
        rtcx.link([user, rtcx.Bundle.open(tmp_path / "lib.rtcx").fragment("lib")])


def test_foreign_files_are_checked_as_far_as_they_show(tmp_path, cases):
    source = cases / "24-signature-mismatch.cu"
    user = rtcx.compile(source)
    (tmp_path / "user.ptx").write_text(user.ptx)
    (tmp_path / "double.ptx").write_text(rtcx.compile(source, defines={"PROVIDER": 1}).ptx)
    for first in (user, tmp_path / "user.ptx"):
        with pytest.raises(rtcx.AbiError, match=r"takes \(4\) bytes.* but a function that takes \(8\) bytes"):
            rtcx.link([first, tmp_path / "double.ptx"])
    for output, checked in (("ptx", "only the sizes"), ("cubin", "only the name"), ("ltoir", "only the sizes")):
        provider = rtcx.compile(function("float boost(float v)", "{ return v; }"), output=output, options="-dc")
        (tmp_path / "file").write_bytes(provider.data)
        (note,) = link_messages(rtcx.link([user, tmp_path / "file"]))
        assert note.severity == "note" and checked in note.message


@pytest.mark.parametrize(
    ("declared", "defined", "hint"),
    [
        ("float f(float);", "float f(double v) { return v; }", r"f\(double\) is defined in 'provider'"),
        ("float f(float);", 'extern "C" float f(float v) { return v; }', 'the declaration lacks extern "C"'),
        ('extern "C" float f(float);', "float f(float v) { return v; }", 'without the extern "C"'),
        ("float f(float);", "static float f(float v) { return v; }", "keeps it to itself"),
        ("float f(float);", "namespace n { float f(float v) { return v; } }", "in another namespace"),
    ],
)
def test_an_undefined_symbol_comes_with_its_near_miss(declared, defined, hint):
    with pytest.raises(rtcx.LinkError, match=f"(?s)'user' needs f.*provider:1: note: .*{hint}"):
        link(*(text.replace("float f(", "__device__ float f(") for text in (declared, defined)))


def test_cub_types_across_fragments_warn_and_differing_tags_are_an_error():
    source = CUB + "struct Best { int n; Pair pair; };\n__device__ int f(Pair); __device__ int g(Best*);\n"
    body = source + "__global__ void k(Best* b) { b->n = f({}) + g(b); }"
    op = source + "__device__ int f(Pair p) { return p.key; } __device__ int g(Best*) { return 0; }"
    user = rtcx.compile(body, arch=80)
    warnings = [d.message for d in link_messages(rtcx.link([user, rtcx.compile(op, arch=80)]))]
    assert [message[0] for message in warnings] == ["f", "g"]
    assert all("cub::KeyValuePair" in message and "Use cuda::std::pair" in message for message in warnings)
    with pytest.raises(rtcx.AbiError, match=r"tagged \w+_800.* but tagged \w+_900.*a version and a target"):
        rtcx.link([user, rtcx.compile(op, arch=90)])


def audit(*words):
    return subprocess.run([sys.executable, "-m", "rtcx_lab", "audit", *map(str, words)], capture_output=True, text=True)


def test_saving_warns_of_cub_types_and_the_audit_finds_them(tmp_path):
    source = CUB + "template <class T> struct Box { T v; }; __device__ int f(Box<Pair>) { return 1; }"
    with pytest.warns(rtcx.RtcxWarning, match="f has cub::KeyValuePair"):
        rtcx.compile(source).save(tmp_path / "bad.rtcx")
    (tmp_path / "bad.cubin").write_bytes(rtcx.compile(source, output="cubin", options="-dc").data)
    rtcx.compile("__device__ int f(int) { return 1; }").save(tmp_path / "good.rtcx")
    result = audit("--json", *(tmp_path / name for name in ("bad.rtcx", "good.rtcx", "bad.cubin")))
    finds = json.loads(result.stdout)["finds"]
    assert result.returncode == 1
    assert [(find["type"], find["suggestion"]) for find in finds] == [("cub::KeyValuePair", "cuda::std::pair")] * 2
    assert audit(tmp_path / "good.rtcx").returncode == 0
    (tmp_path / "junk").write_text("junk")
    failed = audit(tmp_path / "junk", tmp_path / "missing")
    assert (failed.returncode, failed.stdout.count("cannot be audited")) == (2, 2)


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc on the PATH")
def test_the_audit_reads_objects_and_shared_libraries(tmp_path):
    (tmp_path / "lib.cu").write_text(
        "#include <thrust/complex.h>\nusing C = thrust::complex<float>;\n"
        'float shown(C c) { return c.real(); }\n__attribute__((visibility("hidden"))) float hidden(C) { return 0; }'
    )
    subprocess.run(["nvcc", "-c", "-Xcompiler=-fPIC", "lib.cu"], cwd=tmp_path, check=True)
    subprocess.run(["g++", "-shared", "-s", "lib.o", "-o", "lib.so"], cwd=tmp_path, check=True)
    for name in ("lib.o", "lib.so"):
        result = audit(tmp_path / name)
        assert result.returncode == 1
        assert result.stdout.splitlines() == [
            f"{tmp_path / name}: shown(thrust::complex<float>)",
            "  has thrust::complex; use cuda::std::complex",
        ]


@pytest.mark.parametrize(
    ("version", "message"), [("11.8.89", "only within one major"), ("{major}.99.1", "at least as new")]
)
def test_lto_ir_from_another_compiler_is_explained(version, message):
    fragment = rtcx.compile("__global__ void k() {}")
    record = record_of(fragment)
    fragment = rtcx.Fragment(
        replace(record, compiler_version=version.format(major=record.compiler_version.partition(".")[0]))
    )
    with pytest.raises(rtcx.LinkError, match=message):
        rtcx.link([fragment])


def test_ptx_from_a_newer_compiler_is_explained(tmp_path):
    (tmp_path / "new.ptx").write_text(".version 99.0\n.target sm_80\n.address_size 64\n.visible .entry k() { ret; }\n")
    with pytest.raises(rtcx.LinkError, match=r"new\.ptx: it is damaged, or from a newer compiler"):
        rtcx.link([tmp_path / "new.ptx"])
