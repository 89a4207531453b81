"""Which files are the user's, and which are CUDA's."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import rtcx_lab as rtcx

HEADER = "#include <cuda_fp16.h>\n__device__ void past(half* o) {\n  atomicAdd(o + 8, half(1));\n}\n"


def faulting_line(holder):
    with pytest.raises(rtcx.KernelFault) as caught:
        holder.k.simulate[1, 1](np.zeros(2, "float16"))
    return Path(caught.value.file).name, caught.value.line


def source_with(header):
    header.parent.mkdir(parents=True)
    header.write_text(HEADER)
    return f'#include "{header}"\n__global__ void k(half* o) {{ past(o); }}'


@pytest.mark.parametrize(
    "path", ["cuda/include/h.cuh", "include/cuda/h.cuh", "nvidia/app/include/h.cuh", "cuda/include/math_functions.h"]
)
def test_a_header_is_the_users_whatever_its_folder_is_called(tmp_path, path):
    assert faulting_line(rtcx.compile(source_with(tmp_path / path))) == (Path(path).name, 3)


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_the_same_holds_for_code_from_another_toolkit(tmp_path):
    (tmp_path / "k.cu").write_text(source_with(tmp_path / "cuda/include/h.cuh"))
    subprocess.run(["nvcc", "-arch=sm_75", "-ptx", "-lineinfo", "k.cu"], check=True, cwd=tmp_path)
    assert faulting_line(rtcx.link(tmp_path / "k.ptx")) == ("h.cuh", 3)
