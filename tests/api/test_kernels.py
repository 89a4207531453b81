"""Finding kernels by name, and what they say about themselves. None of it needs a GPU."""

import enum
from pathlib import Path

import numpy as np
import pytest

import rtcx_lab as rtcx
from rtcx_lab.api.handles import library_of

KERNELS = Path(__file__).parents[1] / "kernels"
STAMP = "template <class T, int N> __global__ void stamp(T* out) { *out = N; }"


def result(device, kernel, dtype="int32"):
    out = device.array([0], dtype)
    kernel[1, 1](out)
    return out.tolist()[0]


def test_cpp_names(device, cases):
    fragment = rtcx.compile(cases / "10-cpp-names.cu", name="names")
    assert [result(device, fragment[name]) for name in ("mark", "lab::mark", "hidden")] == [1, 2, 3]
    assert [result(device, fragment.twin, dtype) for dtype in ("int32", "float32")] == [4, 5]
    assert result(device, fragment["twin(float *)"], "float32") == 5
    with pytest.raises(rtcx.ArgumentError, match=r"(?s)no overload.*twin\(float\* out\).*twin\(int\* out\)"):
        result(device, fragment.twin, "int64")
    with pytest.raises(rtcx.ArgumentError, match="fit 2 overloads"):
        fragment.twin[1, 1](None)
    with pytest.raises(rtcx.RtcxError, match=r"(?s)twin is overloaded.*twin\(int\*\)"):
        _ = fragment.twin.registers
    with pytest.raises(KeyError, match=r"Did you mean mark\? Its kernels: hidden, lab::mark, mark, twin"):
        fragment["mrak"]
    with pytest.raises(AttributeError, match="Its kernels"):
        _ = fragment.mrak


def test_overloads_on_scalars_go_by_the_kind_of_number(device):
    source = "".join(
        f"__global__ void f(int* o, {t} v) {{ *o = {n}; }}" for n, t in enumerate(["int", "float", "bool"])
    )
    kernel, out = rtcx.compile(source).f, device.array([9], "int32")
    for value, expected in ((5, 0), (2.0, 1), (np.float32(3), 1), (True, 2)):
        kernel.forall(1)(out, value)
        assert int(out[0]) == expected


def test_overloads_are_chosen_as_in_cpp(device):
    kernels = rtcx.compile("""
        enum Color { Red, Green };
        __global__ void f(int* o, int) { *o = 1; }
        __global__ void f(int* o, float) { *o = 2; }
        __global__ void f(int* o, Color) { *o = 3; }
        __global__ void g(int, int, int) {}
        __global__ void g(float, float, float) {}""")
    out, green, unrelated = device.array([0], "int32"), enum.IntEnum("C", "GREEN").GREEN, enum.IntEnum("N", "ONE").ONE
    for value, expected in ((np.array(3), 1), (np.array(3.0), 2), (np.True_, 1), (green, 3), (unrelated, 1)):
        kernels.f[1, 1](out, value)
        assert int(out[0]) == expected
    with pytest.raises(rtcx.ArgumentError, match="fit 2 overloads"):
        kernels.g[1, 1](1, 2, 3.0)


def test_template_instances_ahead_and_on_demand(device, cache):
    fragment = rtcx.compile(STAMP, instantiate=["stamp<unsigned, 1 + 1>"], cache=cache, name="t")
    assert list(fragment.kernels) == ["stamp<unsigned int, 2>"]
    assert fragment["stamp<unsigned,1+1>"] is fragment["stamp<unsigned int, 2>"]
    library = rtcx.link([fragment, rtcx.compile("")], cache=cache)
    for holder in (fragment, library):
        assert result(device, holder["stamp< float,3 >"], "float32") == 3
    assert [(p.name, p.type) for p in library["stamp<float, 3>"].params] == [("out", "float*")]
    assert library_of(library["stamp<float, 3>"]).cache_state == "memory"
    with pytest.raises(KeyError, match="stamp is a template"):
        fragment["stamp"]
    with pytest.raises(rtcx.CompileError, match="cannot instantiate stamp<nope,3>"):
        fragment["stamp<nope, 3>"]


