"""Declares the functions that GCC and its library add to CUDA's own."""

from __future__ import annotations

import functools

RENAMED = "__rtcx_c_"
"""NVRTC has some functions built in with another type than the standard's. Calls go to this prefix and that name."""
RENAMEABLE = frozenset(("pow", "isfinite", "isinf", "isnan", "signbit"))

_NUMBERS = "bool,char,signed char,unsigned char,short,unsigned short,int,unsigned,long,unsigned long,long long"
_REAL = (
    "template <class> struct __rtcx_real {}; template <> struct __rtcx_real<float> { typedef float type; };"
    + "".join(
        f" template <> struct __rtcx_real<{name}> {{ typedef double type; }};"
        for name in (*_NUMBERS.split(","), "unsigned long long", "double")
    )
    + "\n"
)
# A template with this pack loses to one of the user's own.
_EMPTY_PACK = "class... __None, char (*)[sizeof...(__None) ? -1 : 1] = nullptr"
_UNARY = """acos acosh asin asinh atan atanh cbrt ceil cos cosh erf erfc exp exp2 expm1 fabs floor ilogb lgamma llrint
    llround log log10 log1p log2 logb lrint lround nearbyint rint round sin sinh sqrt tan tanh tgamma trunc"""
_BINARY = "atan2 copysign fdim fmax fmin fmod hypot nextafter pow remainder"
# For each function, how many of its arguments are floating-point, and its other parameters.
_PROMOTING = {
    **dict.fromkeys(_UNARY.split(), (1, "")),
    **dict.fromkeys(_BINARY.split(), (2, "")),
    "fma": (3, ""),
    "ldexp": (1, "int"),
    "scalbn": (1, "int"),
    "scalbln": (1, "long"),
    "frexp": (1, "int*"),
    "remquo": (2, "int*"),
}
_CLASSIFYING = {
    "isnormal": (
        1,
        "fabs(__R(__0)) >= (sizeof(__R) == 4 ? 1.1754943508222875e-38 : 2.2250738585072014e-308) && isfinite(__R(__0))",
    ),
    "isunordered": (2, "isnan(__R(__0)) || isnan(__R(__1))"),
    "islessgreater": (2, "__R(__0) < __R(__1) || __R(__0) > __R(__1)"),
    "isgreater": (2, "__R(__0) > __R(__1)"),
    "isgreaterequal": (2, "__R(__0) >= __R(__1)"),
    "isless": (2, "__R(__0) < __R(__1)"),
    "islessequal": (2, "__R(__0) <= __R(__1)"),
}
_OPERATIONS = ("Add", "Exch", "CAS", "And", "Or", "Xor", "Min", "Max")
ATOMICS = frozenset(f"atomic{name}{scope}" for name in _OPERATIONS for scope in ("", "_block", "_system"))
# Each has a loop for constant expressions, and an intrinsic for the rest.
_BIT_COUNTS = {
    "popcount": ("for (; __x; __x &= __x - 1) ++__n;", "__popc{ll}(__x)"),
    "parity": ("for (; __x; __x &= __x - 1) __n ^= 1;", "__popc{ll}(__x) & 1"),
    "clz": ("for (__n = sizeof(__x) * 8; __x; __x >>= 1) --__n;", "__clz{ll}(__x)"),
    "ctz": ("for (; __x && !(__x & 1); __x >>= 1) ++__n;", "__clz{ll}(__brev{ll}(__x))"),
    "ffs": ("for (__x &= -__x; __x; __x >>= 1) ++__n;", "__ffs{ll}(__x)"),
}
_WIDTHS = {"": "unsigned", "l": "unsigned long", "ll": "unsigned long long"}
_BUILTINS = {f"__builtin_{name}{suffix}": (name, suffix) for name in _BIT_COUNTS for suffix in _WIDTHS}
# nvcc's headers let device code leave out these calls' last argument, a stream or flags.
_ENDING_IN_ZERO = {
    "cudaMemcpyAsync": ("void*", "const void*", "size_t", "cudaMemcpyKind"),
    "cudaMemsetAsync": ("void*", "int", "size_t"),
    "cudaEventRecord": ("cudaEvent_t",),
    "cudaStreamWaitEvent": ("cudaStream_t", "cudaEvent_t"),
}
# NVRTC declares it, and does not define it.
_TYPED_MALLOC = (
    "template <class __T> static __inline__ __device__ cudaError_t cudaMalloc(__T** __at, size_t __size) "
    "{ return cudaMalloc((void**)__at, __size); }"
)
RUNTIME_CALLS = frozenset((*_ENDING_IN_ZERO, "cudaMalloc"))
MATH = frozenset((*_PROMOTING, *RENAMEABLE))
NAMES = frozenset((*MATH, *_CLASSIFYING, *ATOMICS, *_BUILTINS, *RUNTIME_CALLS))
BY_STANDARD = {"c++03": frozenset[str](), "c++11": NAMES.difference(_BUILTINS)}


