"""Sources whose meaning could change when their host code is left out. Each value is nvcc's.

An entry is `(top, expression, value)`, for a kernel `k(double* o, int i, float big, int small) { *o = expression; }`.
"""

MAIN = "int main() {}\n"
VECTOR = "#include <vector>\n" + MAIN
STRING = "#include <string>\n" + MAIN
TRAITS = "#include <type_traits>\n"
PACKED = "struct P { char c; int i; };"


def detector(operand):
    """`has<T>(0)` is 1 if the operand is valid for a `T t`."""
    return (
        f"\ntemplate <class T> __device__ auto has(int, T* t = 0) -> decltype({operand}, 1) {{ return 1; }}\n"
        "template <class T> __device__ int has(long) { return 0; }"
    )


def void_detector(type_):
    return (
        "\ntemplate <class...> using void_t = void;\ntemplate <class T, class = void> constexpr int has = 0;\n"
        f"template <class T> constexpr int has<T, void_t<{type_}>> = 1;"
    )


def derived(members):
    """`D` reuses the tail padding of `B`, and has 8 bytes, unless `B` is a POD."""
    return f"struct B {{ int a; char b; {members} }};\nstruct D : B {{ char c; }};"


LAYOUTS = {
    "base with a host constructor": (VECTOR + derived("B(const std::vector<int>&) {}"), "sizeof(D)", 8),
    "base with a constructor from a string": (STRING + derived('explicit B(std::string s = "a") {}'), "sizeof(D)", 8),
    "base with a constructor template": (MAIN + derived("template <class T> B(T) {}"), "sizeof(D)", 8),
    "base with a constructor from a host typedef": (
        "#include <sys/stat.h>\n" + MAIN + derived("B(const struct stat&, blksize_t) {}"),
        "sizeof(D)",
        8,
    ),
    "base with a constructor from a host class": (
        VECTOR + "struct File { std::vector<int> v; };\n" + derived("B(const File& f) : a(f.v[0]) {}"),
        "sizeof(D)",
        8,
    ),
    "base with constructors that read like variables": (
        MAIN + "struct C {};\n" + derived("B(int); explicit B(C); B(C*) = delete;"),
        "sizeof(D)",
        8,
    ),
    "base with a host destructor": (MAIN + derived("~B() {}"), "sizeof(D)", 8),
    "base with a host assignment": (MAIN + derived("B& operator=(const B&) { return *this; }"), "sizeof(D)", 8),
    "base with host methods stays a POD": (
        STRING + derived("std::string name() const; B& operator=(const std::string&);"),
        "sizeof(D)",
        12,
    ),
    "virtual function over host types": (
        VECTOR + "struct B { virtual std::vector<int> f(std::vector<int> v) { return v; } char c; };",
        "sizeof(B)",
        16,
    ),
    "pure virtual function over host types": (
        TRAITS + STRING + "struct B { virtual std::string f() const = 0; };\n"
        "using std::string;\nstruct D : B { string f() const override { return {}; } };",
        "10 * std::is_abstract<B>::value + std::is_abstract<D>::value",
        10,
    ),
    "override without the word": (
        MAIN + "struct B { virtual int host() { return 1; } __device__ virtual int f() { return 2; } };\n"
        "struct D : B { int host() { return 3; } __device__ int f() { return 4; } };\n"
        "__device__ __noinline__ int call(B&& b) { return b.f(); }",
        "call(D())",
        4,
    ),
    "empty base with host members": (
        STRING + "struct E { static std::string name; void f(std::string) {} };\nstruct D : E { int a; };",
        "sizeof(D)",
        4,
    ),
    "pointers to host types": (
        "#include <cstdio>\n" + VECTOR + "struct A { char c; FILE* log; std::vector<int>* v; const int n = 1; };",
        "sizeof(A)",
        32,
    ),
    "size of a host array": (MAIN + "float h[] = {1, 2, 3};\nconst int N = sizeof(h) / sizeof(h[0]);", "N", 3),
    "type of a host variable": (MAIN + "namespace a { static short h; }\ndecltype(a::h) __device__ d;", "sizeof d", 2),
    "field from a macro": (MAIN + "#define FIELD(t, n) t n\nstruct A { FIELD(double, x); char c; };", "sizeof(A)", 16),
    "field after a macro": (
        MAIN + "#define ALIGNED(n) alignas(n)\n#define VEC(t) t##4\nstruct A { ALIGNED(32) char c; VEC(float) v[2]; };",
        "sizeof(A)",
        64,
    ),
    "field whose name is from a macro": (
        MAIN + "#define N(x) m_##x\nstruct A { double N(x); char c; };",
        "sizeof(A)",
        16,
    ),
    "fields that look like functions": (
        MAIN + "typedef double real;\nstruct A { int (*f)(int); real (x); int (y)[2]; decltype(x) z; int (A::*g)(); };",
        "sizeof(A)",
        48,
    ),
    "bit-fields beside host methods": (
        MAIN + "struct A { unsigned a : 3, : 0; void f() {} unsigned b : (2); public: char c{1}; };",
        "sizeof(A)",
        8,
    ),
    "virtual from a macro": (
        STRING + "#define METHOD virtual\nstruct A { METHOD void f(std::string) {} char c; };",
        "sizeof(A)",
        16,
    ),
    "abstract class overridden without the word": (
        TRAITS + STRING + "struct B { virtual int f() = 0; virtual void g(std::string) = 0; };\n"
        "struct D : B { int f() { return 1; } void g(std::string) {} };\nstruct E : B { int f() { return 1; } };",
        "10 * std::is_abstract<E>::value + std::is_abstract<D>::value",
        10,
    ),
    "device call through a table with host entries": (
        STRING + "struct B { virtual std::string name() const { return {}; }\n"
        "  virtual void log(std::string) {} virtual void log(int) {} __device__ virtual int f() { return 2; } };\n"
        "struct D : B { std::string name() const override { return {}; }\n"
        "  __device__ int f() override { return 4; } __device__ B* self() { return this; } };\n"
        "__device__ __noinline__ int call(B* b) { return b->f(); }",
        "call(D().self())",
        4,
    ),
    "virtual base and host destructor": (
        MAIN + "int n;\nstruct B { virtual ~B() { ++n; } };\nstruct D : virtual B { ~D() { --n; } char c; };",
        "sizeof(D)",
        16,
    ),
    "union with a host constructor": (
        TRAITS + STRING + "union U { int i; double d; U(std::string) {} };",
        "sizeof(U) + std::is_default_constructible<U>::value",
        8,
    ),
    "template base with a host constructor": (
        VECTOR + "template <class T> struct B { T a; char b; B(const std::vector<T>& v) : a(v[0]) {} };\n"
        "struct D : B<int> { char c; };",
        "sizeof(D)",
        8,
    ),
    "nested base with a host constructor": (
        VECTOR + "namespace n { struct O { struct B { int a; char b; B(std::vector<int>); }; }; }\n"
        "n::O::B::B(std::vector<int>) {}\nstruct D : n::O::B { char c; };",
        "sizeof(D)",
        8,
    ),
    "base with an attribute on its host constructor": (
        MAIN + derived('[[deprecated("no")]] __host__ inline explicit B(int) noexcept {}'),
        "sizeof(D)",
        8,
    ),
    "base with a constructor from an unknown class": (
        "#include <memory>\n" + MAIN + derived("B(std::shared_ptr<int> p = nullptr) {}"),
        "sizeof(D)",
        8,
    ),
}

