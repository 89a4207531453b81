"""An ordinary launch, with no `simulate`, names the line of a kernel whose result is undefined on a GPU."""

import numpy as np
import pytest

import rtcx_lab as rtcx

LOCK_STEP = """__shared__ volatile int s[64]; int t = threadIdx.x; s[t] = 1; s[t + 32] = 0; __syncwarp();\
 for (int d = 16; d; d /= 2) s[t] += s[t + d]; if (!t) *o = s[0];"""
SHUFFLE = "int v = 1; for (int d = 16; d; d /= 2) v += __shfl_down_sync(~0u, v, d); if (!threadIdx.x) *o = v;"


@pytest.mark.parametrize(
    ("body", "grid", "block", "finding"),
    [
        ("o[0] += 1;", 4, 256, r"global-memory race on o\[0\]"),
        ("if (threadIdx.x == 0) o[blockIdx.x] = o[1 - blockIdx.x] + 1;", 2, 32, "global-memory race.* of block"),
        ("int s; for (int i = 0; i < n; i++) s += o[i]; o[0] = s;", 1, 1, "never set"),
        (LOCK_STEP, 1, 32, "shared-memory race"),
        (SHUFFLE, 1, 20, "never set"),
    ],
    ids=["one counter", "two blocks", "unset sum", "lock-step", "absent lanes"],
)
def test_an_ordinary_launch_warns(monkeypatch, body, grid, block, finding):
    monkeypatch.setattr(rtcx.settings, "device", "cpu")
    kernel = rtcx.compile(f"__global__ void k(int* o, int n) {{\n{body}\n}}", name="broken").k
    with pytest.warns(rtcx.RtcxWarning, match=f"{finding}.* at broken:2"):
        kernel[grid, block](np.ones(8, "int32"), 8)