def test_an_instance_made_on_demand_shares_its_librarys_globals(device):
    source = "__constant__ int step; __device__ int total;\n"
    library = rtcx.compile(source + "template <int N> __global__ void add() { total += N * step; }")
    library.globals["step"] = 5
    library["add<2>"][1, 1]()
    library["add<3>"][1, 1]()
    assert library.globals["total"] == 25


def test_dependent_parameter_types_are_resolved():
    source = """
        struct Config { using Value = short; };
        template <class C> __global__ void k(typename C::Value* p, decltype(C{}) c) {}
        template __global__ void k<Config>(short*, Config);
    """
    assert [(p.name, p.type) for p in rtcx.compile(source)["k<Config>"].params] == [("p", "short*"), ("c", "Config")]


def test_kernels_that_macros_make_have_names_and_types(device):
    source = '#define MAKE(T) extern "C" __global__ void one_##T(T* out) { *out = 1; }\nMAKE(int)\nMAKE(float)'
    fragment = rtcx.compile(source)
    assert [(p.name, p.type) for p in fragment.one_float.params] == [("out", "float*")]
    assert sorted(symbol.name for symbol in fragment.provides) == ["one_float", "one_int"]
    with pytest.raises(rtcx.ArgumentError, match="needs float32"):
        result(device, fragment.one_float)


def test_a_source_with_very_many_kernels_still_gives_their_types():
    fragment = rtcx.compile("".join(f'extern "C" __global__ void k{n}(short* p{n}) {{}}\n' for n in range(450)))
    assert [(p.name, p.type) for p in fragment.k449.params] == [("p449", "short*")]


def test_parameters_have_the_compilers_types_and_offsets():
    source = """
        typedef const float* __restrict__ Input;
        #ifdef NEVER
        extern "C" __global__ void k(int wrong) {}
        #else
        extern "C" __global__ void __launch_bounds__(64) k(char c, Input x, size_t n = 3, float4 v = {}) {}
        #endif
    """
    params = [(p.name, p.type, p.size, p.offset) for p in rtcx.compile(source).k.params]
    assert params == [
        ("c", "char", 1, 0),
        ("x", "const float*", 8, 8),
        ("n", "unsigned long", 8, 16),
        ("v", "float4", 16, 32),
    ]


def test_provides_and_needs():
    source = """
        struct alignas(16) Pair { int key; double value; };
        __device__ float unused(float);
        extern "C" __device__ Pair merge(Pair a, const Pair& b);
        extern __device__ int counts[];
        static __device__ int helper() { return 1; }
        namespace lab {
        __constant__ float table[2][3];
        __device__ Pair twice(Pair p, const Pair& q) { counts[helper()]++; return merge(p, q); }
        }
    """
    fragment = rtcx.compile(source)
    assert [(str(s), s.mangled) for s in fragment.provides] == [
        ("float lab::table[2][3]", "_ZN3lab5tableE"),
        ("Pair lab::twice(Pair p, const Pair& q)", "_ZN3lab5twiceE4PairRKS0_"),
    ]
    assert [symbol.mangled for symbol in fragment.needs] == ["merge", "counts"]
    assert all(symbol.mangled in fragment.ptx for symbol in (*fragment.provides, *fragment.needs))
    pair = fragment.needs[0].returns
    assert (pair.spelling, pair.size, pair.alignment) == ("Pair", 16, 16)
    assert [(m.name, m.type, m.offset) for m in pair.members] == [("key", "int", 0), ("value", "double", 8)]


