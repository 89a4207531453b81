"""Stands in for the headers that a host compiler would supply, and for CUDA's own that NVRTC refuses.

A stand-in is a few generated lines, handed to NVRTC in memory under the header's name. It brings in
*parts*: files in include/rtcx, or headers of libcu++ with their names lifted into `std`.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from rtcx_lab.cxx.index import view
from rtcx_lab.cxx.lexer import IDENTIFIER, blank_comments, without_comments
from rtcx_lab.engine.headers.integer_types import LIMITS, LONG, STDINT, stdint_types
from rtcx_lab.util.stamps import Stamp, stamp
from rtcx_lab.util.text import read_source


@dataclass(frozen=True)
class Part:
    include: str
    answers: str = ""
    """The headers that always bring it. One with `lifted` names alone waits until they are used: libcu++ is slow."""
    lifted: str = ""
    """Names of `cuda::std` that become names of `std`."""
    globals: str = ""
    """A pattern for the other names that it supplies."""


def _with_suffix(suffix: str, names: str) -> str:
    return " ".join(f"{name} {name}{suffix}" for name in names.split())


_TRAITS = _with_suffix(
    "_v",
    """alignment_of conjunction disjunction extent is_abstract is_arithmetic is_array is_assignable is_base_of is_class
    is_compound is_const is_constructible is_convertible is_copy_assignable is_copy_constructible
    is_default_constructible is_destructible is_empty is_enum is_final is_floating_point is_function is_fundamental
    is_integral is_invocable is_invocable_r is_lvalue_reference is_move_assignable is_move_constructible
    is_null_pointer is_object is_pointer is_polymorphic is_reference is_rvalue_reference is_same is_scalar is_signed
    is_standard_layout is_trivial is_trivially_constructible is_trivially_copyable is_trivially_destructible is_union
    is_unsigned is_void is_volatile negation rank""",
)
_TRANSFORMS = _with_suffix(
    "_t",
    """add_const add_cv add_lvalue_reference add_pointer add_rvalue_reference add_volatile aligned_storage common_type
    conditional decay enable_if invoke_result make_signed make_unsigned remove_all_extents remove_const remove_cv
    remove_cvref remove_extent remove_pointer remove_reference remove_volatile type_identity underlying_type""",
)
PARTS = {
    "c": Part("rtcx/c_library.h"),
    "math": Part("rtcx/math.h", "math.h cmath cstdlib complex"),
    "float": Part("rtcx/float.h", "float.h cfloat", globals="(?:FLT|DBL)_[A-Z_10]+"),
    "limits.h": Part(LIMITS, "limits.h climits"),
    "stdint": Part(
        STDINT,
        "stdint.h cstdint inttypes.h cinttypes",
        globals=r"U?INT(?:8|16|32|64|PTR|MAX)_(?:MIN|MAX|C)|SIZE_MAX|PRI[diouxX](?:8|16|32|64|PTR|MAX)",
    ),
    "cstddef": Part("cuda/std/cstddef", lifted="byte max_align_t to_integer"),
    "limits": Part("cuda/std/limits", lifted="numeric_limits"),
    "type_traits": Part(
        "cuda/std/type_traits",
        lifted=f"{_TRAITS} {_TRANSFORMS} bool_constant false_type integral_constant true_type void_t",
    ),
    "utility": Part(
        "cuda/std/utility",
        lifted="""as_const declval exchange get index_sequence index_sequence_for integer_sequence make_index_sequence
        make_integer_sequence make_pair pair swap""",
    ),
    "tuple": Part(
        "cuda/std/tuple",
        lifted="apply forward_as_tuple get ignore make_tuple tie tuple tuple_cat tuple_element_t tuple_size_v",
    ),
    "array": Part("cuda/std/array", lifted="array get"),
    "span": Part("cuda/std/span", lifted="dynamic_extent span"),
    "optional": Part("cuda/std/optional", lifted="make_optional nullopt nullopt_t optional"),
    "variant": Part("cuda/std/variant", lifted="get get_if holds_alternative monostate variant visit"),
    "bit": Part(
        "cuda/std/bit",
        lifted="""bit_cast bit_ceil bit_floor bit_width countl_one countl_zero countr_one countr_zero has_single_bit
        popcount rotl rotr""",
    ),
    "ratio": Part("cuda/std/ratio", lifted="ratio"),
    "iterator": Part("cuda/std/iterator", lifted="advance begin data distance end iterator_traits next prev size"),
    "functional": Part(
        "cuda/std/functional",
        lifted="""bit_and bit_or bit_xor divides equal_to greater greater_equal invoke less less_equal logical_and
        logical_not logical_or minus modulus multiplies negate not_equal_to plus""",
    ),
    "numeric": Part(
        "cuda/std/numeric",
        lifted="accumulate exclusive_scan gcd inclusive_scan inner_product iota lcm partial_sum reduce",
    ),
    "algorithm": Part(
        "rtcx/algorithm.h",
        lifted="""all_of any_of binary_search clamp copy copy_if copy_n count count_if equal equal_range fill fill_n
        find find_if for_each is_sorted lexicographical_compare lower_bound max max_element merge min min_element
        minmax minmax_element none_of reverse rotate swap_ranges transform unique upper_bound""",
    ),
    "complex": Part("rtcx/complex.h", lifted="arg complex conj imag norm polar proj real"),
    "half": Part("cuda_fp16.h", globals=r"__half\w*|half2?|__float2half\w*"),
    "bfloat16": Part("cuda_bf16.h", globals=r"(?:__)?nv_bfloat162?|__float2bfloat16\w*"),
    "cuComplex": Part("cuComplex.h", globals=r"(?:make_)?cu(?:Float|Double)?Complex"),
    "cufft": Part("rtcx/cufft.h", globals="cufft(?:Double)?(?:Complex|Real)"),
    "cub": Part("rtcx/cub.h", "cub/cub.cuh"),
    "thrust": Part("rtcx/thrust_complex.h", "thrust/complex.h"),
    "thrust_algorithms": Part("rtcx/thrust_algorithms.h", globals="seq|device"),
    "thrust_swap": Part("rtcx/thrust_swap.h", "thrust/swap.h"),
}
# Every program that nvcc builds has these, whatever it includes.
_ALWAYS = ("c", "math")
# Libraries for the host, such as cuBLAS, bring these along.
_FROM_LIBRARIES = {"half", "bfloat16", "cuComplex", "cufft"}

_C_LIBRARY = """assert ctype errno fenv float inttypes limits locale math setjmp signal stdarg stdbool stddef stdint
    stdio stdlib string time wchar"""
_CPP_LIBRARY = """algorithm array bit complex concepts functional initializer_list iterator limits memory.h new numbers
    numeric optional ratio span tuple type_traits utility variant version"""
_CPP_FOR_HOST = """any atomic barrier bitset charconv chrono codecvt compare condition_variable deque exception
    execution filesystem format forward_list fstream future iomanip ios iosfwd iostream istream latch list locale map
    memory memory_resource mutex ostream print queue random ranges regex semaphore set shared_mutex source_location
    sstream stack stdexcept streambuf string string_view system_error thread typeindex typeinfo unordered_map
    unordered_set valarray vector"""
_LINUX = """alloca.h arpa/inet.h cxxabi.h dirent.h dlfcn.h emmintrin.h endian.h execinfo.h fcntl.h features.h getopt.h
    glob.h immintrin.h libgen.h malloc.h netdb.h omp.h pthread.h sched.h semaphore.h strings.h sys/mman.h sys/param.h
    sys/stat.h sys/time.h sys/types.h unistd.h x86intrin.h xmmintrin.h"""
_OTHER_LIBRARIES = """conio.h curand.h helper_cuda.h helper_functions.h helper_gl.h helper_image.h helper_string.h
    helper_timer.h mpi.h nccl.h Python.h Windows.h windows.h"""
_STANDARD = {*_CPP_LIBRARY.split(), *(form.format(name) for name in _C_LIBRARY.split() for form in ("{}.h", "c{}"))}
_WITH_THE_SYSTEM = {*_CPP_FOR_HOST.split(), *_LINUX.split()} - {"format", "print"}
_HOST_ONLY = {*_CPP_FOR_HOST.split(), *_LINUX.split(), *_OTHER_LIBRARIES.split()}
_HOST_FOLDERS = re.compile(r"(?:arpa|ATen|bits|c10|GL|GLFW|gtest|netinet|opencv2|pybind11|sys|torch)/")
# These may be in the toolkit, but declare host functions.
_HOST_LIBRARIES = re.compile(
    r"(?:cublas(?:_v2|_api|Lt|Xt)?|cudnn\w*|cufft(?:Xt|w)?|cusolver\w+|cusparse(?:_v2)?|cutensor|npp\w*"
    r"|cuda_(?:profiler_api|gl_interop|occupancy)|cuda(?:Profiler|GL|Typedefs)|nvml|nvrtc|nvToolsExt\w*)\.h"
    r"|nvtx3/.*|cub/(?:device/device_\w+|util_allocator)\.cuh"
    r"|thrust/(?:(?:device|host|uninitialized|universal)_\w+|adjacent_difference|allocate_unique|binary_search|copy"
    r"|count|equal|execution_policy|extrema|fill|find|for_each|gather|generate|inner_product|logical|memory|merge"
    r"|mismatch|partition|random|random/\w+|reduce|remove|replace|reverse|scan|scatter|sequence|set_operations|shuffle"
    r"|sort|system_error|system/cuda/\w+|tabulate|transform|transform_reduce|transform_scan|unique"
    r"|iterator/retag|mr/\w+|per_device_resource|zip_function)\.h"
)
_REPLACED = ("cuda.h", "cub/cub.cuh", "thrust/complex.h", "thrust/swap.h")
FOR_TOOLKIT = ("assert.h", "limits.h", "math.h", "memory.h", "stddef.h", "stdint.h", "stdio.h", "stdlib.h", "string.h")
"""What CUDA's own headers include even under NVRTC. They ask `__has_include` about none of these."""

