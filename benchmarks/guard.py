"""What a guarded launch costs beyond an ordinary one. Needs a GPU."""

import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

from _tables import heading, row

import rtcx_lab as rtcx

SOURCE = (Path(__file__).parent / "kernels" / "guard.cu").read_text()
REPEATS = 40


def milliseconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    rtcx.xp.cuda.Stream.null.synchronize()
    return (time.perf_counter() - started) * 1e3


def warm_row(label: str, kernel: rtcx.Kernel, count: int) -> None:
    x, y, z = (rtcx.xp.full(count, value, "float32") for value in (1, 2, 0))
    grid = -(-count // 256)
    times = [
        [milliseconds(lambda launch=launch: launch(x, y, z, count)) for _ in range(REPEATS + 1)][1:]
        for launch in (kernel[grid, 256], kernel.guarded[grid, 256])
    ]
    assert float(z.min()) == float(z.max()) == 3 * 2 * (REPEATS + 1)
    plain, guarded = map(statistics.median, times)
    row(label, *(f"{ms:.2f} ms" for ms in (plain, guarded, max(times[1]), guarded - plain)))


def slow_row(label: str, work: Callable[[], object]) -> None:
    try:
        row(label, f"{milliseconds(work) / 1e3:.2f} s")
    except rtcx.ToolchainError as error:
        row(label, "cannot run here")
        print(error, file=sys.stderr)


def main() -> None:
    if rtcx.xp.__name__ != "cupy":
        sys.exit("This benchmark needs a GPU.")
    plain = rtcx.link(rtcx.compile(SOURCE)).accumulate
    with_variables = rtcx.link(rtcx.compile(SOURCE, defines={"VARIABLES": 1}))
    x, y, z = (rtcx.xp.full(256, value, "float32") for value in (1, 2, 0))
    plain[1, 256](x, y, z, 256)

    def fault_and_go_on() -> None:
        try:
            plain.guarded[1, 256](None, y, z, 256)
        except rtcx.KernelFault:
            plain.guarded[1, 256](x, y, z, 256)

    heading("Launch that starts a process", "Time")
    slow_row("The first guarded launch", lambda: plain.guarded[1, 256](x, y, z, 256))
    slow_row("A fault, and the next launch at once", fault_and_go_on)
    assert float(z[0]) == 9
    for check in ("memcheck", "racecheck"):
        slow_row(check, lambda check=check: plain.guarded(check=check)[1, 256](x, y, z, 256))
    slow_row("`profile`", lambda: plain.profile[1, 256](x, y, z, 256))

    print()
    heading("Warm launch and wait", "Ordinary", "Guarded", "Slowest guarded", "Extra")
    for label, count in (("1 KiB", 1 << 8), ("4 MiB", 1 << 20), ("256 MiB", 1 << 26), ("1 GiB", 1 << 28)):
        warm_row(f"Three arrays of {label}", plain, count)
    warm_row("Three arrays of 4 MiB, and 1 MiB of variables", with_variables.accumulate, 1 << 20)
    with rtcx.xp.cuda.using_allocator(rtcx.xp.cuda.malloc_async):
        warm_row("Three stream-ordered arrays of 1 MiB, which are copied", plain, 1 << 18)
    assert with_variables.globals["launches"] == 2 * (REPEATS + 1)


if __name__ == "__main__":
    main()
