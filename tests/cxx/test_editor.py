"""Names in half-written C++. A `|` marks the cursor."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rtcx_lab.cxx.editor.lookup import Lookup
from rtcx_lab.cxx.editor.names import declared_names

TYPES = """
struct Point { float x, y; __device__ float norm() const { return x; } };
struct Body : public Point { Point speed; Body* next; int ids[2] = {1, 2}; };
typedef struct { int rows, cols; } Shape;
using Place = Point;
enum Colour { red, green = 2 };
enum class Mode : int { fast, exact };
namespace geo { namespace flat { __device__ Point origin(); } constexpr float pi = 3.14f; }
namespace gf = geo::flat;
template <class T> struct Box { T item; struct Lid { int shut; } lid; };
"""


def lookup(marked):
    text = marked.replace("|", "", 1)
    return Lookup(text, marked.index("|"), declared_names(text), [declared_names(TYPES, "types.cuh")])


def offered(marked):
    return " ".join(sorted(name.text for name in lookup(marked).completions()))


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("__global__ void k(const float* __restrict__ v_in, int v_n) { int v_i = 0, *v_p; v_|", "v_i v_in v_n v_p"),
        ("void f(int v_a) {} void g(int v_b) { v_| int v_later; }", "v_b"),
        ("void f() { { int v_gone; } for (int v_i = 0; v_i < 9; ++v_i) { float v_t[4]; v_| } }", "v_i v_t"),
        ("void f() { for (int v_i = 0;;) g(); for (int v_j = 0;;) { } for (int v_k : a) v_| }", "v_k"),
        ("void f() { for (int v_i = 0; v_| }", "v_i"),
        ("void f() { if (a) { int v_a; } else { int v_b; v_| } }", "v_b"),
        ("void f() { int v_a = g(1)\n float v_b = 2\n g(v_|\n}", "v_a v_b"),
        ("void f() { int v_a = h(1, ;\n int v_b; v_| }", "v_a v_b"),
        ("void f() { v_a * v_b + 1; return v_c; v_d(3); v_e[0] = 1; v_| }", ""),
        ("void f() { auto v_f = [&](int v_a) { return v_|; }; }", "v_a v_f"),
        ("void f() { int v_a[2] = {1, 2}, v_b{3}; dim3 v_c(1, 2); v_| }", "v_a v_b v_c"),
        ("template <typename v_T, int v_N = 4> __launch_bounds__(64) void f() { v_| }", "v_N v_T"),
        ("template <class v_T> struct A { int v_m; void f(int v_a) { v_| } int v_later; };", "v_T v_a v_later v_m"),
        ("struct A { int v_m; A(int v_a) : v_m{v_a} { v_| } };", "v_a v_m"),
        ("struct A { int v_m; int operator()(int v_a) const { return v_|; } };", "v_a v_m"),
        ("struct A { int v_m; void f(); }; void A::f() { v_| }", "v_m"),
        ("struct A : Body { void f() { spe| } };", "speed"),
        ('#define v_A 1\n#define v_B(x) \\\n x\nextern "C" { __constant__ float v_c[4]; }\nv_|', "v_A v_B v_c"),
        ('// int v_a;\nconst char* s = "int v_b;"; /* int v_c; */ v_|', ""),
        ("DECLARE(a, b)\nvoid v_f(int v_a) { v_| }", "v_a v_f"),
        ("struct A { A& operator=(int v_a) { v_| } };", "v_a"),
        ("void f() { int größe; grö| }", "größe"),
        ("void f() { int v_ne| }", ""),
        ("int v_a; // v_|", ""),
        ('int v_a; void f() { printf("v_|"); }', ""),
        ("void f() { gre| }", "green"),
        ("void f() { exa| }", ""),
        ("using namespace geo; void f() { p| }", "pi"),
    ],
)
def test_the_names_in_scope(code, expected):
    assert offered(code) == expected


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("p.|", "norm x y"),
        ("bodies[i + f(2)].|", "ids next norm speed x y"),
        ("bodies->next->speed.n|", "norm"),
        ("(*bodies).sp|", "speed"),
        ("return (*bodies).sp|", "speed"),
        ("auto& q = bodies[0].speed; q.|", "norm x y"),
        ("reinterpret_cast<const Shape*>(bodies)->|", "cols rows"),
        ("Shape s; g(1, s.|", "cols rows"),
        ("Box<Box<int>> b; b.lid.|", "shut"),
        ("Mode::|", "exact fast"),
        ("geo::|", "flat pi"),
        ("gf::origin().|", "norm x y"),
        ("{ Shape p; p.| }", "cols rows"),
        ("unknown.|", ""),
        ("float a = 1.|", ""),
        ("using A = B; using B = A; A a; a.|", ""),
    ],
)
def test_the_members_of_an_expression(expression, expected):
    assert offered(f"__global__ void k(Place p, Body* bodies) {{\n  {expression}\n}}") == expected


FUNCTIONS = """
// Adds two.
// Exactly.
__device__ int add(int a,
                   int b = 2) { return a + b; }
