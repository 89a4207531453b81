"""One file, so that one worker builds library.cu for all of these."""

import enum
import gc
import os
import signal
import threading
from pathlib import Path

import numpy as np
import pytest

import rtcx_lab as rtcx
from rtcx_lab.backends.cuda.host_arrays import HostMemory
from rtcx_lab.programs.functions.build import listed_targets, with_thunks
from rtcx_lab.programs.functions.library import HostLibrary
from rtcx_lab.programs.functions.outcome import START

CYCLES = 50_000_000


@pytest.fixture(scope="module")
def program(build_library):
    return build_library()


@pytest.fixture
def functions(program, device):
    return program.functions


class InProcess:
    """Calls as on a GPU, but in no order with any stream, so that functions that use no CUDA need none."""

    def __init__(self, program):
        self.thunked = with_thunks(program.record, listed_targets(program.record))
        self.library = HostLibrary(self.thunked.program)
        self.library.call(START).check("start")

    def __getitem__(self, name):
        (signature,) = (each for each in self.thunked.signatures if name in (each.name, each.key))

        def call(*args):
            checked = signature.pack(args, HostMemory())
            finished = self.library.call(checked.message(each.array.bounds for each in checked.arrays), checked.arrays)
            finished.check(name)
            return signature.result(finished.block)

        return call


@pytest.fixture(scope="module")
def in_process(program):
    return InProcess(program)


@pytest.fixture(params=["simulator", "in process", pytest.param("gpu", marks=pytest.mark.gpu)])
def host(request, program, monkeypatch):
    """The functions, for a test of those that use no CUDA."""
    if request.param == "in process":
        return request.getfixturevalue("in_process")
    monkeypatch.setattr(rtcx.settings, "device", "gpu" if request.param == "gpu" else "cpu")
    return program.functions


def test_it_is_a_mapping_of_the_users_host_functions(program):
    functions = program.functions
    assert {"solve", "twice", "outer::inner::is_odd", "outer::later", "hidden", "repeated<int,3>"} <= set(functions)
    assert not {"main", "add", "only_on_device", "repeated", "printf"} & set(functions)
    assert len(functions) == len(list(functions)) and "solve" in functions and 3 not in functions
    assert functions.get("nothing") is None
    assert functions["solve"].signature == "void solve(const float* a, const float* b, float* c, int n)"
    assert functions["solve_on"].signature.startswith("cudaError_t solve_on(")
    assert functions["solve_on"].signature.endswith("int n, cudaStream_t stream = ...)")
    assert "\n  bool outer::inner::is_odd(unsigned long x)\n" in repr(functions)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("slove", "Did you mean solve?"),
        ("is_odd", "Did you mean outer::inner::is_odd?"),
        ("add", "Kernels are in its .library"),
        ("repeated", r'Ask for an instance: functions\["repeated<...>"\]'),
        ("kind(char)", r"Its overloads: kind\(int\), kind\(double\), kind\(const float\*\)"),
        (3, "is a string"),
    ],
)
def test_an_unknown_name_is_explained(program, name, message):
    with pytest.raises(rtcx.UnknownNameError, match=message):
        program.functions[name]


def test_a_name_stays_text(program):
    with pytest.raises(rtcx.CompileError, match="not the name of a template instance"):
        program.functions['repeated<int; system("true")>']


def test_a_function_whose_call_does_not_compile_fails_alone(functions):
    assert functions["ambiguous(int)"](1) == 1
    with pytest.raises(rtcx.UnknownNameError, match="Its overloads"):
        functions["ambiguous(int, int)"]


def test_every_linkage_and_scope(host):
    assert host["twice"](21) == 42
    assert host["outer::inner::is_odd"](2**63 + 1) is True
    assert (host["outer::later"](-(2**40)), host["outer::later"](1, 2)) == (10 - 2**40, 3)
    assert host["hidden"]("a") == 97.5
    assert host["anywhere"]() == 4
    assert (host["repeated<int,3>"](5), host["repeated<int,3>"](5, 1)) == (15, 16)


def test_structs_go_in_and_out(host):
    wider = host["widened"]({"count": 1, "low": 2, "high": 3}, 0.5)
    assert wider.tolist() == (2, 1.5, 3.5) and wider["high"] == 3.5
    assert host["max"](wider) == 2
    assert host["total"]((np.arange(5, dtype="float32"), 5)) == 10
    assert host["last"](np.arange(5, dtype="float32")) == 4
    assert host["is_aligned"](1, (2,))
    assert host["swapped"]((1, 2)).tolist() == (2, 1)
    assert host["same_half"](0.25) == 0.25
    assert host["squared"](2j) == -4


