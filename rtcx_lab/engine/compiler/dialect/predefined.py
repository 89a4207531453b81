"""The macros and types that a source has under nvcc before it includes anything, and that NVRTC lacks.

They are those of GCC 12.2 and glibc 2.36 on 64-bit Linux, whichever compiler this machine has.
"""

from __future__ import annotations

from rtcx_lab.engine.headers.integer_types import (
    CHAR,
    INT,
    IS_ARM,
    LONG,
    LONG_LONG,
    SHORT,
    limits_macros,
    pasted,
    sized_integers,
)

Macros = dict[str, str]
"""From a name, with its parameters if it has any, to its body."""

_HOST = """
    __NVCC__ CUDA_DOUBLE_MATH_FUNCTIONS __GNUC__=12 __GNUG__=12 __GNUC_MINOR__=2 __GNUC_PATCHLEVEL__=0
    __VERSION__="12.2.0" __GNUC_STDC_INLINE__ __GXX_ABI_VERSION=1017 __GXX_EXPERIMENTAL_CXX0X__ __GXX_RTTI __GXX_WEAK__
    __DEPRECATED __ELF__ __linux __linux__ __gnu_linux__ __unix __unix__ _LP64 __PIC__=2 __pic__=2
    __PIE__=2 __pie__=2 __FINITE_MATH_ONLY__=0 __BIGGEST_ALIGNMENT__=16 __GCC_IEC_559=2 __STDC_IEC_559__
    __STDC_IEC_559_COMPLEX__ __STDC_UTF_16__ __STDC_UTF_32__ __STDC_ISO_10646__=201706L __STDCPP_THREADS__
    __ORDER_LITTLE_ENDIAN__=1234 __ORDER_BIG_ENDIAN__=4321 __ORDER_PDP_ENDIAN__=3412 __BYTE_ORDER__=1234
    __FLOAT_WORD_ORDER__=1234 __LITTLE_ENDIAN=1234 __BIG_ENDIAN=4321 __PDP_ENDIAN=3412 __BYTE_ORDER=1234
    __FLOAT_WORD_ORDER=1234 __WORDSIZE=64 __TIMESIZE=64
    __ATOMIC_RELAXED=0 __ATOMIC_CONSUME=1 __ATOMIC_ACQUIRE=2 __ATOMIC_RELEASE=3 __ATOMIC_ACQ_REL=4 __ATOMIC_SEQ_CST=5
    __SIZEOF_SHORT__=2 __SIZEOF_INT__=4 __SIZEOF_LONG__=8 __SIZEOF_LONG_LONG__=8 __SIZEOF_INT128__=16
    __SIZEOF_FLOAT__=4 __SIZEOF_DOUBLE__=8 __SIZEOF_LONG_DOUBLE__=16 __SIZEOF_POINTER__=8 __SIZEOF_SIZE_T__=8
    __SIZEOF_PTRDIFF_T__=8 __SIZEOF_WCHAR_T__=4 __SIZEOF_WINT_T__=4 __FLT_EVAL_METHOD__=0
    __GLIBC__=2 __GLIBC_MINOR__=36 __GNU_LIBRARY__=6 __GLIBCXX__=20220819 _GLIBCXX_RELEASE=12 _GNU_SOURCE
    _DEFAULT_SOURCE _ISOC99_SOURCE _ISOC11_SOURCE _POSIX_SOURCE _POSIX_C_SOURCE=200809L _XOPEN_SOURCE=700
    _LARGEFILE_SOURCE _LARGEFILE64_SOURCE __USE_GNU __USE_MISC __USE_ISOC99 __USE_POSIX __USE_XOPEN
"""
_X86 = """
    __x86_64 __x86_64__ __amd64 __amd64__ __k8 __k8__ __MMX__ __SSE__ __SSE2__ __SSE_MATH__ __SSE2_MATH__ __FXSR__
    __SIZEOF_FLOAT80__=16 __SIZEOF_FLOAT128__=16 __WCHAR_TYPE__=int __WCHAR_MAX__=0x7fffffff
"""
_ARM = "__aarch64__ __AARCH64EL__ __ARM_64BIT_STATE __ARM_ARCH=8 __ARM_NEON __CHAR_UNSIGNED__"
# libcu++ defines these too, to the same values, and relies on them afterwards.
_FLOATING_POINT = """
    __CHAR_BIT__=8 __FLT_RADIX__=2 __FLT_MANT_DIG__=24 __FLT_DIG__=6 __FLT_DECIMAL_DIG__=9 __FLT_MIN_EXP__=(-125)
    __FLT_MAX_EXP__=128 __FLT_MIN_10_EXP__=(-37) __FLT_MAX_10_EXP__=38 __FLT_MIN__=1.17549435082228750797e-38F
    __FLT_MAX__=3.40282346638528859812e+38F __FLT_EPSILON__=1.1920928955078125e-7F
    __FLT_DENORM_MIN__=1.40129846432481707092e-45F __FLT_HAS_DENORM__ __FLT_HAS_INFINITY__ __FLT_HAS_QUIET_NAN__
    __DBL_MANT_DIG__=53 __DBL_DIG__=15 __DBL_DECIMAL_DIG__=17 __DBL_MIN_EXP__=(-1021) __DBL_MAX_EXP__=1024
    __DBL_MIN_10_EXP__=(-307) __DBL_MAX_10_EXP__=308 __DBL_MIN__=2.22507385850720138309e-308
    __DBL_MAX__=1.79769313486231570815e+308 __DBL_EPSILON__=2.22044604925031308085e-16
    __DBL_DENORM_MIN__=4.94065645841246544177e-324 __DBL_HAS_DENORM__ __DBL_HAS_INFINITY__ __DBL_HAS_QUIET_NAN__
"""
_C_LIBRARY = """
    LITTLE_ENDIAN=1234 BIG_ENDIAN=4321 PDP_ENDIAN=3412 BYTE_ORDER=1234 EXIT_SUCCESS=0 EXIT_FAILURE RAND_MAX=2147483647
    EOF=(-1) BUFSIZ=8192 FILENAME_MAX=4096 FOPEN_MAX=16 SEEK_SET=0 SEEK_CUR=1 SEEK_END=2 CLOCKS_PER_SEC=1000000L
    CLOCK_REALTIME=0 CLOCK_MONOTONIC=1 TIME_UTC PATH_MAX=4096 NAME_MAX=255 LINE_MAX=2048 PIPE_BUF=4096 MAX_INPUT=255
    LONG_BIT=64 WORD_BIT=32 BOOL_MAX BOOL_WIDTH SSIZE_MAX=9223372036854775807L LONG_LONG_MAX=9223372036854775807LL
    LONG_LONG_MIN=(-9223372036854775807LL-1) ULONG_LONG_MAX=18446744073709551615ULL MAXFLOAT=3.40282347e+38F
    FP_NAN=0 FP_INFINITE=1 FP_ZERO=2 FP_SUBNORMAL=3 FP_NORMAL=4 FP_ILOGB0=(-2147483647-1) FP_ILOGBNAN=(-2147483647-1)
    MATH_ERRNO=1 MATH_ERREXCEPT=2 math_errhandling=3
    INFINITY=__builtin_bit_cast(float,0x7f800000) NAN=__builtin_bit_cast(float,0x7fc00000)
    HUGE_VALF=__builtin_bit_cast(float,0x7f800000) HUGE_VAL=__builtin_bit_cast(double,0x7ff0000000000000)
    offsetof(type,member)=((size_t)__INTADDR__(&((type*)0)->member))
    __GNUC_PREREQ(major,minor)=((major)*65536+(minor)<=12*65536+2)
    __GLIBC_PREREQ(major,minor)=((major)*65536+(minor)<=2*65536+36)
    __cpp_digit_separators=201309L __cpp_rvalue_reference=200610L
"""
_CONSTANTS = """
    M_E=2.7182818284590452354 M_LOG2E=1.4426950408889634074 M_LOG10E=0.43429448190325182765
    M_LN2=0.69314718055994530942 M_LN10=2.30258509299404568402 M_PI=3.14159265358979323846
    M_PI_2=1.57079632679489661923 M_PI_4=0.78539816339744830962 M_1_PI=0.31830988618379067154
    M_2_PI=0.63661977236758134308 M_2_SQRTPI=1.12837916709551257390 M_SQRT2=1.41421356237309504880
    M_SQRT1_2=0.70710678118654752440
"""
_GNU_SPELLINGS = """
    __asm__=asm __const=const __const__=const __signed=signed __signed__=signed __volatile=volatile
    __builtin_offsetof(type,member)=((size_t)__INTADDR__(&((type*)0)->member)) __builtin_constant_p(x)=0
    __builtin_inff()=__builtin_bit_cast(float,0x7f800000) __builtin_huge_valf()=__builtin_bit_cast(float,0x7f800000)
    __builtin_inf()=__builtin_bit_cast(double,0x7ff0000000000000) __builtin_trap=__trap
    __builtin_huge_val()=__builtin_bit_cast(double,0x7ff0000000000000)
    __builtin_memcpy=memcpy __builtin_memset=memset __builtin_fabsf=fabsf __builtin_fabs=fabs __builtin_sqrtf=sqrtf
    __builtin_sqrt=sqrt __typeof__(...)=__rtcx_typeof<decltype((__VA_ARGS__))>
    __typeof(...)=__rtcx_typeof<decltype((__VA_ARGS__))> typeof(...)=__rtcx_typeof<decltype((__VA_ARGS__))>
"""
TYPEOF = """\
template <class T> struct __rtcx_unreferenced { typedef T type; };
template <class T> struct __rtcx_unreferenced<T&> { typedef T type; };
template <class T> struct __rtcx_unreferenced<T&&> { typedef T type; };
template <class T> using __rtcx_typeof = typename __rtcx_unreferenced<T>::type;
"""
NVRTC_ONLY = ("__USE_FAST_MATH__", "__CUDA_FTZ", "__CUDA_PREC_DIV", "__CUDA_PREC_SQRT")
"""NVRTC defines these, even as 0, and nvcc never does."""
TYPES = {
    "ushort": "unsigned short",
    "uint": "unsigned int",
    "ulong": "unsigned long",
    "u_char": "unsigned char",
    "u_short": "unsigned short",
    "u_int": "unsigned int",
    "u_long": "unsigned long",
    "float_t": "float",
    "double_t": "double",
    **dict.fromkeys(("ssize_t", "off_t", "time_t"), "long"),
    **{f"__int{one.bits}_t": f"signed {one.spelling}" for one in (CHAR, SHORT, INT, LONG)},
    **{f"{u}int{one.bits}_t": f"unsigned {one.spelling}" for one in (CHAR, SHORT, INT, LONG) for u in ("u_", "__u")},
}


