"""Two fragments define one weak symbol. Each must keep its own meaning, or the link is refused."""

import json
import shutil
import subprocess

import pytest

import rtcx_lab as rtcx
from rtcx_lab.api.handles import link_messages, record_of
from rtcx_lab.engine.bundles import writing
from rtcx_lab.engine.compiler.views import weak_symbols

HEADERS = {"s.h": "template <class T> __device__ int bytes() { return sizeof(T); }", "big.h": "// pad\n" * 160_000}
INLINE = "__device__ inline int t() { return @; }"
FORCED = "__device__ __forceinline__ int t() { return @; }"
COUNTER = "__device__ __noinline__ inline int t() { static int n = 0; return ++n * @; }"
ASSERTS = "__device__ inline int t() { assert(threadIdx.x < 9); return 1; }"
CALLS = "__device__ inline int t() { return one(); }"
MORE = {"m.h": "__device__ int more();"}
INCLUDE = '#include "h.h"'
# Each expression has the value that takes the place of @.
FUNCTIONS = {
    "inline": (INLINE, "t()"),
    "forced inline": (FORCED, "t()"),
    "not inlined": ("__device__ __noinline__ inline int t() { return @ + threadIdx.x; }", "t()"),
    "method": ("struct Op { __device__ int operator()() const { return @; } };", "Op{}()"),
    "constructor": ("struct P { int a; __device__ P() : a(@) {} };", "P().a"),
    "virtual": (
        "struct V { __device__ virtual int v() { return @; } };\n"
        "static __device__ __noinline__ int call(V* p) { return p->v(); }\n"
        "static __device__ int n() { V v; return call(&v); }",
        "n()",
    ),
    "struct in a template": ('#include "s.h"\nstruct P { char v[@]; };', "bytes<P>()"),
    "struct in cuda::std::array": (
        "#include <cuda/std/array>\nstruct P { int v[@ / 16]; };\n"
        "static __device__ int n() { cuda::std::array<P, 4> v{}; return (char*)v.end() - (char*)v.begin(); }",
        "n()",
    ),
    "macro": ("#define DEF(a, b, v) __device__ a##b int t() { return v; }\nDEF(in, line, @)", "t()"),
    "large header": ('#include "big.h"\n' + INLINE, "t()"),
    "static helper": ("static __device__ int own() { return @; } __device__ inline int t() { return own(); }", "t()"),
    "string": ('__device__ inline const char* t() { return "@"; }', "(t()[0] - 48) * 10 + t()[1] - 48"),
    "static variable": ("static __device__ int own; __device__ inline int& t() { return own; }", "t() += @"),
    "constant": (
        "template <class T> struct C { static constexpr int n = @; };\n"
        "static __device__ __noinline__ int read(const int& v) { return v; }",
        "read(C<int>::n)",
    ),
    "constant table": ("inline __device__ const int table[] = {@, 0};", "table[threadIdx.x]"),
    "C linkage": ('extern "C" __device__ inline int out() { return @; }', "out()"),
    "shared variable": ("inline __shared__ volatile int s[@];", "(s[@ - 1] = @, s[@ - 1 - threadIdx.x])"),
    "shared array": (
        "__device__ inline int t() { __shared__ volatile char s[@]; s[@ - 1] = @; return s[@ - 1]; }",
        "t()",
    ),
}


def pair(first, second, use, one=None, other=None):
    """`k` stores 1000 times b's value of `use`, plus a's."""
    api = f"\n__device__ int api() {{ return {use}; }}"
    kernel = f"\n__device__ int api(); __global__ void k(int* o) {{ int own = {use}; *o = own * 1000 + api(); }}"
    return [
        rtcx.compile(first + api, **{"name": "a", "headers": HEADERS, **(one or {})}),
        rtcx.compile(second + kernel, **{"name": "b", "headers": HEADERS, **(other or {})}),
    ]


def differing(text, use="t()", one=None, other=None):
    return pair(*(text.replace("@", value) for value in ("16", "32")), use.replace("@", "VALUE"), *(
        {"defines": {"VALUE": value}, **(options or {})} for value, options in ((16, one), (32, other))
    ))  # fmt: skip