_LIFTED = {key: frozenset(part.lifted.split()) for key, part in PARTS.items() if part.lifted}
_LIFTED["stdint"] = frozenset(stdint_types(LONG))
_GLOBAL_KEYS = [key for key, part in PARTS.items() if part.globals]
_GLOBALS = re.compile("|".join(f"({PARTS[key].globals})" for key in _GLOBAL_KEYS))
# A macro that is only tested for must not be supplied for that.
_CONDITION = re.compile(r"^[ \t]*#[ \t]*(?:el)?if(?:n?def|.*\bdefined)\b.*", re.MULTILINE)
_STD_NAME = re.compile(r"(?<!\w)(?<!\w::)std\s*::\s*(\w+)")
_USING_STD = re.compile(r"\busing\s+namespace\s+std\s*;")
_TEMPLATE_OR_CALL = re.compile(r"(?<![\w.:>])(?!m(?:in|ax)\()(\w+)(?:<|\()")
_DECLARED = re.compile(
    r"(?:#[ \t]*define|\busing|\bstruct)[ \t]+(\w+)|\btypedef\b[\w \t]{1,80}\b(\w+)[ \t]*;"
    r"|\b(?:float|double|int)[ \t]+(\w+)"
)


def stands_in(name: str, in_toolkit: bool) -> bool:
    """Whether there is a stand-in for a header that is not one of the user's."""
    if _HOST_LIBRARIES.fullmatch(name):
        return True
    return name in _REPLACED if in_toolkit else name in _STANDARD or is_host_only(name)


