"""The host's time for one launch on PyTorch's tensors, against other ways to launch the same kernel."""

import ctypes
import statistics
import subprocess
import tempfile
import time
from types import SimpleNamespace
from unittest.mock import patch

import cupy
import torch
import triton
import triton.language as tl
from _tables import duration, heading, row, times

import rtcx_lab as rtcx
from rtcx_lab.backends.cuda import c_launcher

BODY = "{ int i = blockIdx.x * blockDim.x + threadIdx.x; if (i < n) y[i] = x[i] * w[i]; }"
KERNEL = f'extern "C" __global__ void scale(const float* x, const float* w, float* y, int n) {BODY}'
TEMPLATE = f"template <class T> __global__ void scale(const T* x, const T* w, T* y, int n) {BODY}"
IN_CPP = """
extern "C" void repeat(const float* x, const float* w, float* y, int n, int count) {
  while (count--) scale<<<1, 256>>>(x, w, y, n);
}"""
N, LAUNCHES, ROUNDS = 256, 400, 31


@triton.jit
def in_triton(x, w, y, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i, tl.load(x + i, i < n) * tl.load(w + i, i < n), i < n)


def from_cpp(folder, tensors):
    with open(source := f"{folder}/k.cu", "w") as file:
        file.write(KERNEL + IN_CPP)
    subprocess.run(
        ["nvcc", "-O3", "-arch=native", "-shared", "-Xcompiler=-fPIC", source, "-o", f"{folder}/k.so"], check=True
    )
    repeat, pointers = ctypes.CDLL(f"{folder}/k.so").repeat, [ctypes.c_void_p(each.data_ptr()) for each in tensors]
    return lambda: repeat(*pointers, N, LAUNCHES)


def main():
    assert c_launcher.load() is None
    x, w, y = tensors = [torch.full((N,), value, device="cuda") for value in (2.0, 3.0, 0.0)]
    cx, cw, cy = map(cupy.from_dlpack, tensors)
    names = {
        "x": x,
        "w": w,
        "y": y,
        "cx": cx,
        "cw": cw,
        "cy": cy,
        "n": N,
        "pointer": rtcx.pointer,
        "lib": rtcx.compile(KERNEL),
        "templates": rtcx.compile(TEMPLATE),
        "in_triton": in_triton,
        "theirs": torch.cuda._compile_kernel(KERNEL, "scale"),  # noqa: SLF001
    }
    names["kept"] = names["lib"].scale[1, 256]
    names["table"] = SimpleNamespace(scale={(1, 256): names["kept"]})
    with patch.object(c_launcher, "bind", lambda binding, fallback: fallback):
        names["in_python"] = rtcx.compile(KERNEL)
        names["in_python"].scale[1, 256]
    statements = {
        "CuPy's arrays": "lib.scale[1, 256](cx, cw, cy, n)",
        "CuPy's arrays, with the launcher kept": "kept(cx, cw, cy, n)",
        "CuPy's arrays, with the launcher in a plain dict": "table.scale[1, 256](cx, cw, cy, n)",
        "Tensors": "lib.scale[1, 256](x, w, y, n)",
        "Tensors, with the type deduced": "templates.scale[1, 256](x, w, y, n)",
        "One of them through `rtcx.pointer`": "lib.scale[1, 256](x, w, pointer(y), n)",
        "CuPy's arrays, on a machine with no C compiler": "in_python.scale[1, 256](cx, cw, cy, n)",
        "Triton": "in_triton[(1,)](x, w, y, n, 256)",
        "`torch.cuda._compile_kernel`": "theirs((1, 1, 1), (256, 1, 1), [x, w, y, n])",
    }
    loops = {}
    for name, statement in statements.items():
        exec(f"def loop():\n  for _ in range({LAUNCHES}): {statement}", names)
        loops[name] = names["loop"]
    with tempfile.TemporaryDirectory() as folder:
        loops["C++, `<<< >>>`"] = from_cpp(folder, tensors)
    seconds = {name: [] for name in loops}
    for _ in range(ROUNDS):
        for name, loop in loops.items():
            y.zero_()
            torch.cuda.synchronize()
            started = time.perf_counter()
            loop()
            seconds[name].append((time.perf_counter() - started) / LAUNCHES)
            assert (y == 6).all(), name
    medians = {name: statistics.median(each) for name, each in seconds.items()}
    heading("Launch", "Host time", "Against CuPy's arrays", "Against C++")
    for name, median in medians.items():
        row(name, duration(median), times(median / medians["CuPy's arrays"]), times(median / medians["C++, `<<< >>>`"]))


if __name__ == "__main__":
    main()