def test_an_enum_comes_back_as_one(host):
    result = host["other"]("plus")
    assert isinstance(result, enum.IntEnum) and (result.name, result) == ("times", 300)
    assert host["other"](result) == -1


def test_text_and_results_through_parameters(host):
    assert host["length"]("né") == 3
    quotient, remainder = np.zeros(1, "int32"), np.zeros(1, "int32")
    assert host["divide"](17, 5, quotient, remainder) is None
    assert (quotient[0], remainder[0]) == (3, 2)


def test_a_returned_pointer_can_be_passed_back(host):
    assert host["steps"](host["make_plan"](7)) == 7
    assert host["make_plan"](0) is None


def test_overloads_are_chosen_by_their_arguments(functions):
    assert [functions["kind"](value) for value in (1, 1.5, np.zeros(1, "float32"))] == [1, 2, 3]
    assert functions["kind( double )"](1) == 2
    with pytest.raises(rtcx.ArgumentError, match="no overload takes"):
        functions["kind"](np.zeros(1))


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        ("twice", (2**31,), r"parameter 1 \(int x\) cannot hold 2147483648.*\n  int twice\(int x\)"),
        ("twice", (), "needs 1 argument, got 0. Missing: x"),
        ("outer::later", (1, 2, 3), "needs 2 arguments, got 3"),
        ("total", ((np.zeros(2), 2),), "at slice.data, needs float32, got float64"),
        ("divide", (1, 1, 0, None), r"\(int& quotient\) can be written to, so it needs a NumPy array"),
        ("divide", (1, 1, np.zeros(0, "int32"), None), "can be written to"),
        ("divide", (1, 1, np.zeros(1, "int32"), np.frombuffer(bytes(4), "int32")), "read-only"),
        ("steps", (np.zeros(3, "uint64"),), r"needs rtcx.pointer\(address\)"),
        ("solve_on", (None, None, None, 1, "stream"), "needs a CuPy or PyTorch stream"),
        ("takes_vector", ([1],), r"std::vector<int.* items\) is a class with its own copy constructor"),
        ("gives_string", (), r"its result \(std::basic_string<char.* is a class"),
        ("takes_long_double", (1.0,), "has no counterpart in NumPy"),
        ("variadic", (1,), r"takes `\.\.\.`"),
    ],
)
def test_bad_arguments_and_unsupported_types_are_refused(functions, name, args, message):
    with pytest.raises(rtcx.ArgumentError, match=message):
        functions[name](*args)


@pytest.mark.parametrize(
    ("how", "kind", "message", "status"),
    [
        ("exit", "exit", r"exit\(4\) was called", 4),
        ("abort", "abort", r"abort\(\) was called", -6),
        ("assert", "assert", r"assert\(null != nullptr\) failed", -6),
        ("throw", "exception", "std::runtime_error: no luck", -6),
        ("at", "exception", "std::out_of_range: vector::_M_range_check", -6),
        ("noexcept", "exception", "std::out_of_range", -6),
        ("thread", "exit", r"exit\(5\) was called", 5),
        ("null", "crash", "null pointer", -11),
        ("memcpy", "crash", "null pointer", -11),
    ],
)
def test_a_failure_is_an_error_with_its_line_and_output(host, line_of, capsys, how, kind, message, status):
    for _ in range(2):
        with pytest.raises(rtcx.ProgramError, match=message) as caught:
            host["fail"](how)
        error = caught.value
        assert (error.kind, error.symbol, error.run.returncode) == (kind, "fail", status)
        assert (error.run.diagnostics[0].file, error.run.diagnostics[0].line) == ("library", line_of(how))
        assert error.run.stdout == capsys.readouterr().out == f"about to {how}\n"
        assert f"about to {how}" in str(error)
    assert host["twice"](1) == 2


def test_a_stack_overflow_is_an_error(host):
    with pytest.raises(rtcx.ProgramError, match="segmentation fault"):
        host["endless"](0)
    assert host["twice"](1) == 2


def test_variables_last_through_a_failure(host):
    before = host["count"]()
    with pytest.raises(rtcx.ProgramError):
        host["lazy"](1)
    assert host["lazy"](0) == 6  # its initialisation was left half-way, and must not stay locked
    assert host["count"]() == before + 1 >= 6


@pytest.mark.parametrize("how", ["spin", "sleep"])
def test_interrupt_ends_a_call(host, line_of, how):
    host["twice"](1)
    timer = threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT))
    timer.start()
    with pytest.raises(KeyboardInterrupt, match=f"library:{line_of(how)}: error: the call was interrupted"):
        host["fail"](how)
    timer.join()
    assert host["twice"](1) == 2