@functools.lru_cache(maxsize=64)
def declarations(names: frozenset[str], renamed: frozenset[str], namespaces: tuple[str, ...]) -> str:
    """Declares the overloads of `names`. Calls to those in `renamed` may be qualified by one of `namespaces`."""
    lines = []
    for name in sorted(names):
        if name in renamed:
            lines += _renamed(name, namespaces)
        elif name in _PROMOTING:
            lines.append(_promoting(name, name))
        elif name in _CLASSIFYING:
            lines += [_over_reals(name, *_CLASSIFYING[name], "bool"), f"namespace std {{ using ::{name}; }}"]
        elif name in ATOMICS:
            lines.append(_atomic(name))
        elif name in _BUILTINS:
            lines.append(_bit_count(*_BUILTINS[name]))
        elif name in RUNTIME_CALLS:
            lines.append(_ending_in_zero(name) if name in _ENDING_IN_ZERO else _TYPED_MALLOC)
    if "pow" in names - renamed:
        # A call to NVRTC's pow(float, int) is then ambiguous, and the source is compiled again with `pow` renamed.
        lines.append("inline namespace __rtcx_ambiguous { __device__ double pow(float, int); }")
    text = "".join(f"{line}\n" for line in lines)
    return _REAL + text if "__rtcx_real" in text else text


def _promoting(name: str, declared: str) -> str:
    """Declares an overload that computes in double for an integer, where NVRTC is ambiguous or picks float."""
    count, other = _PROMOTING[name]
    call = f"::{name}({', '.join([*(f'__R(__{n})' for n in range(count)), *(['__other'] if other else [])])})"
    return _over_reals(declared, count, call, f"decltype({call})", other)


def _over_reals(name: str, count: int, value: str, result: str, other: str = "") -> str:
    types = "".join(f"class __T{n}, " for n in range(count))
    common = " + ".join(f"typename __rtcx_real<__T{n}>::type()" for n in range(count))
    params = "".join(f"__T{n} __{n}, " for n in range(count)) + (f"{other} __other, " if other else "")
    return (
        f"template <{types}class __R = decltype({common}), {_EMPTY_PACK}> "
        f"__device__ __forceinline__ auto {name}({params}__None...) -> {result} {{ return {value}; }}"
    )


def _renamed(name: str, namespaces: tuple[str, ...]) -> list[str]:
    new = RENAMED + name
    return [
        _promoting(name, new) if name in _PROMOTING else _over_reals(new, 1, f"::{name}(__R(__0))", "bool"),
        # For classes, such as __half and complex.
        f"template <class... __T> __device__ __forceinline__ auto {new}(const __T&... __x) "
        f"-> decltype({name}(__x...)) {{ return {name}(__x...); }}",
        *(
            f"namespace {' { namespace '.join(n.split('::'))} {{ using ::{new}; {'}' * (n.count('::') + 1)}"
            for n in namespaces
        ),
    ]


def _atomic(name: str) -> str:
    """Declares an atomic for `long`: CUDA's take only `long long`, and `uint64_t` is `unsigned long`."""
    values = ["__compare", "__value"] if "CAS" in name else ["__value"]
    call = f"{name}((__W*)__at, {', '.join(f'(__W){value}' for value in values)})"
    return " ".join(
        f"template <class __W = {long} long, {_EMPTY_PACK}> __device__ __forceinline__ auto "
        f"{name}({long}* __at, {''.join(f'{long} {value}, ' for value in values)}__None...) "
        f"-> decltype(({long}){call}) {{ return {call}; }}"
        for long in ("unsigned long", "long")
    )


def _ending_in_zero(name: str) -> str:
    types = _ENDING_IN_ZERO[name]
    params = "".join(f"{type_} __{n}, " for n, type_ in enumerate(types))
    call = f"{name}({''.join(f'__{n}, ' for n in range(len(types)))}0)"
    head = f"template <{_EMPTY_PACK}> __device__ __forceinline__ cudaError_t"
    return f"{head} {name}({params}__None...) {{ return {call}; }}"


def _bit_count(name: str, suffix: str) -> str:
    loop, intrinsic = _BIT_COUNTS[name]
    return (
        f"__device__ __forceinline__ constexpr int __builtin_{name}{suffix}({_WIDTHS[suffix]} __x) {{ "
        f"if (!__builtin_is_constant_evaluated()) return {intrinsic.format(ll='ll' if suffix else '')}; "
        f"int __n = 0; {loop} return __n; }}"
    )
