import os
import signal
import threading
from pathlib import Path

import numpy as np
import pytest

import rtcx_lab as rtcx
from rtcx_lab.api.handles import library_of, record_of
from rtcx_lab.measure.sweep.build import VariantBuilder
from rtcx_lab.measure.sweep.globals import StartingGlobals
from rtcx_lab.measure.sweep.tuned_sizes import TunedSizes
from rtcx_lab.measure.sweep.variants import plan_variants

SOURCE = Path(__file__).parents[1] / "kernels" / "measured.cu"
N = 256
gpu = pytest.mark.gpu


def planned(axes, block=None, grid=None, threads=None, shared=0, skip=None):
    return plan_variants(axes, block, grid, threads, shared, skip)


def built(source, name, values, kernel=None, **options):
    builder = VariantBuilder(source, options)
    specs = [builder.spec({name: value}, kernel) for value in values]
    with builder.building(specs) as builds:
        return [builds.result(spec) for spec in specs]


def test_a_list_of_blocks_is_an_axis_and_threads_are_rounded_up():
    variants = planned({"ITEMS": [1, 4]}, block=[64, (16, 2)], threads=lambda ITEMS: (1000 // ITEMS, 3))
    assert [variant.values["block"] for variant in variants] == [64, (16, 2)] * 2
    assert [variant.grid for variant in variants] == [(16, 3, 1), (63, 2, 1), (4, 3, 1), (16, 2, 1)]
    assert variants[0].macros == {"ITEMS": 1}


@pytest.mark.parametrize(
    ("axes", "block"),
    [
        ({"B": [32, 64]}, "B"),
        ({"B": (2**power for power in (5, 6))}, "B"),
        ({"B": [16, 32]}, lambda B: 2 * B),
        ({"block": [32, 64]}, None),
        (None, range(32, 65, 32)),
        ({}, np.array([32, 64])),
    ],
)
def test_ways_to_give_the_block(axes, block):
    variants = planned(axes, block, grid=lambda block: 128 // block, shared=lambda **all: 4 * all["block"])
    assert [(v.grid[0], v.block[0], v.shared) for v in variants] == [(4, 32, 128), (2, 64, 256)]


@pytest.mark.parametrize("skip", [lambda A, block: A * block > 64, lambda named: named["A"] * named["block"] > 64])
def test_skip_takes_names_or_a_dict(skip):
    assert len(planned({"A": [1, 2]}, [32, 64], grid=1, skip=skip)) == 3


def test_a_shape_that_only_some_variants_lack_is_theirs_alone():
    assert [bool(v.problem) for v in planned({"A": [1, 8]}, 32, grid=lambda A: 4 // A)] == [False, True]


@pytest.mark.parametrize(
    ("arguments", "kind", "words"),
    [
        ({"block": 32}, TypeError, "either grid="),
        ({"grid": 1}, TypeError, "Give the block"),
        ({"block": 32, "grid": 2.5}, rtcx.LaunchError, "Round up"),
        ({"block": "B", "grid": 1}, rtcx.RtcxError, "the axes are: A"),
        ({"block": 32, "grid": lambda a: a}, TypeError, "It can ask for A, block"),
        ({"block": 32, "grid": 1, "skip": lambda A: True}, rtcx.RtcxError, "leaves no variant"),
    ],
)
def test_a_bad_plan_is_refused_before_anything_is_built(arguments, kind, words):
    with pytest.raises(kind, match=words):
        rtcx.sweep("not code", {"A": [1]}, args=(), **arguments)


def test_a_variant_that_does_not_build_is_an_answer():
    good, bad = built(SOURCE, "FLAW", [0, 1], "twice")
    assert good.name == "twice" and isinstance(bad, rtcx.CompileError) and "flaw one" in str(bad)
    with pytest.raises(rtcx.RtcxError, match="Say which kernel"):
        built(SOURCE, "FLAW", [0, 2])


def test_an_axis_that_changes_nothing_is_caught():
    def axis_warnings(source, *macros):
        builder = VariantBuilder(source, {})
        return " ".join(builder.axis_warnings(builder.spec(dict.fromkeys(macros, 1), None), ["BLOCK"]))

    assert axis_warnings(SOURCE, "ITEMS", "FLAW", "BLOCK") == axis_warnings("// #define N 3\n#define NN N", "N") == ""
    assert "never names ITMES" in axis_warnings(SOURCE, "ITMES")
    assert "may override" in axis_warnings("#ifndef GUARD_H\n#define N 3\n#endif", "N")
    with pytest.raises(rtcx.CompileError, match="#ifndef N"):
        axis_warnings("#ifdef N\n#endif\n#define N 3", "N")


def result_of(device, kernel):
    y = device.array([0], "int32")
    device.launch(kernel, 1, 1, y)
    return int(y[0])


def test_a_library_is_built_again_around_the_fragment_that_names_the_macro(device):
    body = rtcx.compile("__device__ int op(); __global__ void k(int* y) { *y = op(); }")
    library = rtcx.link([body, rtcx.compile("__device__ int op() { return N + M; }", defines={"N": 1, "M": 10})])
    kernels = built(library.k, "N", [2, 3])
    assert [result_of(device, kernel) for kernel in kernels] == [12, 13]
    assert all(record_of(body) in record_of(library_of(kernel)).parts for kernel in kernels)


@pytest.mark.parametrize("compiled", [False, True])
def test_an_axis_can_be_a_template_argument(device, compiled):
    source = "template <int value> __global__ void k(int* y) { *y = value; }"
    kernels = built(rtcx.compile(source) if compiled else source, "N", [2, 3], "k<N>")
    assert [result_of(device, kernel) for kernel in kernels] == [2, 3]


def test_a_kernel_is_no_kernels_name():
    kernel = rtcx.compile(SOURCE).twice
    with pytest.raises(TypeError, match="such as 'twice'"):
        rtcx.sweep(SOURCE, kernel=kernel, args=(), block=1, grid=1)


def started(source, name, values, given=None):
    kernels = built(source, name, values)
    starting = StartingGlobals(VariantBuilder(source, {}).original, given or {})
    for kernel in kernels * 2:  # as for two block sizes
        starting.set_in(library_of(kernel))
    return kernels


def test_globals_carry_over_but_an_axis_keeps_its_initial_value(device):
    source = """
        __device__ int items = N, assigned = N, written;
        __global__ void fill() { written = 500; }
        __global__ void k(int* y) { *y = written + assigned + items; }"""
    fragment = rtcx.compile(source, defines={"N": 1})
    fragment.globals["assigned"] = 70
    device.launch(fragment.fill, 1, 1)
    assert [result_of(device, kernel) for kernel in started(fragment.k, "N", [0, 1, 2])] == [570, 571, 572]


def test_an_assigned_global_is_converted_to_a_variants_type_or_refused(device):
    fragment = rtcx.compile("__constant__ T step; __global__ void k(int* y) { *y = step; }", defines={"T": "float"})
    fragment.globals["step"] = 3
    assert [result_of(device, kernel) for kernel in started(fragment, "T", ["float", "int", "double"])] == [3] * 3
    fragment.globals["step"] = 0.5
    with pytest.raises(rtcx.ArgumentError, match="int step"):
        started(fragment, "T", ["int"])
    assert result_of(device, *started(fragment, "T", ["int"], {"step": 4})) == 4


def test_a_template_instance_starts_with_the_globals_of_its_library(device):
    source = "__device__ int base; template <class T> __global__ void k(T* y) { *y = base + N; }"
    fragment = rtcx.compile(source, defines={"N": 1})
    fragment.globals["base"] = 40
    assert [result_of(device, kernel) for kernel in started(fragment["k<int>"], "N", [2, 3])] == [42, 43]


def zeros(*shape):
    return np.zeros(shape, "float32")


@pytest.mark.parametrize(
    ("parameters", "tuned", "launched", "excess"),
    [
        ("float* y, int n", (zeros(1024), 1024), (zeros(4096), 4096), "y has the shape (4096,), and had (1024,)"),
        ("float* y, int n", (zeros(4096), 1024), (zeros(4096), 4096), "n is 4,096, and was 1,024"),
        ("float* y, int n", (zeros(1024), 1024), (zeros(100), 100), None),
        ("float* y, int n", (zeros(1024), 1024), (zeros(32, 32), np.int32(1024)), None),
        ("float* y", (zeros(16, 64),), (zeros(64, 16),), "y has the shape (64, 16)"),
        ("float* y", (rtcx.pointer(zeros(1024)),), (zeros(1025),), "y has the shape"),
        ("float* y, int rows, int cols", (zeros(1024), 16, 64), (zeros(1024), 64, 16), "rows is 64"),
        ("float* y, int n, int rounds", (zeros(1024), 1024, 10), (zeros(1024), 1024, 20), None),
        ("float* y, int seed, float a", (zeros(1024), 123_456, 5), (zeros(1024), 654_321, 6), None),
        ("float* hits, int samples", (zeros(1), 4000), (zeros(1), 8000), "samples is 8,000"),
        ("Span s", ({"y": zeros(1024), "n": 1024},), ((zeros(2048), 2048),), "s.y has the shape"),
        ("Span s", ((zeros(2048), 1024),), ({"y": zeros(2048), "n": 2048},), "s.n is 2,048"),
    ],
)
def test_a_problem_larger_than_the_tuned_one_is_seen(parameters, tuned, launched, excess):
    kernel = rtcx.compile(f"struct Span {{ float* y; int n; }}; __global__ void k({parameters}) {{}}").k
    found = TunedSizes(kernel, (4, 1, 1), (256, 1, 1), tuned).excess(launched)
    assert found.startswith(excess) if excess else found is None


@pytest.fixture
def data():
    x = rtcx.xp.arange(N, dtype="float32")
    return x, rtcx.xp.zeros_like(x)


def sweep_of_twice(axes, x, y, **more):
    return rtcx.sweep(SOURCE, axes, **{"kernel": "twice", "block": 64, "threads": N, "args": (x, y, N), **more})


@gpu
def test_every_kind_of_failure_is_a_row_and_the_gpu_lives_on(data):
    x, y = data
    sweep = sweep_of_twice({"FLAW": [4, 3, 2, 1, 0]}, x, y, block=[64, 2048], reference=2 * x, launch_timeout=0.5)
    outcomes = {(row.values["FLAW"], row.values["block"]): row for row in sweep.rows}
    assert [outcomes[flaw, 64].status for flaw in range(5)] == ["ok", "build failed", "wrong", "fault", "fault"]
    assert outcomes[0, 2048].status == "launch failed" and "launch_timeout" in outcomes[4, 64].error
    assert outcomes[2, 64].error == "y[255] is 0.0, not 510.0; 1 of 256 items differ"
    assert not y.any() and sweep.best_row is outcomes[0, 64] and sweep.best_row.occupancy > 0
    sweep.launch(x, y, N)
    assert (y == 2 * x).all() and "★" in sweep._repr_html_()


@gpu
def test_ctrl_c_ends_the_sweep_and_not_just_one_variant(data):
    x, y = data

    def reference():
        threading.Timer(1.5, os.kill, [os.getpid(), signal.SIGINT]).start()
        return 2 * x

    with pytest.raises(KeyboardInterrupt):
        sweep_of_twice({"FLAW": [4, 0]}, x, y, reference=reference)
    assert not y.any()


@gpu
@pytest.mark.parametrize("form", ["host", "dict", "function", "launch", "stale"])
def test_ways_to_give_the_reference(data, form):
    x, y = data
    simple = rtcx.compile(SOURCE).twice
    reference = {
        "host": 2.0 * np.arange(N),
        "dict": {"y": 2 * x, "x": x},
        "function": lambda x: 2 * x,
        "launch": lambda x, y, n: simple.forall(n)(x, y, n),
        "stale": y,
    }[form]
    if form == "stale":
        y[:] = 2 * x
    sweep = sweep_of_twice({"FLAW": [0, 2]}, x, y, reference=reference, guard=False)
    assert [(row.values["FLAW"], row.status) for row in sweep.rows] == [(0, "ok"), (2, "wrong")]


@gpu
@pytest.mark.parametrize("stale", [False, True])
def test_an_input_that_is_not_const_is_not_taken_for_a_stale_output(data, stale):
    x, y = data
    if stale:
        y[:] = 2 * x
    source = SOURCE.read_text().replace("const float* x", "float* x")
    simple = rtcx.compile(source).twice
    shape = {"kernel": "twice", "block": 64, "threads": N, "args": (x, y, N), "guard": False}
    sweep = rtcx.sweep(source, {"FLAW": [0, 2]}, reference=lambda: simple.forall(N)(x, y, N), **shape)
    assert [row.status for row in sweep.rows] == ["ok", "wrong"]


@gpu
def test_arrays_and_variables_are_restored_before_every_run():
    source = """
        __constant__ T step;
        __device__ int runs;
        __global__ void add(T* y) { if (runs++ || *y != 1) __trap(); *y += step; }"""
    made = []

    def args(T):
        made.append(rtcx.xp.ones(1, {"int": "int32", "double": "float64"}[T]))
        return (made[-1],)

    sweep = rtcx.sweep(
        source, {"T": ["int", "double"]}, block=[1, (1, 1)], grid=1, args=args, globals={"step": 2}, reference=3
    )
    assert [row.status for row in sweep.rows] == ["ok"] * 4
    assert [array.tolist() for array in made] == [[1], [1]]


@gpu
def test_the_fastest_wins_and_a_fragments_globals_carry_over():
    fragment = rtcx.compile(
        SOURCE.read_text()
        .replace("microseconds * 1000ull", "ITEMS * unit")
        .replace("// Takes", "__device__ int unit; //")
    )
    fragment.globals["unit"] = 20_000
    sweep = rtcx.sweep(fragment.spin, {"ITEMS": [3, 1, 2]}, block=1, grid=1, args=(0,))
    assert [row.values["ITEMS"] for row in sweep.rows] == [1, 2, 3]
    assert sweep.rows[2].timing.median == pytest.approx(60e-6, rel=0.2) and "were not checked" in repr(sweep)


@gpu
def test_an_unguarded_fault_keeps_the_rows_so_far(run_python):
    result = run_python(
        """
        import pathlib, sys
        import rtcx_lab as rtcx
        x = rtcx.xp.ones(32, "float32")
        shape = {"block": 32, "grid": 1, "args": (x, x, 32)}
        sweep = rtcx.sweep(pathlib.Path(sys.argv[1]), {"FLAW": [0, 3, 2]}, kernel="twice", guard=False, **shape)
        print([row.status for row in sweep.rows])
        """,
        SOURCE,
    )
    assert result.stdout == "['ok', 'fault', 'not run']\n" and "restart" in result.stderr


@gpu
@pytest.mark.parametrize("stale", [False, True])
def test_small_flaws_in_a_large_array_are_wrong(stale):
    source = """
        __global__ void twice(const float* x, float* y, int n) {
          int i = blockIdx.x * blockDim.x + threadIdx.x;
          if (i < n && i >= SKIP) y[i] = 2 * x[i] + MORE;
        }"""
    n = 2**22
    x = rtcx.xp.arange(n, dtype="float32")
    y, flaws = 2 * x * stale, {("SKIP", "MORE"): [(0, 0), (128, 0), (1, 0), (0, 1)]}
    sweep = rtcx.sweep(source, flaws, block=256, threads=n, args=(x, y, n), reference=2 * x)
    statuses = {tuple(row.values.values()): row.status for row in sweep.rows}
    assert statuses == {(0, 0): "ok", (128, 0): "wrong", (1, 0): "wrong", (0, 1): "wrong"}
    assert (y == 2 * x * stale).all()


@gpu
def test_the_advice_for_a_kernel_that_leaves_items_works(data):
    x, y = data
    padded = rtcx.xp.where(x < 200, 2 * x, 0)
    with pytest.warns(rtcx.RtcxWarning, match="a function that starts from y"):
        sweep_of_twice({}, x, y, args=(x, y, 200), reference=padded)
    sweep = sweep_of_twice(
        {"FLAW": [0, 2]}, x, y, args=(x, y, 200), reference=lambda y: rtcx.xp.where(x < 200, 2 * x, y)
    )
    assert [row.status for row in sweep.rows] == ["ok", "wrong"]


@gpu
def test_a_fault_on_poisoned_input_is_not_the_variants():
    source = "__global__ void k(int* state) { if (*state != 7) __trap(); state[1] = 3; }"
    state = rtcx.xp.array([7, 0], "int32")
    assert rtcx.sweep(source, block=1, grid=1, args=(state,), reference=[7, 3]).best_row.status == "ok"


@gpu
def test_a_table_of_pointers_is_never_poisoned():
    source = "__global__ void k(float** rows, float* y) { *y = **rows; }"
    row, y = rtcx.xp.ones(1, "float32"), rtcx.xp.zeros(1, "float32")
    args = rtcx.xp.array([row.data.ptr], "uint64"), y
    sweep = rtcx.sweep(source, block=1, grid=1, args=args, reference=lambda: y.fill(1), guard=False)
    assert sweep.best_row.status == "ok"


@gpu
def test_launch_refuses_what_the_tuned_grid_may_not_cover(data):
    x, y = data
    sweep = sweep_of_twice({}, x[:64], y[:64], threads=64, args=(x[:64], y[:64], 64), guard=False)
    with pytest.raises(rtcx.LaunchError, match=r"x has the shape \(256,\), and had \(64,\)"):
        sweep.launch(x, y, N)
    assert not y.any()
    sweep.launch(x[:10], y[:10], 10)
    assert float(y.sum()) == 90


@gpu
@pytest.mark.parametrize("guard", [True, False])
def test_a_store_just_outside_an_output_is_a_fault_and_harms_nothing(guard):
    source = "__global__ void k(float* y) { y[threadIdx.x] = 1; y[AT] = 1; }"
    before, y, after = (rtcx.xp.zeros(128, "float32") for _ in range(3))
    sweep = rtcx.sweep(source, {"AT": [0, 128, -1]}, block=128, grid=1, args=(y,), reference=1, guard=guard)
    assert [row.status for row in sweep.rows] == ["ok", "fault", "fault"] and not (before.any() or after.any())
    assert sweep.rows[1].error == "It writes y[128], outside the 128 items of y." and "y[-1]" in sweep.rows[2].error


@gpu
def test_a_kernel_may_reach_outside_a_slice():
    source = "__global__ void k(float* y) { y[0] = y[1] = 1; }"
    y = rtcx.xp.zeros(2, "float32")
    assert rtcx.sweep(source, block=1, grid=1, args=(y[:1],), restore=y, reference=1).best_row.status == "ok"