def value(library, device):
    out = device.array([0], "int32")
    library.k[1, 1](out)
    return int(device.numpy(out)[0])


def findings(library):
    return [message for message in link_messages(library) if message.severity != "note"]


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """Bundles a fragment. The first release stored no list of weak symbols."""
    parts_today = writing.stored_parts

    def first_release_parts(*args):
        parts = parts_today(*args)
        record = {key: item for key, item in json.loads(parts["record"]).items() if not key.startswith("weak")}
        return {**parts, "record": json.dumps(record).encode()}

    def store(fragment, first_release=False):
        monkeypatch.setattr(writing, "stored_parts", first_release_parts if first_release else parts_today)
        rtcx.Bundle.write(path := tmp_path / f"{fragment.key}{first_release}.rtcx", [fragment])
        return rtcx.Bundle.open(path).fragment(fragment.name)

    return store


@pytest.mark.parametrize(("text", "use"), FUNCTIONS.values(), ids=FUNCTIONS)
def test_each_fragment_keeps_its_own_function(device, text, use):
    library = rtcx.link(differing(text, use))
    assert value(library, device) == 32016
    assert "each define" in findings(library)[0].message


@pytest.mark.parametrize("name", ["inline", "method", "virtual", "struct in a template", "string", "shared array"])
def test_equal_definitions_are_linked_as_before(device, name):
    text, use = (part.replace("@", "16") for part in FUNCTIONS[name])
    inputs = pair(text, "\n// elsewhere\n" + text, use)
    library = rtcx.link(inputs)
    assert (link_messages(library), value(library, device)) == ((), 16016)
    assert library.cubin == rtcx.link(inputs, check_abi=False).cubin


def test_the_machine_code_has_both_copies():
    library = rtcx.link(differing(FUNCTIONS["not inlined"][0], one={"output": "ptx"}, other={"output": "ptx"}))
    assert b"_Z1tv\0" in library.cubin and b"_Z1tv$01\0" in library.cubin


def test_the_warning_shows_both_places():
    warning, note = link_messages(rtcx.link(differing(INLINE)))
    assert "each define t, differently. Each keeps its own" in warning.message
    assert {(d.file, d.line, d.source_line[-5:]) for d in (warning, note)} == {("a", 1, "16; }"), ("b", 1, "32; }")}


@pytest.mark.parametrize("old", [(False, None), (True, None), (None, True), (False, False), (True, True)], ids=str)
def test_bundles_of_this_release_and_the_first(device, stored, old):
    def linked(fragments):
        return rtcx.link([f if is_old is None else stored(f, is_old) for f, is_old in zip(fragments, old, strict=True)])

    assert value(linked(differing(FORCED)), device) == 32016
    same = linked(pair(*[FORCED.replace("@", "7")] * 2, "t()"))
    assert (link_messages(same), value(same, device)) == ((), 7007)


@pytest.mark.parametrize(
    "options", [{"output": "ptx"}, {"output": "cubin", "options": "-dc"}, {"debug": True}], ids=str
)
def test_other_outputs(device, options):
    assert value(rtcx.link(differing(FUNCTIONS["not inlined"][0], one=options)), device) == 32016
    with pytest.raises(rtcx.AbiError, match="would share its static variables"):
        rtcx.link(differing(COUNTER, one=options))
    assert value(rtcx.link(pair(*[COUNTER.replace("@", "1")] * 2, "t()", options)), device) == 1002


def test_several_bundles_of_the_first_release(device, stored):
    text, use = FUNCTIONS["static variable"]
    assert value(rtcx.link([stored(fragment, True) for fragment in differing(text, use)]), device) == 32016
    a, b = pair(*[FORCED.replace("@", "7")] * 2, "t() + more()", *[{"options": "-include m.h", "headers": MORE}] * 2)
    odd = rtcx.compile(FORCED.replace("@", "1") + "__device__ int more() { return t(); }", name="odd")
    library = rtcx.link([stored(fragment, True) for fragment in (a, b, odd)])
    assert value(library, device) == 8008
    assert [message.message[:26] for message in link_messages(library)] == ["'odd' is linked as PTX, an"]


