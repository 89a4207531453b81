"""What GCC's preprocessor takes and NVRTC's does not, and shapes that are hard to scan. Each value is nvcc's.

An entry is `(top, expression, value)`, for a kernel `k(double* o, int i, float big, int small) { *o = expression; }`.
"""

MAIN = "int main() {}\n"
UNIQUE = "#define PASTE(a, b) a##b\n#define CAT(a, b) PASTE(a, b)\n#define UNIQUE(x) CAT(x, __COUNTER__)\n"

COUNTER = {
    "__COUNTER__": ("enum { a = __COUNTER__, b = __COUNTER__ };", "100 * a + 10 * b + __COUNTER__", 12),
    "__COUNTER__ pasted": (UNIQUE + "const int UNIQUE(a) = 7, UNIQUE(a) = 8;", "a1", 8),
    "__COUNTER__ twice in a macro": (
        "#define ID __COUNTER__\n#define TWO() ID + \\\n 10 * ID\nconst int a = ID;",
        "TWO() + 100 * ID",
        321,
    ),
    "__COUNTER__ in an argument counts once, and first": (
        "#define F(x, ...) x + 10 * x + 100 * __COUNTER__ + __VA_ARGS__\nconst int a = __COUNTER__;",
        "F(__COUNTER__, 1000 * __COUNTER__)",
        2311,
    ),
    "__COUNTER__ is defined": (
        "#ifdef __COUNTER__\n#define ID __COUNTER__\n#else\n#define ID __LINE__\n#endif\n"
        "#if defined(__COUNTER__) && __COUNTER__ == 0\n#define N 10\n#endif",
        "N + ID",
        11,
    ),
    "__COUNTER__ in branches": (
        "#if 0\n__COUNTER__\n#endif\n#ifdef A\nconst int a = __COUNTER__;\n#else\nconst int a = __COUNTER__;\n#endif",
        "10 * a + __COUNTER__",
        1,
    ),
    "__COUNTER__ pastes unique names after any condition": (
        UNIQUE + "#ifdef A\nconst int UNIQUE(a) = 1;\n#endif\n__device__ int UNIQUE(a), UNIQUE(a);",
        "1",
        1,
    ),
    "__COUNTER__ in strings and comments": (
        'const char s[] = "__COUNTER__"; // __COUNTER__',
        "sizeof s + __COUNTER__",
        12,
    ),
    "__COUNTER__ in host code": (
        MAIN + "#define ID __COUNTER__\nint a = __COUNTER__;\nint f() { return ID + ID; }",
        "__COUNTER__",
        3,
    ),
}

SPELLINGS = {
    "__extension__ in a class": ("struct P { __extension__ union { int a; double b; }; };", "sizeof(P)", 8),
    "__extension__ elsewhere": (
        "#define WIDE __extension__ typedef long long\nWIDE wide;\n" + MAIN,
        "__extension__ sizeof(wide)",
        8,
    ),
    "a qualifier straight after a string": ('extern "C"__device__ int f() { return 3; }', "f()", 3),
    "a macro straight after a string": ('#define UNIT "cm"', 'sizeof("in "UNIT" now")', 10),
    "a literal's suffix": (
        '__device__ constexpr int operator""_n(const char*, size_t n) { return n; }\nconst char c = \'"\', D = 1;',
        '"ABC"_n + D',
        4,
    ),
}

