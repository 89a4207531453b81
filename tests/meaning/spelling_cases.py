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

CASES = {**COUNTER, **SPELLINGS}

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