def test_files(device, tmp_path):
    def written(fragments):
        for fragment in fragments:
            (tmp_path / fragment.key).write_bytes(fragment.data)
        return [tmp_path / fragment.key for fragment in fragments]

    text = FUNCTIONS["not inlined"][0]
    assert value(rtcx.link(written(differing(text, "t()", *[{"output": "ptx"}] * 2))), device) == 32016
    with pytest.raises(rtcx.AbiError, match="neither has PTX"):
        rtcx.link(written(differing(text, "t()", *[{"output": "cubin", "options": "-dc"}] * 2)))
    with pytest.raises(rtcx.AbiError, match=r"each define something that .* uses, differently"):
        rtcx.link(written(differing(FORCED)))
    assert value(rtcx.link(written(pair(*[FORCED.replace("@", "7")] * 2, "t()"))), device) == 7007


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc on the PATH")
def test_an_object_from_nvcc(device, tmp_path):
    a, b = differing(FORCED)
    (tmp_path / "a.cu").write_text(a.source)
    subprocess.run(["nvcc", "-dlto", "-dc", f"-arch={a.arch}", "a.cu"], cwd=tmp_path, check=True)
    assert value(rtcx.link([tmp_path / "a.o", b]), device) == 32016


def test_three_fragments_and_an_ordinary_definition(device):
    a, b = differing(INLINE)
    strong = rtcx.compile("__device__ int t() { return 5; }", name="c")
    assert value(rtcx.link([a, b, strong]), device) == 32016
    caller = rtcx.compile("__device__ int t(); __global__ void other(int* o) { *o = t(); }", name="c")
    with pytest.raises(rtcx.AbiError, match="'c' could mean either"):
        rtcx.link([a, b, caller])
    plain = rtcx.compile("__device__ int t() { return 16; } __device__ int api() { return t(); }")
    assert value(rtcx.link([plain, b]), device) == 32016


def test_other_values_of_a_macro(device):
    options = ({"headers": {"h.h": INLINE.replace("@", "N")}, "defines": {"N": n}} for n in (16, 32))
    assert value(rtcx.link(pair(INCLUDE, INCLUDE, "t()", *options)), device) == 32016


def test_a_template_instance_that_is_asked_for_later_is_compared_too(device):
    late = "template <class T> __global__ void late(T* o) { *o = t() * 1000 + api(); }"
    a, _ = differing(INLINE)
    b = rtcx.compile(f"{INLINE.replace('@', '32')} __device__ int api(); {late}")
    out = device.array([0], "int32")
    rtcx.link([a, b])["late<int>"][1, 1](out)
    assert device.numpy(out)[0] == 32016


@pytest.mark.parametrize(
    ("text", "use", "message"),
    [
        ("inline __device__ int g = @;", "g", "g, with another type or value"),
        ("inline __constant__ char g[@] = {};", "g[0]", "g, with another type or value"),
        ("__device__ inline int t() { static int n = @; return n++; }", "t()", r"t\(\)::n, with another"),
        ("struct P { int a : @, b : 1; int c : 17; }; inline __device__ P g;", "g.a", "different types: .*P::a"),
        (
            "struct P { char v[@]; }; template <class T> __device__ int n;",
            "++n<P>",
            r"different types: .*P::v is char\[",
        ),
        ("template <class T> __global__ void f(T* o) { *o = @; } template __global__ void f(int*);", "0", "one name"),
    ],
)
def test_what_cannot_have_two_names_is_refused(stored, text, use, message):
    a, b = differing(text, use)
    for first in (a, stored(a)):
        with pytest.raises(rtcx.AbiError, match=message):
            rtcx.link([first, b])
    assert link_messages(rtcx.link(pair(*[text.replace("@", "16")] * 2, use))) == ()