SHAPES = {
    "a namespace with an attribute": (
        MAIN + "namespace [[deprecated]] a { void h() {} __device__ int f() { return 7; } }\n"
        'inline namespace v1 __attribute__((visibility("default"))) { void g() {} const int z = 0; }',
        "a::f() + z",
        7,
    ),
    "a namespace from macros": (
        MAIN + "#define BEGIN namespace a {\n#define END }\nBEGIN\nvoid h() {}\nconst int n = 7;\nEND",
        "a::n",
        7,
    ),
    "comparisons in a template's head": (
        MAIN + "template <int N, bool B = (N > 2), int M = N < 4 ? 7 : 0> __device__ int f() { return M; }\n"
        "template <int N, bool B = N < 2> void h() {}",
        "f<3>()",
        7,
    ),
    "braces in a template's head": (
        MAIN + "struct A { constexpr operator int() const { return 7; } };\n"
        "template <int N = A{}> struct S { enum { v = N }; void h() {} };\nvoid g() {}",
        "S<>::v",
        7,
    ),
    "functions that return classes and pointers": (
        MAIN + "struct A { int v; };\nstruct A make() { return {1}; }\nint (*pick(int))(int) { return 0; }\n"
        "auto t() -> struct A { return {}; }\n__device__ struct A mine() { return {7}; }",
        "mine().v",
        7,
    ),
    "digraphs": (MAIN + "void h() <% int a<:1:>; %>\n__device__ int f() <% return 7; %>", "f()", 7),
    "a name split over lines": (MAIN + "__dev\\\nice__ int f() { return 7; }\nvoid h() {}", "f()", 7),
    "digit separators and quotes": (
        MAIN + "void h() { long a = 1'000'000; char c = '}', d = u8'{'; auto s = R\"x(})x\"; }\nconst int n = 0x0'7;",
        "n",
        7,
    ),
    "a host lambda and a structured binding": (
        MAIN + "struct P { int a, b; };\nauto l = [](auto x) -> int { return x; };\nauto [p, q] = P{1, 2};\n"
        "const int n = 7;",
        "n",
        7,
    ),
    "a typedef of a function": (
        MAIN + "typedef int F(int);\nusing G = auto(int) -> int;\n__device__ int id(int x) { return x; }\n"
        "__device__ F* p = id;\nF host;",
        "p(7) + 0 * sizeof(G*)",
        7,
    ),
    "an anonymous union and enum": (MAIN + "static union { int a; float b; };\nenum : char { N = 7 };", "N", 7),
    "a friend template": (
        MAIN + "template <class> struct B;\n"
        "class A { static const int n = 7; template <class> friend struct B; friend int main(); };\n"
        "template <class T> struct B { static const int v = T::n; };",
        "B<A>::v",
        7,
    ),
    "a member template defined outside": (
        MAIN + "template <class T> struct A { template <class U> __device__ U f(); template <class U> U h(); "
        "struct In; };\ntemplate <class T> template <class U> __device__ U A<T>::f() { return 7; }\n"
        "template <class T> template <class U> U A<T>::h() { return 1; }\n"
        "template <class T> struct A<T>::In { T t; };",
        "A<int>().f<int>() * sizeof(A<char>::In)",
        7,
    ),
    "a static constant defined outside": (
        MAIN + "struct A { static const int n; static constexpr int m = 3; static int h; };\nconst int A::n = 4;\n"
        "constexpr int A::m;\nint A::h = 1;",
        "A::n + A::m",
        7,
    ),
    "explicit instances": (
        MAIN + "template <class T> __global__ void t(T*) {}\ntemplate __global__ void t<int>(int*);\n"
        "template <class T> void h(T) {}\ntemplate void h<int>(int);\nextern template void h<long>(long);\n"
        "template <> void h<char>(char) {}",
        "7",
        7,
    ),
    "a namespace alias and a literal operator": (
        MAIN + "namespace a::b { const int n = 3; }\nnamespace c = a::b;\n"
        'constexpr int operator""_x(unsigned long long v) { return v; }\n'
        'long double operator""_h(long double v) { return v; }',
        "c::n + 4_x",
        7,
    ),
    "asm and stray semicolons": (
        MAIN + 'void h() asm("g");;\nvoid h() { asm volatile("" ::: "memory"); };\nextern "C" { ; }',
        "7",
        7,
    ),
    "a constructor's try block": (
        MAIN + "struct A { int v; A() try : v{1} {} catch (...) {} __device__ A(int x) : v{x} {} };",
        "A(7).v",
        7,
    ),
    "a pack of bases": (
        MAIN + "template <class... B> struct A : B... { A(B... b) : B{b}... {} using B::f...; };\n"
        "struct X { char c[7]; void f() {} };",
        "sizeof(A<X>)",
        7,
    ),
    "a class with an export macro": (
        MAIN + '#define API __attribute__((visibility("default")))\n'
        "class API A final { public: API void h(); char c[7]; };\nAPI void g();",
        "sizeof(A)",
        7,
    ),
    "a variable like a kernel's name": (
        MAIN + "namespace h { int k; void run(int k) {} }\nstruct k_args { int k = 7; };",
        "k_args().k",
        7,
    ),
    "a function with a macro's name": (
        MAIN + "#define twice(x) ((x) * 2)\nint (twice)(int x) { return x; }\n#define host host_v2\nvoid host() {}",
        "twice(3) + 1",
        7,
    ),
    "a macro redefined after its function": (
        MAIN + "__device__ int f(int x) { return x; }\n#define f(x) (f(x) + 1)\n"
        "__device__ int g(int size) { return size; }\n#define of 1\n#define note 2",
        "f(3) + g(0) + of + note",
        7,
    ),
    "the host's new and delete": (
        MAIN + "#include <cstdlib>\n"
        "struct A { void* operator new(size_t n) { return malloc(n); } void operator delete(void* p) {} "
        "char c[7]; };\nvoid* operator new(size_t n) { return malloc(n); }",
        "sizeof(A)",
        7,
    ),
    "a host function like a built-in": (
        MAIN + "inline int min(int a, int b, int c) { return a; }\nfloat lerp(float a) { return a; }\n"
        "inline float rsqrtf(float x, int) { return x; }\n"
        "__host__ __device__ inline int m(int a) { return min(a, 7); }",
        "m(9)",
        7,
    ),
    "a host twin for each side": (
        MAIN + "#ifdef __CUDA_ARCH__\n__device__ int f() { return 7; }\n#else\nint f() { return 1; }\n#endif\n"
        "#ifndef __CUDACC__\ninline float fminf(float a, float b) { return a; }\n#endif\n"
        "__host__ __device__ inline float g() { return fminf(1, 2); }",
        "f() * g()",
        7,
    ),
    "thread_local and extern": (
        MAIN + 'thread_local int t;\nextern int e;\nextern "C" int c(void);\nvolatile int v;\n'
        'alignas(16) static float a[4];\nconst char* const names[] = {"a", "b"};',
        "sizeof(names) / 16 * 7",
        7,
    ),
}

CASES = {**COUNTER, **SPELLINGS, **SHAPES}

# Each ends in a word that its error must have, after nvcc's value.
REFUSED = {
    "__COUNTER__ after a branch that counts": (
        "#ifndef A\nconst int a = __COUNTER__;\n#endif",
        "__COUNTER__",
        1,
        "__COUNTER__",
    ),
    "__COUNTER__ in an argument that is dropped": ("#define F(x)\nF(__COUNTER__)", "__COUNTER__", 0, "__COUNTER__"),
    "__COUNTER__ in a macro given to another": (
        "#define ID(x) __COUNTER__\n#define EACH(F) F(a) + F(b)",
        "EACH(ID)",
        1,
        "__COUNTER__",
    ),
    "__COUNTER__ in a condition after a branch": (
        "#ifndef A\nconst int a = __COUNTER__;\n#endif\n#if __COUNTER__\n#define N 1\n#else\n#define N 2\n#endif",
        "N",
        1,
        "__COUNTER__",
    ),
}