DIRECTIVES = {
    "pragma in a host function": (VECTOR + "void f() {\n#pragma pack(1)\n}\n" + PACKED, "sizeof(P)", 5),
    "pragma popped in a host function": (
        MAIN + "#pragma pack(push, 1)\nvoid f() {\n#pragma pack(pop)\n}\n" + PACKED,
        "sizeof(P)",
        8,
    ),
    "pragma in a host class": (
        VECTOR + "struct H { std::vector<int> v;\n#pragma pack(2)\n};\n" + PACKED,
        "sizeof(P)",
        6,
    ),
    "pragma in a host method": (
        MAIN + "struct A { void f() {\n#pragma pack(1)\n} struct In { char c; int i; }; };\n" + PACKED,
        "10 * sizeof(A::In) + sizeof(P)",
        88,
    ),
    "pragma in a host template": (MAIN + "template <class> void f() {\n#pragma pack(1)\n}\n" + PACKED, "sizeof(P)", 8),
    "_Pragma in a host function": (MAIN + 'void f() { _Pragma("pack(1)") }\n' + PACKED, "sizeof(P)", 5),
    "_Pragma before a host function": (MAIN + '_Pragma("pack(1)") void f() {}\n' + PACKED, "sizeof(P)", 5),
    "_Pragma before a struct": (MAIN + '_Pragma("pack(1)") struct Q { int a; };\n' + PACKED, "sizeof(P)", 5),
    "_Pragma from a macro in a host function": (
        MAIN + "#define DO(x) _Pragma(#x)\n#define PACK(n) DO(pack(n))\nvoid f() { PACK(2) }\n" + PACKED,
        "sizeof(P)",
        6,
    ),
    "_Pragma from a macro around host code": (
        MAIN + '#define BEGIN _Pragma("pack(push, 1)")\n#define END _Pragma("pack(pop)")\n'
        "BEGIN\nstruct Unused { int a; };\nstruct Q { char c; int i; };\nEND\nvoid f() {}\n" + PACKED,
        "10 * sizeof(Q) + sizeof(P)",
        58,
    ),
    "loop pragmas in a host function": (
        MAIN
        + 'void f(int* p) {\n#pragma omp parallel for\nfor (int j = 0; j < 2; ++j) _Pragma("unroll") for (;;) {} }',
        "1",
        1,
    ),
    "macros of a host function": (MAIN + "#define N 1\nvoid f() {\n#undef N\n#define N 2\n}", "N", 2),
    "__LINE__ after host code": (MAIN + 'void f() {\n  const char* s = "a\\\nb"; /*\n*/ }', "__LINE__", 6),
    "#line in a host function": (MAIN + "void f() {\n#line 100\n}", "__LINE__", 101),
    "__CUDA_ARCH__ in a shared function": (
        "#include <iostream>\n" + MAIN + "__host__ __device__ int f() {\n#ifdef __CUDA_ARCH__\nreturn 1;\n#else\n"
        "std::cout << 1; return 2;\n#endif\n}",
        "f()",
        1,
    ),
    "a host member in one branch": (
        MAIN + derived("\n#ifndef __CUDA_ARCH__\nB() {}\n#endif\n"),
        "sizeof(D)",
        12,
    ),
    "pragma in a host class template": (
        MAIN + "template <class> struct H {\n#pragma pack(1)\n};\n" + PACKED,
        "sizeof(P)",
        5,
    ),
    "pragma in a method of a host class": (
        MAIN + "struct H { void f() {\n#pragma pack(1)\n} };\n" + PACKED,
        "sizeof(P)",
        8,
    ),
    "pragma in a declared host function": (
        MAIN + "short f() {\n#pragma pack(1)\nreturn 1; }\n" + PACKED,
        "sizeof(P) + sizeof(f())",
        7,
    ),
    "push_macro in a host function": (
        MAIN + '#define N 1\nvoid f() {\n#pragma push_macro("N")\n#undef N\n#define N 2\n#pragma pop_macro("N")\n}',
        "N",
        1,
    ),
}