int unrelated;  // not about the next line
__device__ float add(float a);  // for floats
template <int N> __global__ void fill(int* x) {}
#define TWICE(x) (2 * (x))
"""
ADD = ["__device__ int add(int a, int b = 2)", "__device__ float add(float a)"]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("ad|d(1)", ADD),
        ("add(|", ADD),
        ("add(n, (1 + n|), 3);", ADD),
        ('add(unknown(")", |', ADD),
        ("add(TWICE(1), |", ADD),
        ("add(TWICE(|", ["#define TWICE(x) (2 * (x))"]),
        ("fill<4>(|", ["template <int N> __global__ void fill(int* x)"]),
        ("fill<<<1, 2>>>(|", ["template <int N> __global__ void fill(int* x)"]),
        ("Point p; p.norm(|", ["__device__ float norm()"]),
        ("add(1); n|", ["int n"]),
        ("add(1); if (|", []),
    ],
)
def test_the_declarations_at_the_cursor(code, expected):
    assert [name.declaration for name in lookup(f"{FUNCTIONS}void f(int n) {{ {code} }}").declarations()] == expected


def test_a_comment_is_the_one_above_or_beside():
    comments = [name.comment for name in lookup(f"{FUNCTIONS}add|").declarations()]
    assert comments == ["// Adds two.\n// Exactly.", "// for floats"]


PIECES = [
    *"(){}[]<>;,.:=*&#\"'\\\n ~é1",
    *["::", "->", "<<<", ">>>", "//", "/*", "*/", 'R"(', "a", "b", "Point", "int", "auto", "struct", "enum", "class"],
    *["namespace", "using", "typedef", "template", "for", "if", "else", "this", "operator", "decltype", "constexpr"],
    *["static_cast", "__global__", "extern", "public", "inline", "\n#define", "\n#include", "\n#if"],
]
PROGRAM = (Path(__file__).parents[1] / "kernels" / "whole_program.cu").read_text()
CUTS = st.tuples(*[st.integers(0, len(PROGRAM))] * 2).map(lambda cut: PROGRAM[: min(cut)] + PROGRAM[max(cut) :])


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=30).map(" ".join) | CUTS, st.floats(0, 1))
def test_any_text_gives_only_names_that_are_written_somewhere(text, where):
    found = Lookup(text, int(where * len(text)), declared_names(text), [declared_names(TYPES, "types.cuh")])
    assert all(name.text in text + TYPES for name in [*found.completions(), *found.declarations()])


@pytest.mark.parametrize("piece", ["(", "{", "a<", "a.", "for(", "a::", "x = {", "struct a{", "[[", "f(a,", "a)"])
def test_deep_nesting_ends(piece):
    text = piece * 1500
    found = Lookup(text, len(text), declared_names(text), [])
    assert {name.text for name in [*found.completions(), *found.declarations()]} <= {"a", "f", "x"}