def test_output_is_bounded(host, capsys):
    host["fail"]("flood")
    assert 2**16 < len(capsys.readouterr().out) < 2**18
    host["fail"]("do nothing")
    assert capsys.readouterr().out == "about to do nothing\n"


def test_a_call_from_a_thread_that_then_ends(build_library, device):
    functions, counts = build_library().functions, []
    thread = threading.Thread(target=lambda: counts.append(functions["count"]()))
    thread.start()
    thread.join()
    assert [*counts, functions["count"]()] == [5, 6]


def test_two_loads_share_nothing_and_each_unloads(program):
    first, second = InProcess(program), InProcess(program)
    assert [first["count"](), first["count"](), second["count"]()] == [5, 6, 5]
    assert first.library.binary.path in Path("/proc/self/maps").read_text()
    first.library.unload()
    assert first.library.binary.path not in Path("/proc/self/maps").read_text()
    assert second["count"]() == 6
    second.library.unload()


def test_a_launcher_works_on_arrays(functions, device):
    a, c = device.array(np.arange(100), "float32"), device.array(np.zeros(100), "float32")
    assert functions["solve"](a, a, c, 100) is None
    assert np.array_equal(device.numpy(c), 2 * np.arange(100))
    status = functions["solve_on"](a[1:], c[1:], c[1:], 50, None)
    assert (status, status.name) == (0, "cudaSuccess")
    assert device.numpy(c)[[0, 1, 50, 51]].tolist() == [0, 3, 150, 102]


def test_a_host_array_beside_a_device_array(functions, device):
    host = np.zeros(4, "float32")
    functions["download"](host, device.array([1, 2, 3, 4], "float32"), 4)
    assert host.tolist() == [1, 2, 3, 4]


def test_a_list_of_arrays_reaches_a_kernel(functions, device):
    rows, out = [device.array([n, 0], "float32") for n in (4, 5, 6)], device.array([0, 0, 0], "float32")
    functions["gather"](rows, out, 3)
    assert device.numpy(out).tolist() == [4, 5, 6]


def test_tensors(functions, device):
    torch = pytest.importorskip("torch")
    if device.name == "gpu" and not torch.cuda.is_available():
        pytest.skip("needs PyTorch for CUDA")
    a = torch.arange(8.0, device="cuda" if device.name == "gpu" else "cpu")
    c = torch.zeros_like(a)
    functions["solve"](a, a, c, 8)
    assert c.tolist() == (2 * a).tolist()
    assert (a._version, c._version) == (0, 1)


def test_device_variables_last_between_calls(build_library, device):
    functions, c = build_library().functions, device.array([1], "float32")
    functions["set_offset"](10)
    functions["solve"](c, c, c, 1)
    assert device.numpy(c)[0] == 12
    with pytest.raises(rtcx.RtcxError, match="would lose its variable") as caught:
        functions["repeated<float, 2>"]
    assert caught.value.kind == "stateful"


def test_memory_that_a_function_allocated_can_be_passed_on(functions, device):
    memory, a, host = functions["allocate"](8), device.array([1, 2], "float32"), np.zeros(2, "float32")
    functions["solve"](a, a, memory, 2)
    functions["download"](host, memory, 2)
    assert host.tolist() == [2, 4]


def test_host_and_device_output(functions, capsys):
    functions["both_print"]()
    assert capsys.readouterr().out == "host\ndevice 7\n"


def test_a_launch_that_nobody_checks_is_reported(functions, device, line_of):
    c = device.array([1], "float32")
    for _ in range(2):
        with pytest.raises(rtcx.ProgramError, match=r"add<<<1, 2048>>> did not run: a block has 2,048") as caught:
            functions["too_wide"](c)
        assert [(each.kind, each.line) for each in caught.value.run.diagnostics] == [
            ("failed launch", line_of("too_wide"))
        ]
    assert functions["solve_on"](c, c, c, 1) == 0  # the error is not left for the next call to find


def test_exit_in_an_error_macro(functions, device):
    with pytest.raises(rtcx.ProgramError, match=r"(?s)did not run.*exit\(3\).*CUDA said cudaErrorInvalid") as caught:
        functions["checked_too_wide"](device.array([1], "float32"))
    assert caught.value.kind == "exit"


def test_pythons_arrays_survive_a_free_and_a_reset(functions, device, line_of):
    x = device.array([1], "float32")
    with pytest.raises(rtcx.ProgramError, match=f"library:{line_of('frees')}: error: cudaFree was given x"):
        functions["frees"](x)
    functions["resets"](x)
    assert device.numpy(x)[0] == 2