TRAIT_CASES = {
    "copy constructor": (
        TRAITS + MAIN + "struct A { int a; A(const A& o) : a(o.a) {} };",
        "std::is_trivially_copyable<A>::value",
        0,
    ),
    "aggregate": (VECTOR + "struct A { int a; A(std::vector<int>); };", "__is_aggregate(A)", 0),
    "no default constructor": (
        TRAITS + VECTOR + "struct A { int a; A(std::vector<int>); };",
        "std::is_default_constructible<A>::value + 2 * std::is_constructible<A, int>::value",
        0,
    ),
    "default constructor by a default argument": (
        TRAITS + STRING + 'struct A { int a; A(const std::string& name = "a") {} };',
        "std::is_default_constructible<A>::value + 2 * std::is_trivial<A>::value",
        1,
    ),
    "constructible through a string": (
        TRAITS + STRING + "struct A { A(const std::string&) {} };",
        "std::is_constructible<A, const char*>::value + 2 * std::is_constructible<A, float>::value",
        1,
    ),
    "defaulted and deleted members": (
        TRAITS + STRING + "struct A { A() = default; A(const A&) = delete; A(std::string) = delete; ~A(); };\n"
        "A::~A() = default;",
        "std::is_copy_constructible<A>::value + 2 * std::is_trivially_destructible<A>::value + 4 * sizeof(A)",
        4,
    ),
    "private destructor": (TRAITS + MAIN + "class A { ~A() {} };", "std::is_destructible<A>::value", 0),
    "conversion operator": (
        TRAITS + MAIN + "struct A { operator int() const { return 1; } };",
        "std::is_convertible<A, long>::value",
        1,
    ),
    "conversion template": (
        TRAITS + MAIN + "struct A { template <class T> operator T*() const { return 0; } };",
        "std::is_convertible<A, long*>::value",
        1,
    ),
    "conversion to a host type": (
        TRAITS + STRING + 'struct A { operator std::string() const { return "a"; } };',
        "std::is_convertible<A, long>::value",
        0,
    ),
    "call operator template": (
        TRAITS + MAIN + "struct A { template <class T> T operator()(T x) const { return x; } };",
        "std::is_invocable<A, int>::value",
        1,
    ),
    "noexcept": (MAIN + "void f() noexcept {}\nvoid g() {}", "2 * noexcept(f()) + noexcept(g())", 2),
    "inherited constructor": (
        TRAITS + MAIN + "struct B { template <class T> B(T*) {} };\nstruct D : B { using B::B; };",
        "std::is_constructible<D, int*>::value",
        1,
    ),
    "specialised trait with host members": (
        STRING + "template <class> struct T { enum { v = 1 }; };\n"
        'template <> struct T<int> { enum { v = 5 }; static std::string name() { return "int"; } };\n'
        "template <> struct T<std::string> { enum { v = 7 }; };",
        "T<int>::v",
        5,
    ),
    "specialised trait with a host field": (
        STRING + "template <class> struct T { enum { v = 1 }; };\ntemplate <> struct T<long> { std::string s; };",
        "T<int>::v",
        1,
    ),
    "specialised trait from a macro": (
        MAIN + "template <class> struct T { enum { v = 1 }; };\n"
        "#define TRAIT(U, n) template <> struct T<U> { enum { v = n }; static const char* name() { return #U; } };\n"
        "TRAIT(int, 5)",
        "T<int>::v",
        5,
    ),
    "constructor from a macro": (MAIN + "#define MAKE(T) T(int x) : a(x) {}\n" + derived("MAKE(B)"), "sizeof(D)", 8),
    "template declared ahead": (
        MAIN + "template <int, class> struct R;\ntemplate <class T> struct R<0, T> { enum { v = 7 }; };",
        "R<0, int>::v",
        7,
    ),
    "static_assert about host types": (
        VECTOR + "struct H { std::vector<int> v; };\nstatic_assert(sizeof(H) == sizeof(std::vector<int>));\n"
        'long h[2];\nstatic_assert(sizeof(h) == 16, "");',
        "1",
        1,
    ),
    "deleted copy": (
        TRAITS + MAIN + "struct A { A() = default; A(const A&) = delete; A& operator=(const A&) = delete; };",
        "std::is_copy_constructible<A>::value + std::is_copy_assignable<A>::value",
        0,
    ),
    "deleted copy from a macro": (
        TRAITS + MAIN + "#define NO_COPY(T) \\\n  T(const T&) = delete; \\\n  void operator=(const T&) = delete\n"
        "struct A { NO_COPY(A); };",
        "std::is_copy_constructible<A>::value",
        0,
    ),
    "accessors from a macro": (
        MAIN + "#define PROPERTY(T, n) \\\n  T n##_; /* a\n */ \\\n  T get_##n() const { \\\n return n##_; }\n"
        "#define TWO PROPERTY(int, a) PROPERTY(double, b)\nstruct A { TWO };",
        "sizeof(A) + 100 * __LINE__",
        916,
    ),
    "move constructor": (
        TRAITS + MAIN + "struct A { A(A&&) noexcept {} };",
        "std::is_copy_constructible<A>::value + 2 * std::is_move_constructible<A>::value",
        2,
    ),
    "explicit conversion": (
        TRAITS + MAIN + "struct A { explicit operator bool() const { return 1; } };",
        "std::is_convertible<A, bool>::value + 2 * std::is_constructible<bool, A>::value",
        2,
    ),
    "assignment from a string": (
        TRAITS + STRING + "struct A { A& operator=(const std::string&); };",
        "std::is_assignable<A&, const char*>::value + 2 * std::is_assignable<A&, int>::value",
        1,
    ),
}

