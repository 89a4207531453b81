"""Builds the kernels under kernels/, once for each test process."""

from functools import cache
from pathlib import Path

import rtcx_lab as rtcx

KERNELS = Path(__file__).parent / "kernels"

BUILDS = {
    "optimized": {},
    "debug": {"debug": True},
    "relocatable": {"output": "ptx"},
    "fast": {"options": ["--use_fast_math"]},
    "unfused": {"options": ["--fmad=false"]},
}
TWO_SUMS = """#include <cub/block/block_reduce.cuh>
__global__ void sums(const float* x, float* y) {
  using Reduce = cub::BlockReduce<float, 128>;
  __shared__ Reduce::TempStorage storage;
  float a = Reduce(storage).Sum(x[threadIdx.x]);
  float b = Reduce(storage).Sum(x[threadIdx.x + 128]);
  if (threadIdx.x == 0) { y[0] = a; y[1] = b; }
}
"""


@cache
def fragment(name, build="optimized"):
    settings = dict(BUILDS[build])
    options = ["--device-int128", *settings.pop("options", [])]
    source = (KERNELS / f"{name}.cu").read_text()
    return rtcx.compile(source, name=name, include_dirs=[KERNELS], options=options, timeout=300, **settings)


@cache
def library(name, build="optimized"):
    return rtcx.link([fragment(name, build)], timeout=300)


def line(name, label):
    """The position of the line whose comment is `[label]`, as a trace gives it."""
    rows = (KERNELS / f"{name}.cu").read_text().splitlines()
    (number,) = (number for number, row in enumerate(rows, 1) if row.endswith(f"// [{label}]"))
    return name, number
