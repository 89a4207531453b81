"""From an edit to the finished launch, through the magics, beside `cupy.RawKernel`. Needs a GPU.

Every source is new to every cache, each result is checked, and the two sides take turns.
"""

import os
import statistics
import tempfile
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any
from unittest.mock import patch

from _tables import heading, race

_caches = tempfile.TemporaryDirectory()
os.environ.update(
    CUDA_CACHE_DISABLE="1",
    CUPY_CACHE_DIR=f"{_caches.name}/cupy",
    RTCX_CACHE_DIR=f"{_caches.name}/rtcx",
    IPYTHONDIR=f"{_caches.name}/ipython",
    RTCX_DEVICE="gpu",
)

import cupy as cp  # noqa: E402
import numpy as np  # noqa: E402
from IPython.core.interactiveshell import InteractiveShell  # noqa: E402
from IPython.utils.capture import capture_output  # noqa: E402

import rtcx_lab as rtcx  # noqa: E402
from rtcx_lab.engine.toolchain import pool  # noqa: E402
from rtcx_lab.engine.toolchain.jobs import LinkJob  # noqa: E402
from rtcx_lab.engine.toolchain.worker import Limits, Worker  # noqa: E402

KERNELS = Path(__file__).parent / "kernels"
N = 4096
PAUSE_SECONDS = 3
OP = "__device__ float op(float a, float b) { return a + b + EDIT; }"

shell = InteractiveShell.instance()
x, out = cp.ones(N, "float32"), cp.zeros(N, "float32")
edits = count(1)


def edited(text: str, number: int) -> str:
    return text.replace("EDIT", f"{number}.0f")


def kernel_text(name: str, number: int = 0) -> str:
    return edited((KERNELS / f"{name}.cu").read_text(), number)


def with_c_linkage(source: str) -> str:
    return source.replace("__global__", 'extern "C" __global__')


def cells(*texts: str, history: bool = True) -> float:
    with capture_output():
        started = time.perf_counter()
        for text in texts:
            shell.run_cell(text, store_history=history).raise_error()
        cp.cuda.Device().synchronize()
        return time.perf_counter() - started