def test_the_simulators_findings_name_the_array(program, monkeypatch):
    monkeypatch.setattr(rtcx.settings, "device", "cpu")
    a, c = np.ones(64, "float32"), np.zeros(40, "float32")
    with pytest.raises(rtcx.KernelFault, match=r"out-of-bounds write of c\[40\]"):
        program.functions["solve"](a, a, c, 64)
    program.functions["solve"](a, a, c, 40)
    assert (c == 2).all()
    for _ in range(2):
        with pytest.warns(rtcx.RtcxWarning, match=r"race on x\[0\]"):
            program.functions["races"](np.zeros(1, "int32"))


SMALL = """
#include <stdexcept>
template <class T> __global__ void fill(T* x, T value) { x[threadIdx.x] = value; }
template <class T> T filled(T* x, int n, T value) { fill<<<1, n>>>(x, value); return value; }
int one() { return 1; }
"""


def test_a_template_is_built_when_it_is_named(device):
    functions = rtcx.build_program(SMALL, name="small").functions
    one, x = functions["one"], device.array([0, 0, 0], "int16")
    assert one() == 1
    assert functions["filled<short>"](x, 2, -5) == -5
    assert device.numpy(x).tolist() == [-5, -5, 0]
    assert functions["filled< short >"].signature == "short filled<short>(short* x, int n, short value)"
    with pytest.raises(rtcx.CompileError, match='"Nothing" is undefined'):
        functions["filled<Nothing>"]
    assert one() == 1 and list(functions) == ["one", "filled<short>"]


def test_only_the_host_compiler_runs_again(cache):
    def compiles(program):
        with rtcx.timeline() as recorded:
            assert program.functions["one"].signature == "int one()"
        return [event.note for event in recorded.events if event.kind == "compile"]

    assert compiles(rtcx.build_program(SMALL, cache=cache)) == ["host"]
    evicted = rtcx.build_program(SMALL, cache=cache)
    cache.clear()
    assert compiles(evicted) == ["nvcc", "host"]


def test_kernels_that_call_a_fragment(device):
    source = "__device__ int op(int);\n__global__ void k(int* x) { *x = op(*x); }\nvoid f(int* x) { k<<<1, 1>>>(x); }"
    program = rtcx.build_program(source, link=rtcx.compile("__device__ int op(int x) { return 3 * x; }"))
    x = device.array([2], "int32")
    program.functions["f"](x)
    assert device.numpy(x)[0] == 6


def test_a_failure_in_a_static_constructor(device):
    source = "#include <cstdlib>\nint value = (exit(2), 0);\nint get() { return value; }"
    program = rtcx.build_program(source, name="early")
    for _ in range(2):
        with pytest.raises(
            rtcx.ProgramError, match=r"static constructor of 'early' failed.\nearly:2: error: exit\(2\)"
        ):
            program.functions["get"]()
    with pytest.raises(rtcx.ProgramError, match=r"early:2: error: exit\(2\)"):
        InProcess(program)


def test_a_program_that_is_dropped_ends_its_process(build_library, monkeypatch):
    import psutil

    monkeypatch.setattr(rtcx.settings, "device", "cpu")
    twice = build_library().functions["twice"]
    before = set(psutil.Process().children())
    twice(1)
    (server,) = set(psutil.Process().children()) - before
    del twice
    assert not server.is_running()


