"""Random classes with host members give each layout, trait and overload nvcc's value, or an error."""

import random
import shutil
import subprocess

import numpy as np
import pytest

import rtcx_lab as rtcx

TOP = """#include <memory>
#include <string>
#include <type_traits>
#include <vector>
#include <sys/stat.h>
template <class T> __device__ T&& make();
int main() {}
"""
PARAMETERS = [
    "int",
    "long",
    "const char*",
    "std::string",
    "const std::vector<int>&",
    "std::shared_ptr<int>",
    "blksize_t",
]
RESULTS = ["void", "int", "short", "std::string", "blksize_t"]
# Each member is drawn from one row at most, so that no two clash.
MEMBERS = [
    ["A() {{}}", "A();", "A() = delete;", "A() = default;", "A({p} = {{}}, {q} = {{}});"],
    ["A({p});", "explicit A({p}) {{}}", "A({p}) = delete;", "__device__ A(unsigned) {{}}"],
    ["template <class T> A(T, {p});", "template <class T> A(T*) {{}}"],
    ["A(const A&);", "A(A&&) noexcept;", "A(const A&) = delete;"],
    ["~A();", "~A() {{}}", "virtual ~A() {{}}"],
    ["A& operator=(const A&);", "A& operator=({p});"],
    ["operator short() const;", "explicit operator bool() const;", "operator std::string();", "operator blksize_t();"],
    ["{r} f({p});", "virtual {r} f({p}) = 0;", "virtual {r} f({p}) const;", "static {r} f({p});", "auto f({p}) {{}}"],
    ["__device__ char f(float);", "template <class T> {r} f(T*);"],
    ["{r} operator+({p}) const;", "friend {r} operator+(A&, {p});", "{r} operator()({p});"],
    ["using type = {p};", "typedef {r} type;", "struct type {{ std::string s; }};"],
    ["std::vector<int>* pointer;", "static std::string name;", "private: int hidden; public:"],
]
TRAITS = [
    "sizeof(A)",
    "sizeof(D)",
    "__is_aggregate(A)",
    *(
        f"std::is_{name}<A>::value"
        for name in ["trivially_copyable", "abstract", "polymorphic", "default_constructible"]
    ),
    *(f"std::is_constructible<A, {types}>::value" for types in ["int", "const char*", "const A&", "int, int"]),
    *(f"std::is_convertible<{types}>::value" for types in ["int, A", "A, long"]),
    *(f"std::is_assignable<A&, {type_}>::value" for type_ in ["int", "const char*"]),
    "std::is_invocable<A, int>::value",
]
OPERANDS = [
    "make<T&>().f(1)",
    'make<T&>().f("a")',
    "make<T&>().f(nullptr)",
    "&T::f",
    "make<T&>() + 1",
    "make<typename T::type*>()",
    "T(1)",
]


def generated(rng, number):
    """The code of a namespace that has a constant `answer`."""
    members = [
        rng.choice(row).format(p=rng.choice(PARAMETERS), q=rng.choice(PARAMETERS), r=rng.choice(RESULTS))
        for row in rng.sample(MEMBERS, rng.randint(1, 5))
    ]
    code = "\n".join(["struct A { int a; char b;", *members, "};\nstruct D : A { char c; };"])
    if rng.random() < 0.6:
        return f"namespace n{number} {{\n{code}\nconst int answer = {rng.choice(TRAITS)};\n}}\n"
    return (
        f"namespace n{number} {{\n{code}\ntemplate <class T, class = void> constexpr int has = 0;\n"
        f"template <class T> constexpr int has<T, decltype(void({rng.choice(OPERANDS)}))> = 1;\n"
        "const int answer = has<A>;\n}\n"
    )


def answers(built, count):
    out = np.zeros(count, "int32")
    built.k.simulate[1, 1](out)
    return out.tolist()


def compared(seed, count, folder):
    """Each source with nvcc's value, and with this package's value or error."""
    rng = random.Random(seed)
    sources = [generated(rng, number) for number in range(count)]
    stores = "".join(f"o[{number}] = n{number}::answer;" for number in range(count))
    (folder / "all.cu").write_text(f"{TOP}{''.join(sources)}__global__ void k(int* o) {{ {stores} }}")
    subprocess.run(["nvcc", "-dlto", "-dc", "-w", "-arch=sm_75", "all.cu"], cwd=folder, check=True)
    expected = answers(rtcx.link([folder / "all.o"], arch="sm_75"), count)
    for number, source in enumerate(sources):
        try:
            (found,) = answers(rtcx.compile(f"{TOP}{source}__global__ void k(int* o) {{ *o = n{number}::answer; }}"), 1)
        except rtcx.CompileError as error:
            found = str(error)
        yield source, expected[number], found


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_a_value_is_nvccs_and_only_a_type_of_the_hosts_is_refused(tmp_path):
    for source, expected, found in compared(seed=1, count=12, folder=tmp_path):
        if isinstance(found, str):
            assert any(name in source for name in ("blksize_t", "shared_ptr", "std::string")), f"{source}\n{found}"
        else:
            assert found == expected, source