def raw_kernel(source: str, name: str, *args: Any) -> float:
    started = time.perf_counter()
    cp.RawKernel(with_c_linkage(source), name, options=("--std=c++17",))((N // 256,), (256,), args)
    cp.cuda.Device().synchronize()
    return time.perf_counter() - started


def tools_alone(edit: Callable[[int], float]) -> Callable[[], float]:
    """Makes one edit, and returns a function that times just its compile and its link again."""
    with patch.object(Worker, "send", autospec=True, side_effect=Worker.send) as send:
        edit(next(edits))
    jobs = [call.args[1] for call in send.call_args_list]
    assert [type(job) is LinkJob for job in jobs] == [False, True]

    def repeat() -> float:
        started = time.perf_counter()
        for workers, job in zip((pool.compilers, pool.linkers), jobs, strict=True):
            assert workers.run(job, Limits(), "A repeat").data
        return time.perf_counter() - started

    return repeat


def checked(side: Callable[[int], float], expected: Callable[[int], float]) -> float:
    """Times one side on an edit that nothing has seen."""
    out.fill(0)
    seconds = side(number := next(edits))
    assert float(out[0]) == expected(number), "wrong result"
    return seconds


def uneven_medians(ours: Callable[[], float], peer: Callable[[], float]) -> tuple[float, float]:
    """Nine of our edits, and among them three of the peer's, which take seconds each."""
    rounds = [([ours() for _ in range(3)], peer()) for _ in range(3)]
    return statistics.median(each for own, _ in rounds for each in own), statistics.median(t for _, t in rounds)


def medians(rounds: int, expected: Callable[[int], float], *sides: Callable[[int], float]) -> list[float]:
    samples: list[list[float]] = [[] for _ in sides]
    for _ in range(rounds):
        for side, times in zip(sides, samples, strict=True):
            times.append(checked(side, expected))
    return [statistics.median(times) for times in samples]


def reruns(*texts: str) -> list[float]:
    """With IPython's history, as users have it, and without."""
    cells(*texts)
    return [statistics.median(cells(*texts, history=history) for _ in range(51)) for history in (True, False)]


def cub_edits() -> list[float]:
    launch = f"prog.reduce[{N // 256}, 256](x, out, {N})"
    body = f"%%cuda_fragment body\n{kernel_text('block_reduce')}"

    def edit_body(number: int) -> float:
        return cells(f"%%cuda_fragment body\n{kernel_text('block_reduce', number)}", launch)

    def edit_operator(number: int) -> float:
        return cells(f"%%cuda_fragment op\n{edited(OP, number)}", launch)

    def peer(body_number: int, op_number: int) -> float:
        source = kernel_text("block_reduce", body_number) + edited(OP, op_number)
        return raw_kernel(source, "reduce", x, out, np.int32(N))

    def with_new_body(side: Callable[[int], float]) -> float:
        return checked(side, lambda number: 256 + number)

    def with_new_operator(side: Callable[[int], float]) -> float:
        return checked(side, lambda number: 256 + 255 * number)

    cells(body, f"%%cuda_fragment op\n{edited(OP, 0)}", "%link prog body op", launch)
    time.sleep(PAUSE_SECONDS)
    first_edit = with_new_body(edit_body)
    ours, theirs = uneven_medians(lambda: with_new_body(edit_body), lambda: with_new_body(lambda n: peer(n, 0)))
    race(f"First edit of a CUB kernel's cell, {PAUSE_SECONDS} s after its first build", first_edit, theirs)
    race("Later edits of that cell", ours, theirs)
    cells(body)
    ours, theirs = uneven_medians(
        lambda: with_new_operator(edit_operator), lambda: with_new_operator(lambda n: peer(0, n))
    )
    race("New operator for that kernel", ours, theirs)
    tools = tools_alone(edit_operator)
    race("Only its calls of NVRTC and nvJitLink", statistics.median(tools() for _ in range(9)), theirs)
    return reruns(body, launch)


def small_edits(unchanged_cub: list[float]) -> None:
    launch = f"small.axpb[{N // 256}, 256](x, out, 2.0, {N})"

    def edit(number: int) -> float:
        return cells(f"%%cuda_fragment small\n{kernel_text('axpb', number)}", launch)

    def raw(number: int) -> float:
        return raw_kernel(kernel_text("axpb", number), "axpb", x, out, np.float32(2), np.int32(N))

    ours, peer = medians(41, lambda number: 2 + number, edit, raw)
    race("Edit of a three-line kernel", ours, peer)
    tools = tools_alone(edit)
    samples = [(tools(), raw(next(edits))) for _ in range(41)]
    race("Only its calls of NVRTC and nvJitLink", *map(statistics.median, zip(*samples, strict=True)))
    unchanged_small = reruns(f"%%cuda_fragment small\n{kernel_text('axpb')}", launch)
    for kernel, (with_history, without) in (("three-line", unchanged_small), ("CUB", unchanged_cub)):
        race(f"Unchanged {kernel} cell and its launch, against that compile", with_history, peer)
        race("The same, with IPython's history off", without, peer)


def launch_cost() -> None:
    raw = cp.RawKernel(with_c_linkage(kernel_text("axpb")), "axpb")
    live, a, n, launches = shell.user_ns["small"], np.float32(2), np.int32(32), 500

    def ours() -> None:
        for _ in range(launches):
            live.axpb[1, 32](x, out, 2.0, 32)

    def peer() -> None:
        for _ in range(launches):
            raw((1,), (32,), (x, out, a, n))

    def host_time(side: Callable[[], None]) -> float:
        cp.cuda.Device().synchronize()
        started = time.perf_counter()
        side()
        return (time.perf_counter() - started) / launches

    samples = [(host_time(ours), host_time(peer)) for _ in range(101)]
    ours_seconds, peer_seconds = map(statistics.median, zip(*samples, strict=True))
    race("Host time of a checked four-argument launch", ours_seconds, peer_seconds)


def run_time(file: str, name: str, operator: str) -> None:
    size = 2**26
    values = cp.random.default_rng(0).random(size, dtype="float32")
    results = [cp.zeros(size, "float32") for _ in range(2)]
    op = f"__device__ float op(float a, float b) {{ return {operator}; }}"
    linked = rtcx.link([rtcx.compile(kernel_text(file)), rtcx.compile(op)])[name]
    whole = cp.RawKernel(with_c_linkage(kernel_text(file) + op), name, options=("--std=c++17",))

    def gpu_time(kernel: Any, result: Any) -> float:
        start, end = cp.cuda.Event(), cp.cuda.Event()
        start.record()
        for _ in range(10):
            kernel((size // 256,), (256,), (values, result, np.int32(size)))
        end.record()
        end.synchronize()
        return float(cp.cuda.get_elapsed_time(start, end)) / 1e4

    samples = [(gpu_time(linked, results[0]), gpu_time(whole, results[1])) for _ in range(21)]
    cp.testing.assert_allclose(*results, rtol=1e-5)
    ours, peer = map(statistics.median, zip(*samples, strict=True))
    race(f"Run time of `{name}`, linked against one source", ours, peer)


def main() -> None:
    shell.user_ns.update(x=x, out=out)
    cells("%load_ext rtcx_lab")
    heading("Work", "rtcx-lab", "`cupy.RawKernel`", "Faster by")
    small_edits(cub_edits())
    launch_cost()
    run_time("block_reduce", "reduce", "a + b")
    run_time("iterate", "iterate", "0.5f * a + b")


if __name__ == "__main__":
    main()