@pytest.mark.gpu
class TestOnAGpu:
    @pytest.fixture
    def cupy(self):
        return pytest.importorskip("cupy")

    @pytest.mark.parametrize("launched_on", ["default", "current", "another"])
    def test_a_call_is_in_order_with_a_non_blocking_stream(self, program, cupy, launched_on):
        slow, functions = program.library["slow_increment"], program.functions
        other = cupy.cuda.Stream(non_blocking=True)
        name, *stream = {"default": ["increment"], "current": ["increment_on", None]}.get(
            launched_on, ["increment_on", other]
        )
        with cupy.cuda.Stream(non_blocking=True):
            for _ in range(2):  # loading waits for the GPU, and would hide a missing order
                a, b, c = (cupy.zeros(1, "int32") for _ in range(3))
                slow[1, 1](a, b, CYCLES)
                functions[name](b, c, CYCLES, *stream)
                assert int((c + 1)[0]) == 3

    def test_a_call_is_in_order_with_pytorchs_stream(self, program):
        torch = pytest.importorskip("torch")
        if not torch.cuda.is_available():
            pytest.skip("needs PyTorch for CUDA")
        with torch.cuda.stream(torch.cuda.Stream()):
            for _ in range(2):
                a, b, c = (torch.zeros(1, dtype=torch.int32, device="cuda") for _ in range(3))
                program.library["slow_increment"][1, 1, 0, torch.cuda.current_stream()](a, b, CYCLES)
                program.functions["increment"](b, c, CYCLES)
                assert (c + 1).item() == 3

    def test_a_call_does_not_wait_for_its_kernels(self, program, cupy):
        a = cupy.zeros(1, "int32")
        program.functions["increment"](a, a, 1)
        program.functions["increment"](a, a, 10 * CYCLES)
        assert not cupy.cuda.Stream.null.done
        rtcx.synchronize()
        assert cupy.cuda.Stream.null.done

    def test_a_host_array_never_reaches_a_kernel(self, program, cupy):
        import cupyx

        a, pinned = cupy.ones(4, "float32"), cupyx.zeros_pinned(4, "float32")
        with pytest.raises(rtcx.ProgramError, match=r"given c, which is in host memory") as caught:
            program.functions["solve"](a, a, np.zeros(4, "float32"), 4)
        assert caught.value.kind == "host array"
        program.functions["solve"](a, a, pinned, 4)
        assert pinned.tolist() == [2, 2, 2, 2]

    @pytest.mark.parametrize("is_non_blocking", [False, True])
    def test_bench_times_the_kernels(self, program, cupy, is_non_blocking):
        a, slow = cupy.zeros(1, "int32"), program.library["slow_increment"]
        with cupy.cuda.Stream(non_blocking=True) if is_non_blocking else cupy.cuda.Stream.null:
            direct = rtcx.bench(lambda: slow[1, 1](a, a, 400_000), max_time=0.1)
            called = rtcx.bench(lambda: program.functions["increment"](a, a, 400_000), max_time=0.1)
        assert called.notes == () and called.median == pytest.approx(direct.median, rel=0.15)

    def test_a_call_can_be_captured_in_a_graph(self, program, cupy):
        a = cupy.zeros(1, "int32")
        program.functions["increment_on"](a, a, 1, None)
        with cupy.cuda.Stream(non_blocking=True) as stream:
            cupy.cuda.Device().synchronize()
            stream.begin_capture()
            with pytest.raises(rtcx.LaunchError, match="pass the stream"):
                program.functions["increment"](a, a, 1)
            program.functions["increment_on"](a, a, 1, stream)
            graph = stream.end_capture()
            graph.launch(stream)
            graph.launch(stream)
            assert int(a[0]) == 3

    @pytest.mark.gpu(alone=True)
    def test_old_builds_give_their_memory_back(self, build_library, cupy):
        kept, free = build_library().functions["allocate"](8), []
        for _ in range(5):
            build_library().functions["leak"](2**30)
            gc.collect()
            free.append(cupy.cuda.runtime.memGetInfo()[0])
        assert free[0] - free[-1] < 2**30
        a, host, functions = cupy.ones(2, "float32"), np.zeros(2, "float32"), build_library().functions
        functions["solve"](a, a, kept, 2)
        functions["download"](host, kept, 2)
        assert host.tolist() == [2, 2]

    def test_cub_and_thrust(self, cupy):
        source = """
            #include <cub/device/device_scan.cuh>
            #include <thrust/device_vector.h>
            template <class T> cudaError_t scan(const T* host, T* out, int n, cudaStream_t stream = 0) {
              thrust::device_vector<T> in(host, host + n);
              size_t bytes = 0;
              cub::DeviceScan::InclusiveSum(nullptr, bytes, in.data().get(), out, n, stream);
              thrust::device_vector<char> room(bytes);
              return cub::DeviceScan::InclusiveSum(room.data().get(), bytes, in.data().get(), out, n, stream);
            }"""
        scan = rtcx.build_program(source, instantiate="scan<int>").functions["scan<int>"]
        values, out = np.arange(10_000, dtype="int32"), cupy.zeros(10_000, "int32")
        assert scan(values, out, len(values)) == 0
        assert np.array_equal(out.get(), values.cumsum())

    def test_a_kernels_fault_names_the_kernel(self, run_python):
        script = f"""
            import pathlib, rtcx_lab as rtcx
            source = pathlib.Path({str(Path(__file__).with_name("library.cu"))!r}).read_text()
            functions = rtcx.build_program(source, name="library", instantiate="repeated<int, 3>").functions
            try:
                functions["solve"](None, None, None, 4)
                rtcx.synchronize()
            except rtcx.KernelFault as fault:
                print(fault.symbol)
        """
        assert run_python(script).stdout.split() == ["add"]