def test_an_equal_variable_stays_shared_beside_a_function_that_differs(device):
    library = rtcx.link(differing("inline __device__ int g = 0; " + INLINE, "t() + ++g"))
    assert (value(library, device), library.globals["g"]) == (33018, 2)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (
            "__device__ inline int t() { int y = threadIdx.x; return y + 1; }",
            "using I = int; __device__ inline I t() { I z = threadIdx.x; return z + 1; }",
        ),
        (ASSERTS, "\n\n" + ASSERTS),
        ("__device__ int one() { return 1; }" + CALLS, "__device__ int one();" + CALLS),
        (
            "__device__ int one = 1;" + CALLS.replace("one()", "one"),
            "extern __device__ int one;" + CALLS.replace("one()", "one"),
        ),
        ("static __device__ const int c[] = {1, 2}; __device__ inline int t() { return c[threadIdx.x]; }",) * 2,
    ],
)
def test_what_is_no_difference(device, first, second):
    library = rtcx.link(pair(first, second, "t()"))
    assert (link_messages(library), value(library, device)) == ((), 1001)


def test_constants_that_are_folded_need_no_separation(device):
    library = rtcx.link(differing("struct C { static constexpr int n = @; }; inline constexpr int m = @;", "C::n"))
    assert (link_messages(library), value(library, device)) == ((), 32016)


def test_a_variable_in_constant_memory_that_another_fragment_reads(device):
    text = "__device__ inline int t() { return c[threadIdx.x]; }"
    library = rtcx.link(pair("__constant__ int c[] = {3};" + text, "extern __constant__ int c[];" + text, "t()"))
    assert (link_messages(library), value(library, device)) == ((), 3003)
    with pytest.raises(rtcx.AbiError, match="each define c"):
        rtcx.link(pair("__constant__ int c[] = {3};" + text, "inline __device__ int c[] = {3};" + text, "t()"))


def test_a_function_of_the_c_library_may_be_defined(device):
    own = 'extern "C" __device__ void* malloc(size_t) { return nullptr; }'
    library = rtcx.link(pair(own, INLINE.replace("@", "1"), "1"))
    assert (link_messages(library), value(library, device)) == ((), 1001)


def test_a_source_that_compiles_only_when_inlined(device):
    text = '__device__ __forceinline__ int c(int n) { int r; asm("mov.b32 %0, %1;" : "=r"(r) : "n"(@)); return r + n; }'
    assert value(rtcx.link(differing(text, "c(0)")), device) == 32016


OVERLOADS = """struct P { int a; __device__ int m(int) { return 1; } __device__ int m(float) { return 2; } };
__device__ inline int t(int) { return 3; }
__device__ inline int t(float) { return 4; }
"""


@pytest.mark.parametrize(
    ("old", "blamed"), [("return 2", None), ("return 4", None), ("return 1", "P::m"), ("return 3", "t")]
)
def test_two_versions_of_a_header_may_differ_in_unused_overloads(old, blamed):
    options = ({"headers": {"h.h": text}} for text in (OVERLOADS, OVERLOADS.replace(old, "return 9")))
    inputs = pair(INCLUDE, INCLUDE, "t(0) + P().m(0)", *options)
    if blamed is None:
        assert link_messages(rtcx.link(inputs)) == ()
        return
    with pytest.raises(rtcx.AbiError, match=f"'a' and 'b' took {blamed} from different versions of h.h"):
        rtcx.link(inputs)


def test_a_bundle_used_with_another_copy_of_its_header(device, tmp_path, stored):
    for number in ("16", "32"):
        (tmp_path / number).mkdir()
        (tmp_path / number / "h.h").write_text(f"struct P {{ char v[{number}]; }};" + INLINE.replace("@", "sizeof(P)"))
    a, b = pair(INCLUDE, INCLUDE, "t()", *({"include_dirs": tmp_path / number} for number in ("16", "32")))
    library = rtcx.link([stored(a), b])
    assert value(library, device) == 32016
    assert findings(library)[0].message.startswith("P in 'b' differs from the one that 'a' took")


def test_a_plain_operator_costs_no_compile_or_link_more():
    body = "template <class T> __device__ T twice(T v) { return v + v; }\n__device__ int op(int);\n"
    body = rtcx.compile(body + "__global__ void k(int* o) { *o = twice(op(*o)); }")
    image = record_of(rtcx.link([body, rtcx.compile("__device__ int op(int v) { return v; }")]))
    assert not any(weak_symbols in fragment.views for fragment in image.fragments)