def host_macros(strict: bool) -> Macros:
    """Returns the host compiler's macros, which system headers must not see. `strict` is for an explicit `-std`."""
    macros = _parsed(f"{_HOST} {_ARM if IS_ARM else _X86} {'__STRICT_ANSI__' if strict else 'linux unix'}")
    for stem, integer in {"SCHAR": CHAR, "SHRT": SHORT, "INT": INT, "LONG": LONG, "LONG_LONG": LONG_LONG}.items():
        macros |= {f"__{stem}_MAX__": integer.largest, f"__{stem}_WIDTH__": str(integer.bits)}
    named = [(f"INT{name.upper()}", f"UINT{name.upper()}", integer) for name, integer in sized_integers(LONG)]
    for signed, unsigned, integer in [*named, ("PTRDIFF", "SIZE", LONG)]:
        macros |= {f"__{signed}_TYPE__": f"signed {integer.spelling}", f"__{signed}_MAX__": integer.largest}
        macros[f"__{unsigned}_TYPE__"] = f"unsigned {integer.spelling}"
        macros[f"__{unsigned}_MAX__"] = integer.unsigned_largest
        if not signed[3:].isdigit():
            macros[f"__{signed}_WIDTH__"] = str(integer.bits)
        if signed[3:].isdigit() or signed == "INTMAX":
            macros[f"__{signed}_C(n)"] = pasted(integer.suffix)
            macros[f"__{unsigned}_C(n)"] = pasted(integer.unsigned_suffix)
    return macros | {"__SIZE_WIDTH__": "64", "__CHAR16_TYPE__": "unsigned short", "__CHAR32_TYPE__": "unsigned int"}


def library_macros() -> Macros:
    constants = {name + form: value + form for name, value in _parsed(_CONSTANTS).items() for form in ("", "f", "l")}
    return _parsed(f"{_FLOATING_POINT} {_C_LIBRARY} {_GNU_SPELLINGS}") | constants | limits_macros()


def _parsed(table: str) -> Macros:
    """Parses a table of words that are spelled as after `-D`."""
    return {name: value or "1" for name, _, value in (word.partition("=") for word in table.split())}
