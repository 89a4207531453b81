"""Occupancy and compatibility, against what CUDA's own headers say."""

import itertools
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from rtcx_lab.backends.cuda.faults import FATAL
from rtcx_lab.engine.advice.occupancy import occupancy
from rtcx_lab.engine.cache.cache import default_cache
from rtcx_lab.engine.toolchain.discovery import toolchain
from rtcx_lab.formats.arch import Arch
from rtcx_lab.formats.cubin import KernelCode

# From the programming guide: threads and KiB of shared memory for a multiprocessor, KiB and registers for a block.
DEVICES = {
    50: (2048, 64, 48, 65536),
    52: (2048, 96, 48, 65536),
    53: (2048, 64, 48, 32768),
    60: (2048, 64, 48, 65536),
    61: (2048, 96, 48, 65536),
    62: (2048, 64, 48, 32768),
    70: (2048, 96, 96, 65536),
    72: (2048, 96, 96, 65536),
    75: (1024, 64, 64, 65536),
    80: (2048, 164, 163, 65536),
    86: (1536, 100, 99, 65536),
    87: (1536, 164, 163, 65536),
    89: (1536, 100, 99, 65536),
    90: (2048, 228, 227, 65536),
    100: (2048, 228, 227, 65536),
    120: (1536, 100, 99, 65536),
}
CALCULATOR = r"""
#include <cstdio>
#include <cuda_occupancy.h>
int main() {
  int arch, threads, kib, block_kib, block_registers, registers, block, shared;
  while (scanf("%d%d%d%d%d%d%d%d", &arch, &threads, &kib, &block_kib, &block_registers, &registers, &block, &shared) > 0) {
    cudaOccDeviceProp device;
    device.computeMajor = arch / 10, device.computeMinor = arch % 10, device.numSms = 1, device.warpSize = 32;
    device.maxThreadsPerBlock = 1024, device.maxThreadsPerMultiprocessor = threads;
    device.regsPerBlock = block_registers, device.regsPerMultiprocessor = 65536;
    device.sharedMemPerBlock = 48 << 10, device.sharedMemPerBlockOptin = block_kib << 10;
    device.sharedMemPerMultiprocessor = kib << 10, device.reservedSharedMemPerBlock = arch >= 80 ? 1024 : 0;
    cudaOccFuncAttributes kernel;
    kernel.maxThreadsPerBlock = 1024, kernel.numRegs = registers;
    kernel.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN, kernel.maxDynamicSharedSizeBytes = block_kib << 10;
    cudaOccDeviceState state;
    cudaOccResult result;
    int error = cudaOccMaxActiveBlocksPerMultiprocessor(&result, &device, &kernel, &state, block, shared);
    printf("%d\n", error ? -error : result.activeBlocksPerMultiprocessor);
  }
}
"""  # noqa: E501


def header(name):
    return next(path for folder in toolchain(default_cache()).include_dirs if (path := Path(folder, name)).is_file())


@pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")
def test_occupancy_is_that_of_cudas_calculator(tmp_path):
    command = ["c++", "-x", "c++", "-", f"-I{header('cuda_occupancy.h').parent}", "-o", tmp_path / "calculator"]
    subprocess.run(command, input=CALCULATOR, text=True, check=True)
    registers, blocks = (8, 33, 40, 48, 65, 72, 96, 129, 168, 255), (1, 64, 96, 160, 256, 416, 672, 800, 1024)
    cases = list(itertools.product(DEVICES, registers, blocks, (0, 3000, 20000, 49152, 49153, 70000, 200000)))
    rows = "\n".join(" ".join(map(str, (arch, *DEVICES[arch], *rest))) for arch, *rest in cases)
    answers = subprocess.run([tmp_path / "calculator"], input=rows, text=True, capture_output=True, check=True).stdout
    wrong = [
        (arch, count, block, shared)
        for (arch, count, block, shared), blocks in zip(cases, answers.split(), strict=True)
        if occupancy(KernelCode("k", (), count, 0, 0), Arch(arch), block, shared).blocks != int(blocks)
    ]
    assert wrong == []


def test_every_error_that_ends_the_gpus_work_is_a_fault():
    errors = re.findall(r"/\*\*((?:(?!\*/).)*)\*/\s*CUDA_ERROR_\w+\s*= (\d+)", header("cuda.h").read_text(), re.DOTALL)
    sticky = {int(code) for text, code in errors if "terminated and relaunched" in " ".join(re.findall(r"\w+", text))}
    assert 700 in sticky and sticky <= FATAL.keys()


@pytest.mark.parametrize(
    ("code", "device", "runs"),
    [
        (80, 86, True),
        (86, 89, True),
        (87, 87, True),
        (80, 87, False),
        (86, 87, False),
        (87, 89, False),
        (70, 72, False),
    ],
)
def test_tegra_shares_no_machine_code(code, device, runs):
    assert Arch(code).runs_on(Arch(device)) == runs
    assert Arch(code).compiles_for(Arch(device))
