"""Seeded sources for comparing with nvcc. Each generator gives the text before a kernel, and its expressions."""

import itertools

from rtcx_lab.engine.compiler.dialect.predefined import TYPES, host_macros, library_macros
from rtcx_lab.engine.headers.integer_types import LONG, stdint_macros, stdint_types

SCALARS = ["bool", "char", "signed char", "unsigned char", "short", "unsigned short", "int", "unsigned", "long"]
SCALARS += ["unsigned long", "long long", "unsigned long long", "float", "double"]
TYPE_NUMBERS = "template <class> constexpr int type = -1;\n" + "".join(
    f"template <> constexpr int type<{name}> = {number};\n" for number, name in enumerate(SCALARS)
)
# These tell of one release of GCC, glibc or libstdc++.
VERSIONS = {"__GNUC__", "__GNUG__", "__GNUC_MINOR__", "__GNUC_PATCHLEVEL__", "__VERSION__", "__GXX_ABI_VERSION"}
VERSIONS |= {"__GLIBC_MINOR__", "__GLIBCXX__", "_GLIBCXX_RELEASE", "_POSIX_C_SOURCE", "_XOPEN_SOURCE"}


def macros_and_types(rng):
    table = {**host_macros(strict=False), **library_macros(), **stdint_macros(LONG)}
    spellings = ("__builtin", "__asm", "__const", "__signed", "__volatile", "PRI")
    names = [name for name in table if "(" not in name and name not in VERSIONS and not name.startswith(spellings)]
    # Device code has no long double.
    values = [name for name in names if not name.endswith(("_TYPE__", "l"))]
    types = [*stdint_types(LONG), *TYPES, *(name for name in names if name.endswith("_TYPE__"))]
    calls = [f"{name.partition('(')[0]}({rng.randrange(100)})" for name in table if name.endswith("_C(n)")]
    expressions = [form.format(value) for value in (*values, *calls) for form in ("{}", "type<decltype(+{})>")]
    return f"#include <stdint.h>\n{TYPE_NUMBERS}", [*expressions, *(f"type<{name}>" for name in types)]


def math_calls(rng):
    arities = {
        1: "sqrt exp log sin fabs floor round lround ilogb cbrt erf isnan isinf isfinite signbit",
        2: "pow fmax fmin fmod atan2 hypot copysign fdim remainder",
        3: "fma",
    }
    expressions = []
    for arity, names in arities.items():
        for name, _ in itertools.product(names.split(), range(3 * arity)):
            types = rng.choices(["float", "float", "double", "int", "unsigned", "long", "short"], k=arity)
            arguments = ", ".join(f"({type_})(small / {rng.randrange(3000, 9000)})" for type_ in types)
            call = f"{rng.choice(['', '', 'std::', '::'])}{name}({arguments})"
            expressions += [call, f"type<decltype({call})>"]
    return f"#include <cmath>\n{TYPE_NUMBERS}", expressions


def layouts(rng):
    attributes = ["", "__attribute__((packed))", "PACKED", "ALIGNED(8)", "__align__(16)", "PACKED ALIGNED(4)"]
    top = "#include <stdint.h>\n#define PACKED __attribute__((__packed__))\n"
    top += "#define ALIGNED(n) __attribute__((aligned(n)))\n"
    on_members = ["", "", "", "PACKED", "ALIGNED(4)"]
    types, expressions = ["char", "short", "int", "double", "int_fast16_t", "uint64_t"], []
    for number in range(40):
        members = [
            f"{rng.choice(types)} m{at}{rng.choice(['', '', '[3]'])} {rng.choice(on_members)};"
            for at in range(rng.randint(1, 4))
        ]
        body, key, name = f"{{ {' '.join(members)} }}", rng.choice(["struct", "struct", "union"]), f"S{number}"
        forms = ["{key} {before} {name} {body} {after};", "typedef {key} {before}\n{body}\n{after} {name};"]
        before, after = rng.choice(["", *attributes[:3]]), rng.choice(attributes)
        text = rng.choice(forms).format(key=key, before=before, name=name, body=body, after=after)
        # With an aligned member under the pragma, nvcc's own two passes disagree.
        top += (
            f"#pragma pack(push, 2)\n{text}\n#pragma pack(pop)\n"
            if "ALIGNED" not in body and rng.random() < 0.3
            else f"{text}\n"
        )
        types.append(name)
        expressions += [f"sizeof({name})", f"alignof({name})", f"offsetof({name}, m{len(members) - 1})"]
    return top, expressions