def is_on_every_system(name: str) -> bool:
    """Whether the header comes with any Linux that has a C++ compiler."""
    return name in _STANDARD or name in _WITH_THE_SYSTEM


def is_host_only(name: str) -> bool:
    return name in _HOST_ONLY or bool(_HOST_FOLDERS.match(name) or _HOST_LIBRARIES.fullmatch(name))


def _is_library(name: str) -> bool:
    return name.startswith(("torch/", "ATen/", "c10/")) or bool(_HOST_LIBRARIES.fullmatch(name))


def _is_thrust(name: str) -> bool:
    return name.startswith("thrust/") and is_host_only(name)


def parts_used(texts: Iterable[str], headers: Collection[str]) -> frozenset[str]:
    """The parts whose names the texts use and do not declare. `headers` are the stand-ins they include."""
    uses = [_uses(text) for text in texts]
    if not any(use.globals or use.std_names or use.using_std for use in uses):
        return frozenset()
    declared = frozenset().union(*(use.declared for use in uses))
    names = frozenset().union(*(use.std_names for use in uses))
    if any(use.using_std for use in uses):
        names |= frozenset().union(*(use.unqualified for use in uses)) - declared
    # `get` comes with whichever class it is used on.
    found = {key for key, lifted in _LIFTED.items() if not lifted.isdisjoint(names - {"get"})}
    found |= {key for use in uses for name, key in use.globals if name not in declared}
    if not any(map(_is_thrust, headers)):
        found.discard("thrust_algorithms")
    return frozenset(found if any(map(_is_library, headers)) else found - _FROM_LIBRARIES)