OVERLOADS = {
    "SFINAE on a host member": (
        VECTOR + "struct A { int n; int size() const { return n; } };" + detector("t->size()"),
        "has<A>(0)",
        1,
    ),
    "SFINAE on a member template": (
        MAIN + "struct A { template <class U> void set(U) {} };" + detector("t->set(1)"),
        "has<A>(0)",
        1,
    ),
    "SFINAE on a member that returns a string": (
        STRING + "struct A { std::string name() const; };" + void_detector("decltype(((T*)0)->name())"),
        "has<A>",
        1,
    ),
    "SFINAE on a member that takes a string": (
        STRING + "struct A { void load(const std::string&) {} };" + detector('t->load("a")'),
        "has<A>(0)",
        1,
    ),
    "SFINAE on a member that takes a vector": (
        VECTOR + "struct A { void load(const std::vector<int>&) {} };" + detector("t->load(1)"),
        "has<A>(0)",
        0,
    ),
    "SFINAE on a member's address": (
        STRING + "struct A { void load(std::string) {} };" + void_detector("decltype(&T::load)"),
        "has<A>",
        1,
    ),
    "SFINAE by a template argument": (
        MAIN
        + "struct A { int size() { return 1; } };\ntemplate <class T, int (T::*)()> struct Check;"
        + void_detector("Check<T, &T::size>"),
        "has<A>",
        1,
    ),
    "SFINAE on a deduced result": (
        MAIN + "struct A { auto size() const { return 1; } };" + detector("t->size()"),
        "has<A>(0)",
        1,
    ),
    "SFINAE on a host typedef": (
        STRING + "struct A { using key = std::string; };" + void_detector("typename T::key"),
        "has<A>",
        1,
    ),
    "SFINAE on a function found by its argument": (
        MAIN + "namespace n { struct A {}; void show(const A&) {} }" + detector("show(*t)"),
        "has<n::A>(0)",
        1,
    ),
    "SFINAE on a friend": (
        MAIN + "struct A { friend int hash(const A&) { return 1; } };" + detector("hash(*t)"),
        "has<A>(0)",
        1,
    ),
    "SFINAE on an operator template": (
        MAIN
        + "template <class> struct V {};\ntemplate <class U> bool operator<(V<U>, V<U>) { return true; }"
        + detector("*t < *t"),
        "has<V<int>>(0)",
        1,
    ),
    "SFINAE through a macro that pastes": (
        MAIN + "struct A { int get_x() { return 1; } };\n#define GET(n) get_##n()" + detector("t->GET(x)"),
        "has<A>(0)",
        1,
    ),
    "a host member hides its base's": (
        STRING + "struct B { __device__ int f(); };\nstruct A : B { void f(std::string); };" + detector("t->f()"),
        "has<A>(0)",
        0,
    ),
    "result of a host function": (MAIN + "static inline short f(int) { return 1; }", "sizeof(f(1))", 2),
    "result of a host template": (
        MAIN + "template <class T, int N> char (&count(T (&)[N]))[N];\n__device__ int table[7];",
        "sizeof(count(table))",
        7,
    ),
    "a host template beats a device function": (
        MAIN + "template <class T> char f(T) { return 1; }\n__device__ long f(long) { return 2; }",
        "sizeof(f(1))",
        1,
    ),
    "a host function beats a built-in one": (
        MAIN + "char max(short, short) { return 1; }",
        "sizeof(max(short(), short()))",
        1,
    ),
    "a host function hides an outer one": (
        MAIN + "__device__ long f(int);\nnamespace n { char f(long) { return 1; } const int v = sizeof(f(1)); }",
        "n::v",
        1,
    ),
    "using a host function": (
        MAIN + "namespace n { char f(int) { return 1; } }\nusing n::f;\n__device__ int f(float) { return 3; }",
        "f(1.f) + sizeof(f(1))",
        4,
    ),
    "using a base's host member": (
        STRING + "struct B { void f(std::string) {} };\n"
        "struct A : B { using B::f; __device__ int f(int x) { return x; } };",
        "A().f(3)",
        3,
    ),
    "a constexpr function that only a library calls": (
        "#include <cuda/std/array>\n" + MAIN + "struct A { int v; };\nconstexpr void swap(A& a, A& b) { a.v = 7; }\n"
        "__device__ int f() { "
        "cuda::std::array<A, 1> a{}, b{}; a.swap(b); return a[0].v; }",
        "f()",
        7,
    ),
    "a constexpr operator defined outside": (
        MAIN + "struct V { int x; constexpr V operator+(V) const; };\n"
        "constexpr V V::operator+(V o) const { return {x + o.x}; }",
        "(V{2} + V{small}).x",
        40002,
    ),
    "a constexpr specialisation": (
        MAIN + "template <class T> constexpr int f() { return 1; }\ntemplate <> constexpr int f<int>() { return 2; }",
        "f<int>()",
        2,
    ),
    "a deduction guide": (
        MAIN + "template <class T> struct W { T t; __device__ W(T v) : t(v) {} };\nW(int) -> W<long>;",
        "sizeof(W(1))",
        8,
    ),
    "a device constructor beside host ones": (
        VECTOR + "#include <string>\nstruct A { int n; __device__ A(long v) : n(v) {} A(const std::vector<int>&);\n"
        "  A(std::string); template <class T> A(const std::vector<T>& v, T) : n(v.size()) {} };",
        "A(A(3)).n",
        3,
    ),
    "a shared function that calls the host's": (
        MAIN + "int host() { return 1; }\n__host__ __device__ inline int both() { return host(); }",
        "1",
        1,
    ),
    "a shared variable with an empty host constructor": (
        MAIN + "struct A { int v; A() {} ~A() {} };\n__device__ A a;\n"
        "__device__ int f() { __shared__ A s[2]; s[1].v = 3; return s[1].v + a.v; }",
        "f()",
        3,
    ),
    "private host member": (MAIN + "class A { int size() { return 1; } };" + detector("t->size()"), "has<A>(0)", 0),
    "SFINAE on a static method": (
        MAIN + "struct A { static int make() { return 1; } };" + detector("T::make()"),
        "has<A>(0)",
        1,
    ),
    "SFINAE on a subscript": (
        MAIN + "struct A { template <class I> int operator[](I) { return 1; } };" + detector("(*t)[0]"),
        "has<A>(0)",
        1,
    ),
    "SFINAE by sizeof": (
        MAIN + "struct A { void run() {} };\ntemplate <class T> struct Has {\n"
        "  template <class U> static char test(decltype(&U::run));\n  template <class U> static long test(...);\n"
        "  enum { v = sizeof(test<T>(0)) }; };",
        "Has<A>::v + 10 * Has<int>::v",
        81,
    ),
    "SFINAE from a macro": (
        MAIN
        + "struct A { void run() {} };\n#define HAS(m) template <class T, class = void> constexpr int has_##m = 0; \\\n"
        "  template <class T> constexpr int has_##m<T, decltype(((T*)0)->m())> = 1;\nHAS(run)",
        "has_run<A>",
        1,
    ),
    "SFINAE on a function from a macro": (
        MAIN + "struct A {};\n#define SHOW(T) void show(T) {}\nSHOW(A)" + detector("show(*t)"),
        "has<A>(0)",
        1,
    ),
    "SFINAE on an operator from a macro": (
        MAIN + "struct A {};\n#define OP(op) inline A operator op(A a, A) { return a; }\nOP(+)" + detector("*t + *t"),
        "has<A>(0)",
        1,
    ),
    "SFINAE with declval": (
        "#include <utility>\n"
        + STRING
        + "struct A { void name(std::string) const; };"
        + void_detector('decltype(std::declval<T>().name("a"))'),
        "has<A>",
        1,
    ),
    "SFINAE with a declval of its own": (
        MAIN
        + "template <class T> T&& fake();\nstruct A { int size(); };"
        + void_detector("decltype(fake<T>().size())"),
        "has<A>",
        1,
    ),
    "SFINAE on a nested host class": (
        VECTOR + "struct A { struct Host { std::vector<int> v; }; };" + void_detector("typename T::Host"),
        "has<A>",
        1,
    ),
    "a host overload makes a question ambiguous": (
        MAIN + "struct A { __device__ void f(long); void f(unsigned) {} };" + detector("t->f(1)"),
        "has<A>(0)",
        0,
    ),
    "a stream operator beside a question": (
        "#include <iostream>\nusing namespace std;\n" + MAIN + "struct A { int v; };\n"
        "ostream& operator<<(ostream& out, const A& a) { return out << a.v; }" + detector("*t << 1"),
        "has<A>(0) + 2 * has<int>(0)",
        2,
    ),
    "a device constructor beside host ones and a question": (
        VECTOR + "#include <memory>\nstruct A { int n; __device__ A(long v) : n(v) {} A(const std::vector<int>&);\n"
        "  A(std::shared_ptr<int>, int); };",
        "decltype(A(1))(A(3)).n",
        3,
    ),
    "a device constructor beside an unknown one": (
        "#include <sys/stat.h>\n" + MAIN + "struct A { int n; __device__ A(int v) : n(v) {} A(blksize_t); };",
        "A(3).n",
        3,
    ),
    "a pointer to a host class beside a question": (
        VECTOR + "struct H;\nstruct A { H* owner; int n; };\nstruct H { std::vector<A> all; };" + detector("t->n"),
        "has<A>(0) + sizeof(A)",
        17,
    ),
    "a variable named like a host function": (
        "#include <memory>\n" + MAIN + "void size(std::shared_ptr<int>) {}\nstd::shared_ptr<int> data;\n"
        "__device__ int f() { int size[2], data; return sizeof(size) + sizeof(data); }",
        "f()",
        12,
    ),
    "a function named like an operator": (MAIN + "struct A { int operators() { return 1; } char c; };", "sizeof(A)", 1),
    "a static host function in a shared one": (
        MAIN + "static int host() { return 1; }\n#define HD __host__ __device__\nHD int both() { return host(); }",
        "1",
        1,
    ),
}