THRUST_CALLS = """
    for_each(v, e, [](int& x) { x *= 2; }) - v | find(v, e, 3) - v | find_if(v, e, odd) - v |
    find_if_not(v, e, odd) - v | all_of(v, e, odd) | any_of(v, e, odd) | none_of(v, e, odd) | count(v, e, 2) |
    count_if(v, e, odd) | equal(v, e, w) | mismatch(v, e, w).first - v | min_element(v, e) - v |
    max_element(v, e, by_half) - v | minmax_element(v, e).second - v | copy(v, e, w) - w | copy_n(v, 3, w) - w |
    copy_if(v, e, w, odd) - w | remove(v, e, 2) - v | remove_if(v, e, odd) - v | unique(v, e) - v |
    unique_copy(v, e, w) - w | reverse(v, e), 0 | reverse_copy(v, e, w) - w | swap_ranges(v, e, w) - w |
    gather(v, v + 4, w + 10, w) - w | scatter(v, v + 4, v + 4, w), 0 | fill(v, e, 7), 0 | fill_n(v, 2, 7) - v |
    sequence(v, e), 0 | sequence(v, e, 3, 2), 0 | tabulate(v, e, odd), 0 | replace(v, e, 2, 9), 0 |
    replace_if(v, e, odd, 0), 0 | transform(v, e, w, thrust::negate<int>()) - w |
    transform(v, e, w, w, thrust::plus<int>()) - w | reduce(v, e) | reduce(v, e, 0.5f) |
    reduce(v, e, 0, thrust::maximum<int>()) | transform_reduce(v, e, odd, 5, thrust::plus<int>()) |
    inner_product(v, e, w, 1) | inclusive_scan(v, e, v) - v | exclusive_scan(v, e, v) - v |
    exclusive_scan(v, e, w, 4) - w | adjacent_difference(v, e, v) - v | is_sorted(v, e) |
    is_sorted_until(v, e) - v | lower_bound(s, s + 6, v[0]) - s | upper_bound(s, s + 6, v[0]) - s |
    binary_search(s, s + 6, v[1]) | equal_range(s, s + 6, 2).second - s | merge(s, s + 3, s + 1, s + 6, w) - w
"""
THRUST_HEADERS = """
    adjacent_difference binary_search copy count equal execution_policy extrema fill find for_each functional gather
    inner_product logical merge mismatch reduce remove replace reverse scan scatter sequence sort swap tabulate
    transform transform_reduce unique
"""


def thrust_calls(rng):
    """Without the sorts: Thrust's own take their buffers from the heap."""
    top = "".join(f"#include <thrust/{name}.h>\n" for name in THRUST_HEADERS.split())
    top += """struct Odd { __device__ bool operator()(int x) const { return x & 1; } };
        struct ByHalf { __device__ bool operator()(int a, int b) const { return a / 2 < b / 2; } };
        __device__ double digest(const int* v, const int* w, double result) {
          for (int n = 0; n < 23; ++n) result += (n + 1) * (1000 * v[n] + 7 * w[n]) * 100.0;
          return result;
        }\n"""
    calls = [call.strip().replace("(", "(thrust::seq, ", 1) for call in THRUST_CALLS.split("|")]
    for number, call in enumerate(calls):
        v, w = (", ".join(str(rng.randrange(8)) for _ in range(23)) for _ in range(2))
        # What lies after the new end is unspecified.
        tidy = "for (int n = result; n < 23; ++n) v[n] = 0;" if call.startswith(("remove", "unique(")) else ""
        top += f"""__device__ __noinline__ double f{number}() {{
          int v[23] = {{{v}}}, w[23] = {{{w}}}, s[6] = {{0, 2, 2, 3, 5, 7}}, *e = v + {rng.choice([19, 22, 23])};
          Odd odd; ByHalf by_half; double result = (thrust::{call}); {tidy} return digest(v, w, result); }}\n"""
    return top, [f"f{number}()" for number in range(len(calls))]