@functools.lru_cache(maxsize=1024)
def parts_for(name: str, used: frozenset[str]) -> tuple[str, ...]:
    """What the stand-in for one header brings."""
    answering = (key for key, part in PARTS.items() if name in part.answers.split() or (key == name and key in used))
    return ("c", *answering, *used.intersection(["thrust_algorithms"] if _is_thrust(name) else []))


def implied_parts(used: Collection[str]) -> list[str]:
    """What a program may rely on without including it: nvcc and the host's headers bring much along."""
    return [key for key in PARTS if key in _ALWAYS or key in used]


def stand_in_text(name: str, path: str | None, used: frozenset[str]) -> str:
    """Returns a stand-in's text. `path` is that of the toolkit's header that it replaces, if any."""
    return _driver_header(path, stamp(path)) if path and name == "cuda.h" else parts_text(parts_for(name, used))


@functools.lru_cache(maxsize=2)
def _driver_header(path: str, file_stamp: Stamp | None) -> str:
    """The real <cuda.h>, for types such as CUtensorMap. NVRTC takes its functions only as the device's."""
    lines = (line.rstrip() for line in blank_comments(read_source(path)).split("\n"))
    return "\n".join(f"{line} __device__" if line == "#define CUDAAPI" else line for line in lines if line) + "\n"


def parts_text(keys: Iterable[str]) -> str:
    return "".join(map(_part_text, keys))


@functools.cache
def _part_text(key: str) -> str:
    part = PARTS[key]
    lifted = "".join(f"using ::cuda::std::{name}; " for name in part.lifted.split())
    # A C header may be included inside `extern "C"`.
    return f'extern "C++" {{\n#include <{part.include}>\nnamespace std {{ {lifted}}}\n}}\n'


@dataclass(frozen=True)
class _Uses:
    code: str
    globals: frozenset[tuple[str, str]]
    """Each name with its part."""
    std_names: frozenset[str]
    using_std: bool

    @functools.cached_property
    def unqualified(self) -> frozenset[str]:
        return frozenset(_TEMPLATE_OR_CALL.findall(self.code))

    @functools.cached_property
    def declared(self) -> frozenset[str]:
        return frozenset(name for names in _DECLARED.findall(self.code) for name in names)


@view()
def _uses(text: str) -> _Uses:
    # This runs for every cell, and most have none of these names.
    code = " ".join(_CONDITION.sub("", without_comments(text)).split())
    words = set(IDENTIFIER.findall(code))
    found = frozenset((m[0], _GLOBAL_KEYS[(m.lastindex or 1) - 1]) for m in map(_GLOBALS.fullmatch, words) if m)
    return _Uses(
        code=code,
        globals=found,
        std_names=frozenset(_STD_NAME.findall(code) if "std" in words else ()),
        using_std="using" in words and _USING_STD.search(code) is not None,
    )