NAMES = {
    "classes and enums declared ahead": (
        MAIN + "struct B;\nenum class E : short;\nnamespace n { template <class> class C; }\n"
        "struct A { struct In; B* b; n::C<int>* c; In* in; E e; };",
        "sizeof(A)",
        32,
    ),
    "specialisation declared ahead": (
        MAIN
        + "template <class T> struct S { int a; };\ntemplate <class T> struct S<T*>;\ntemplate struct S<int>;"
        + void_detector("char[sizeof(T)]"),
        "has<S<int*>> + 2 * has<S<int>>",
        2,
    ),
    "specialisation of the library's hash": (
        "#include <functional>\n" + MAIN + "struct A { int v; };\n"
        "namespace std { template <> struct hash<A> { size_t operator()(A a) const { return a.v; } }; }\n"
        "__device__ int hash(A a) { return a.v; }",
        "hash(A{3})",
        3,
    ),
    "variable template": (
        MAIN + "template <class T> constexpr T pi = T(3.5);\ntemplate <class T> T cache;",
        "pi<int>",
        3,
    ),
    "default argument on a later declaration": (
        MAIN + "short f(int);\nshort f(int = 1) { return 1; }",
        "sizeof(f())",
        2,
    ),
    "using a namespace of host code": (
        MAIN + "namespace a { char f(int); }\nnamespace b { __device__ long f(long); }\n"
        "using namespace a;\nusing namespace b;",
        "sizeof(f(1))",
        1,
    ),
    "a constant after a host variable": (MAIN + "extern const int N;\nint h = N;\nconst int N = 4;", "N", 4),
    "a class defined in a host variable": (MAIN + "struct A { int a[3]; } first, *second = &first;", "sizeof(A)", 12),
    "a class with a template parameter's default": (
        VECTOR + "template <class T, class V = std::vector<T>> struct Unused { V v; };\nstruct A { char c; };",
        "sizeof(A)",
        1,
    ),
}