@pytest.mark.parametrize("arch", [80, 90])
def test_resources_come_from_the_cubin(arch):
    source = """
        __global__ void tile(float* x, int i) {
          __shared__ float s[300]; float local[500];
          for (int n = 0; n < 500; ++n) local[n] = x[n];
          local[i] += 1; s[threadIdx.x] = local[i + threadIdx.x]; __syncthreads(); *x = s[i];
        }
    """
    kernel = rtcx.compile(source, arch=arch).tile
    assert (kernel.shared_bytes, kernel.stack_bytes, kernel.spill_bytes) == (1200, 2000, 0)
    squeezed = rtcx.compile(KERNELS / "math_modes.cu", arch=arch, options=["-maxrregcount=32"]).hungry
    assert squeezed.registers == 32 and squeezed.spill_bytes > 0


def test_occupancy_follows_each_limit():
    fragment = rtcx.compile(KERNELS / "math_modes.cu", arch=80)
    light, hungry = fragment.mixed, fragment.hungry
    assert [light.occupancy(block) for block in (32, 256, (16, 16), 1024, 2048)] == [0.5, 1, 1, 1, 0]
    assert light.occupancy(256, shared=80_000) == 0.25
    assert 64 < hungry.registers <= 128 and 0.25 <= hungry.occupancy(128) < 0.5


def test_a_kernels_listings_hold_it_and_its_callees_only():
    source = """
        __device__ __noinline__ float helper(float v) { return v * 3; }
        __global__ void caller(float* x) { *x = helper(*x); }
        __global__ void bystander(float* x) { *x = 1; }
    """
    kernel = rtcx.compile(source).caller
    assert "mul.f32" in kernel.ptx and "bystander" not in kernel.ptx
    assert "FMUL" in kernel.sass and "bystander" not in kernel.sass


def test_kernels_named_like_attributes():
    fragment = rtcx.compile("".join(f"__global__ void {name}() {{}}" for name in ("ptx", "name", "arch")), name="f")
    library = rtcx.link([fragment], name="lib")
    assert isinstance(library.ptx, str) and library["ptx"].name == "ptx"
    assert [d.message for d in library.diagnostics] == [
        f'lib.{name} is an attribute: the kernel is lib["{name}"]' for name in ("arch", "name", "ptx")
    ]
    assert (library.name, library["name"].name, fragment.name) == ("lib", "name", "f")
    with pytest.raises(AttributeError, match="cannot be changed"):
        fragment.source = ""


def test_probing_a_fragment_that_cannot_link_alone_raises_no_link_error():
    body = rtcx.compile("__device__ int f(); __global__ void k(int* p) { *p = f(); }")
    assert not hasattr(body, "shape")
    with pytest.raises(rtcx.LinkError, match="needs f"):
        _ = body.k


def test_a_prebuilt_kernel_of_unknown_types_still_has_its_sizes_checked(device, tmp_path):
    path = tmp_path / "k.ptx"
    path.write_text(rtcx.compile('extern "C" __global__ void k(int* out, int n) { *out = n; }').ptx)
    kernel, out = rtcx.link([path]).k, device.array([0], "int32")
    with pytest.warns(rtcx.RtcxWarning, match="only sizes are checked"):
        kernel[1, 1](out, np.int32(4))
    assert int(out[0]) == 4
    for value, message in ((4, "needs a NumPy scalar"), (np.int64(4), "has 4 bytes, got 8"), (out, "no pointer")):
        with pytest.raises(rtcx.ArgumentError, match=message):
            kernel[1, 1](out, value)


def test_a_kernels_ptx_goes_past_a_brace_in_inline_assembly():
    source = r"""__global__ void k(int* x) { asm volatile("{\n.reg .b32 t;\n}\n"); *x = 12345; }
                 __global__ void other(int* x) { *x = 777; }"""
    ptx = rtcx.compile(source).k.ptx
    assert "12345" in ptx and "777" not in ptx and ptx.count("{") == ptx.count("}")


def test_none_stands_for_an_empty_list():
    fragment = rtcx.compile("__global__ void k() {}", options=None, include_dirs=None, instantiate=None)
    assert list(rtcx.link([fragment], options=None).kernels) == ["k"]
