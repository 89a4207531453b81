"""Which pointers a kernel can store through, as its PTX shows."""

import random

import numpy as np
import pytest

import rtcx_lab as rtcx
from rtcx_lab.api.handles import executable_of, record_of
from rtcx_lab.engine.linker.image import ptx_modules
from rtcx_lab.engine.linker.link import link_ptx_early_for
from rtcx_lab.launch.stores.analysis import Stores
from rtcx_lab.launch.stores.kinds import Store

PRELUDE = """
struct Two { float *p, *q; };
__device__ float* kept;
__device__ __noinline__ void put(float* to, float* from) { *to = *from; }
__device__ __noinline__ float* second(float*, float* q) { return q; }
__device__ __noinline__ void put_two(Two two) { *two.q = *two.p; }
__device__ __noinline__ void down(float* p, int n) { if (n) { down(p + 1, n - 1); *p = n; down(p, n / 2); } }
__device__ void (*unknown)(float*, float*) = put;
"""
# The body of `k(float* a, float* b, long n)`, and the pointers that it writes.
BODIES = {
    "*b = *a;": "b",
    "for (long i = threadIdx.x; i < n; i += 32) b[i] += a[i];": "b",
    "b[(int)a[n]] = 1;": "b",
    "b[((long*)a)[n]] = 1;": "b",
    "for (float* p = a; p < a + n; ++p) b[p - a] = *p;": "b",
    "*(float4*)b = __ldg((float4*)a);": "b",
    "atomicAdd(b, *a);": "b",
    "atomicCAS((int*)a, 0, *b);": "a",
    "*(n ? a : b) = 1;": "ab",
    "*b = *(n ? a : b + 1);": "b",
    "*b = (size_t)a % 16 ? 0 : *a;": "b",
    "*(float*)(((size_t)b + 15) & ~15ul) = *a;": "b",
    "__shared__ float s[32]; s[threadIdx.x] = a[n]; __syncthreads(); *b = s[n];": "b",
    "put(b, a);": "b",
    "put(a, b + n);": "a",
    "*second(a, b) = *a;": "b",
    "down(b, *a);": "b",
    "unknown(b, b + 1); b[2] = *a;": "b",
    "kept = a;": "a",
    "float* both[2] = {a, b}; *both[n] = 1;": "ab",
    "*(float*)__shfl_sync(~0u, (size_t)b, 0) = *a;": "b",
    'asm volatile("st.global.f32 [%0], %1;" :: "l"(b), "f"(*a));': "b",
    'printf("%f", *a);': "",
    "memcpy(b, a, n);": "b",
    "memset(a, *b, n);": "a",
    "put_two({a, b});": "b",
}
SOURCE = PRELUDE + "".join(
    f'extern "C" __global__ void k{n}(float* a, float* b, long n) {{ {body} }}\n' for n, body in enumerate(BODIES)
)


def written(library, kernel):
    stores = executable_of(library).stores
    return "".join(name for at, name in enumerate("ab") if stores.through_parameter(kernel, at, 0, 0) != Store.NEVER)


def test_only_the_pointers_that_are_written_are_found():
    library = rtcx.link([rtcx.compile(SOURCE)])
    assert {body: written(library, f"k{n}") for n, body in enumerate(BODIES)} == BODIES


def test_a_debug_build_misses_no_write():
    library = rtcx.link([rtcx.compile(SOURCE, debug=True)])
    assert [body for n, body in enumerate(BODIES) if not set(BODIES[body]) <= set(written(library, f"k{n}"))] == []
    assert [written(library, f"k{n}") for n in range(3)] == ["b"] * 3


def test_the_members_of_a_struct_are_told_apart():
    kernel = rtcx.compile(PRELUDE + "__global__ void k(int n, Two two) { two.q[n] = *two.p; }").k
    fixed, out = np.broadcast_to(np.float32(3), 1), np.zeros(1, "float32")
    kernel.simulate[1, 1](0, (fixed, out))
    assert out[0] == 3
    with pytest.raises(rtcx.ArgumentError, match=r"at two\.q, may be written to"):
        kernel.simulate[1, 1](0, (out, fixed))


def test_every_write_that_the_simulator_sees_was_foreseen():
    rng = random.Random(1)
    steps = ["{} = {};", "{} = n & 1 ? {} : {};", "{} = second({}, {});", "{} = {} + ({} - {}) * (n >> 9);"]
    steps += ["for (int i = 0; i < n; ++i) {{ float* t = r; r = {}; {} = t; }}", "kept = {}; {} = kept;"]
    stores = ["*{} = 1;", "atomicAdd({}, 1);", "put({}, &one);", "put_two({{&one, {}}});", "unknown({}, &one);"]
    bodies = [
        " ".join(step.format(*rng.choices("pqr", k=4)) for step in [*rng.choices(steps, k=3), rng.choice(stores)])
        for _ in range(30)
    ]
    head = 'extern "C" __global__ void k{}(float* p, float* q, float* r, int n)'
    source = "".join(f"{head.format(n)} {{ {body} }}\n" for n, body in enumerate(bodies))
    library = rtcx.link([rtcx.compile(f"{PRELUDE}__device__ float one = 1;\n{source}")])
    never = 0
    for number, body in enumerate(bodies):
        arrays = np.zeros((3, 1), "float32")
        for n in range(3):
            library[f"k{number}"].simulate[1, 1](*arrays, n)
        unwritten = [
            at
            for at in range(3)
            if executable_of(library).stores.through_parameter(f"k{number}", at, 0, 0) == Store.NEVER
        ]
        assert arrays.any() and not arrays[unwritten].any(), body
        never += len(unwritten)
    assert never > len(bodies) / 2


def test_damaged_ptx_gives_an_answer():
    lines, rng = rtcx.link([rtcx.compile(SOURCE)]).ptx.splitlines(), random.Random(2)
    for _ in range(25):
        damaged = [
            line.replace(rng.choice(line), "", 1) if line.startswith("\t") and rng.random() < 0.03 else line
            for line in lines
        ]
        stores = Stores(["\n".join(damaged)])
        assert all(stores.through_parameter(f"k{n}", 0, 0, 0) in Store for n in range(len(BODIES)))
    assert Stores(["no PTX"]).through_parameter("k0", 0, 0, 0) == Store.POSSIBLE


def test_the_next_build_of_a_kernel_links_its_ptx_with_its_cubin():
    source = "__device__ float op(); __global__ void early_ptx(float* x) { *x = op(); }"
    body, op = rtcx.compile(source), rtcx.compile("__device__ float op() { return 3; }")
    assert ptx_modules not in record_of(rtcx.link([body, op])).views
    link_ptx_early_for("early_ptx")
    library = rtcx.link([body, op], cache=False)
    assert record_of(library).views[ptx_modules] == [rtcx.link([body, op]).ptx] == [library.ptx]
    with pytest.raises(rtcx.LinkError, match="op"):
        rtcx.link([body])