CASES = {**LAYOUTS, **DIRECTIVES, **TRAIT_CASES, **OVERLOADS, **NAMES}

# NVRTC cannot give these their meaning. Each ends in a word that its error must have, after nvcc's value.
REFUSED = {
    "size of a class with a vector": (VECTOR + "struct A { std::vector<int> v; };", "sizeof(A)", 24, "std::vector"),
    "SFINAE on a class with a vector": (
        VECTOR + "struct A { std::vector<int> v; int size(); };" + detector("t->size()"),
        "has<A>(0)",
        1,
        "std::vector",
    ),
    "base of a class with a vector": (
        VECTOR + "struct B {};\nstruct A : B { std::vector<int> v; };\n"
        "__device__ int f(B*) { return 1; }\n__device__ int f(void*) { return 2; }",
        "f((A*)0)",
        1,
        "std::vector",
    ),
    "SFINAE on a static member": (
        MAIN + "struct A { static int count; };" + detector("T::count"),
        "has<A>(0)",
        1,
        "count",
    ),
    "SFINAE on what a host member returns": (
        STRING + "struct A { std::string name(); };" + detector("t->name().size()"),
        "has<A>(0)",
        1,
        "host",
    ),
    "size of what a host function returns": (STRING + "std::string f();", "sizeof(f())", 32, "host"),
    "overload on a host typedef": (
        "#include <sys/stat.h>\n" + MAIN + "char f(blksize_t);\n__device__ int f(int);",
        "sizeof(f(1L))",
        1,
        "blksize_t",
    ),
    "constructor from a host typedef": (
        "#include <sys/stat.h>\n" + TRAITS + MAIN + "struct A { A(blksize_t) {} };",
        "std::is_constructible<A, int>::value",
        1,
        "blksize_t",
    ),
    "trait specialised for a host typedef": (
        VECTOR + "template <class> struct T { enum { v = 1 }; };\n"
        "template <> struct T<std::vector<int>::size_type> { enum { v = 5 }; };",
        "T<unsigned long>::v",
        5,
        "std::vector",
    ),
    "variable template specialised for a host typedef": (
        "#include <sys/stat.h>\n" + MAIN + "template <class> constexpr int v = 1;\n"
        "template <> constexpr int v<blksize_t> = 5;",
        "v<long>",
        5,
        "blksize_t",
    ),
    "typedef of a host typedef": (
        TRAITS + VECTOR + "struct A { typedef std::vector<int>::size_type index; };",
        "std::is_integral<A::index>::value",
        1,
        "std::vector",
    ),
    "global typedef of a host typedef": (
        TRAITS + VECTOR + "typedef std::vector<int>::size_type position;",
        "std::is_integral<position>::value",
        1,
        "position",
    ),
    "SFINAE on a deduced host result": (
        VECTOR + "struct A { auto size() const { return std::vector<int>().size(); } };" + detector("t->size()"),
        "has<A>(0)",
        1,
        "vector",
    ),
    "SFINAE on a constant from host code": (
        "#include <string_view>\n"
        + MAIN
        + 'struct A { static constexpr int n = std::string_view("ab").size(); };'
        + void_detector("char[T::n]"),
        "has<A>",
        1,
        "string_view",
    ),
    "SFINAE on a constexpr function with host code": (
        "#include <string_view>\n"
        + MAIN
        + 'struct A { static constexpr int n() { return std::string_view("ab").size(); } };'
        + void_detector("char[T::n()]"),
        "has<A>",
        1,
        "string_view",
    ),
    "SFINAE on a template with a vector": (
        VECTOR + "template <class U> struct A { std::vector<U> v; int size(); };" + detector("t->size()"),
        "has<A<int>>(0)",
        1,
        "std::vector",
    ),
    "SFINAE on a member of unknown types": (
        "#include <memory>\n" + MAIN + "struct A { void set(std::shared_ptr<int>); };" + detector("t->set(nullptr)"),
        "has<A>(0)",
        1,
        "shared_ptr",
    ),
    "conversion to a host typedef": (
        "#include <sys/stat.h>\n" + TRAITS + MAIN + "struct A { operator blksize_t() const; };",
        "std::is_convertible<A, int>::value",
        1,
        "blksize_t",
    ),
    "conversion from a host typedef": (
        "#include <sys/stat.h>\n" + TRAITS + MAIN + "struct A { A(blksize_t); };",
        "std::is_convertible<int, A>::value",
        1,
        "blksize_t",
    ),
    "trait from a macro for a host typedef": (
        "#include <sys/stat.h>\n" + MAIN + "template <class> struct T { enum { v = 1 }; };\n"
        "#define TRAIT(U) template <> struct T<U> { enum { v = 5 }; };\nTRAIT(blksize_t)",
        "T<long>::v",
        5,
        "blksize_t",
    ),
    "trait for a typedef of a vector": (
        VECTOR + "typedef std::vector<int> Row;\ntemplate <class> struct T { enum { v = 1 }; };\n"
        "template <> struct T<std::vector<int>> { enum { v = 5 }; };",
        "T<Row>::v",
        5,
        "vector",
    ),
    "limits specialised for a class": (
        "#include <limits>\n" + MAIN + "struct A { int v; };\n"
        "namespace std { template <> struct numeric_limits<A> { static constexpr int digits = 5; }; }",
        "std::numeric_limits<A>::digits",
        5,
        "numeric_limits",
    ),
    "enum from a host constant": (
        "#include <fcntl.h>\n" + TRAITS + MAIN + "enum Mode { Read = O_RDONLY };",
        "std::is_enum<Mode>::value",
        1,
        "O_RDONLY",
    ),
    "braces for a vector": (
        VECTOR + "struct A { void set(std::vector<int>); };" + detector("t->set({1, 2})"),
        "has<A>(0)",
        1,
        "braced list",
    ),
    "size behind a pointer to a vector": (
        VECTOR + "struct A { std::vector<int>* v; };",
        "sizeof(*A().v)",
        24,
        "host's library",
    ),
    "copy constructor with a host typedef": (
        "#include <sys/stat.h>\n" + TRAITS + MAIN + "struct A { A(const A&, blksize_t = 0); };",
        "std::is_trivially_constructible<A, A&>::value",
        0,
        "blksize_t",
    ),
    "base with a host initialiser": (
        "#include <cstdlib>\n" + MAIN + "struct B { int a = rand(); char b; };\nstruct D : B { char c; };",
        "sizeof(D)",
        8,
        "rand",
    ),
    "initialiser from a host variable": (
        MAIN + "int made;\nstruct A { int id = made++; char c; };",
        "sizeof(A)",
        8,
        "made",
    ),
    "constants of a class with host members": (
        VECTOR + "class Solver { std::vector<int> v; public: static const int N = 4; struct Cell { char c[N]; };\n"
        "  Solver() : v(N) {} static __device__ int two() { return 2; } };",
        "sizeof(Solver::Cell) + Solver::two()",
        6,
        "std::vector",
    ),
    "a host variable and then a constant": (MAIN + "const int *p = 0, N = 4;", "N", 4, "N is host code"),
}
