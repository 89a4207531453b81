"""The scanners of C++ text: the same answer for long texts, bounded memory, plain records, and no crash on anything."""

import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rtcx_lab.cxx.scan import scan
from rtcx_lab.engine.compiler.dialect.counter import with_counter_numbered
from rtcx_lab.engine.compiler.host_code.program import Program
from rtcx_lab.engine.compiler.host_code.removal import Removal
from rtcx_lab.engine.compiler.host_code.sources import Sources

PADDING = f"\n// {'.' * 30_000}"
DECLARATIONS = [
    "__global__ void k(int* é, float b = 1) { *é = '}'; }",
    'extern "C" __device__ int f(int);',
    'extern "C" {\n__constant__ float c[2] = {1, 2};\n}',
    "namespace a::b { namespace { static __device__ int x, *y; } }",
    "template <class T>\n__global__ void __launch_bounds__(32) t(T* p) {}",
    "template <class T> __device__ T g(T);",
    "struct S { __device__ int m(); };",
    "struct U { __device__ int m() { return 1; } };",
    "#ifdef A\n__device__ auto h() {\n#pragma unroll\nreturn 1; }\n#else\n__device__ long h();\n#endif",
    "#define KERNEL __global__",
    "#define EMPTY(x) __restrict__ // no body is left",
    "/* ü\n */ int host() { return 1; }",
    "__device__ void uses() { extern __device__ int e; }",
]
WORDS = """__global__ __device__ __host__ void int const constexpr static virtual explicit friend struct enum typedef
    using namespace template operator auto a b main M N
    ( ) ( ) { } { } [ ] < > ; ; : :: , = * & ~ ... ## # 0 delete é ' " \\
    sizeof decltype requires is_constructible std::vector<int> std::string _Pragma("pack(1)") __COUNTER__ defined"""
LINES = ["#if a", "#if 0", "#ifdef __COUNTER__", "#elif M", "#else", "#endif", "#pragma pack(1)", '#include "h"']
PHRASES = [
    *(
        "\n#define M(x) ",
        "\n#define N ",
        "\n",
        "M(a)",
        "struct b {",
        "};",
        "template <class a>",
        "b(a) {}",
        "void a();",
    ),
    *("struct b { b(std::string); virtual int a(); };", "__global__ void k(b) { sizeof(a(b())); }", "int a[] = {1};"),
]
soup = st.lists(st.sampled_from([*WORDS.split(), *(f"\n{line}\n" for line in LINES), *PHRASES]), max_size=40).map(
    " ".join
)


def sources(text, header=""):
    return Sources({"": text, "h": header}, {}, {"": {"h": "h"}}, frozenset(), (), (), default_device=False)


@settings(max_examples=60)
@given(st.lists(st.sampled_from(DECLARATIONS), max_size=6).map("\n".join))
def test_a_long_text_has_the_sites_of_a_short_one(text):
    assert scan(text + PADDING, False) == scan(text, False)


def test_long_tables_and_bodies_keep_their_sites():
    table = "__device__ int t[] = {" + "1,\n" * 20_000 + "};"
    kernel = "\n__global__ void k(int* o) {" + "*o += 1;" * 5_000 + "}"
    found = scan(table + kernel, False)
    assert found.complete
    assert [(site.name, site.line, site.end) for site in found.sites] == [
        ("t", 1, len(table)),
        ("k", 20_002, len(table + kernel)),
    ]


def test_a_declaration_too_long_to_read_is_not_passed_over():
    assert not scan("__device__ int " + "a," * 20_000 + "b;", False).complete


@settings(max_examples=300)
@given(soup, soup, st.randoms(use_true_random=False))
def test_any_program_keeps_its_lines_whatever_the_compiler_refuses(text, header, rng):
    program = Program(sources(text, header))
    removal = Removal(program)
    for _ in range(3):
        texts = removal.texts()
        assert [one.count("\n") for one in texts.values()] == [text.count("\n"), header.count("\n")]
        chains = [program.at("", rng.randrange(len(text) + 1)) for _ in range(4)]
        removal.refusals.update(filter(None, (removal.blamed(chain, "", rng.random() < 0.5) for chain in chains)))
        removal = Removal(program, removal.refusals)
    assert all(site.end <= len(text.encode()) for site in scan(text + PADDING, False).sites)


@settings(max_examples=300)
@given(soup, soup)
def test_numbering_keeps_every_line_and_changes_nothing_else(text, header):
    given_ = sources(text, header)
    numbered = with_counter_numbered(given_.texts, given_.included, is_whole=True)
    assert [one.count("\n") for one in numbered.values()] == [text.count("\n"), header.count("\n")]
    assert "__COUNTER__" in text + header or numbered == given_.texts


def test_what_goes_in_and_comes_out_can_be_pickled():
    given_ = sources("\n".join(DECLARATIONS))
    copy = pickle.loads(pickle.dumps(given_))
    assert Removal(Program(copy)).texts() == Removal(Program(given_)).texts()
    assert pickle.loads(pickle.dumps(scan(given_.texts[""], False))) == scan(given_.texts[""], False)


@pytest.mark.parametrize(
    "text",
    [
        "'__device__ int t[] = {' + '123456,' * 300_000 + '};'",
        "'__device__ ' + 'a<' * 100_000",
        "'struct a {' * 5_000 + '__device__ int f();' + '};' * 5_000",
        "''.join(f'#define M{i} M{i + 1} __COUNTER__\\n' for i in range(1_500)) + '__device__ int a = M0;'",
    ],
    ids=["table", "angles", "classes", "macros"],
)
def test_large_and_deep_texts_take_little_memory_and_stack(run_python, text):
    script = f"""
        import resource
        from rtcx_lab.engine.compiler.dialect.counter import with_counter_numbered
        from rtcx_lab.engine.compiler.host_code.removal import Removal
        from rtcx_lab.engine.compiler.host_code.program import Program
        from rtcx_lab.cxx.scan import scan
        from rtcx_lab.engine.compiler.host_code.sources import Sources

        texts = {{"": {text}}}
        resource.setrlimit(resource.RLIMIT_DATA, (200 << 20, 200 << 20))
        scan(texts[""], False)
        Removal(Program(Sources(texts, {{}}, {{}}, frozenset(), (), (), False))).texts()
        if "__COUNTER__" in texts[""]:
            with_counter_numbered(texts, lambda *_: [], True)
        print("done")
    """
    assert run_python(script, env={"OPENBLAS_NUM_THREADS": "1"}).stdout == "done\n"
