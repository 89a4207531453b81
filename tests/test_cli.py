import dataclasses
import subprocess
import sys

import pytest

import rtcx_lab as rtcx
from rtcx_lab._doctor import Facts, judge
from rtcx_lab.engine._arch import Arch
from rtcx_lab.runtime._driver import Device

HEALTHY = Facts(
    bindings="13.3.0",
    compiler={"version": "13.0.88", "path": "libnvrtc.so.13"},
    linker={"version": "13.5", "path": "libnvJitLink.so.13"},
    archs=[75, 80, 90],
    cuda_headers=("13.0", "include"),
    cccl_headers=("3.0", "include/cccl"),
    nvdisasm=("13.0.1", "nvdisasm"),
    driver=(13, 0),
    gpus=[Device(0, "H100", Arch(90), 132, 232448)],
    cupy={"cupy-cuda13x": "14.2.0"},
)


def rtcx_lab(*words):
    return subprocess.run([sys.executable, "-m", "rtcx_lab", *words], capture_output=True, text=True)


def test_the_doctor_reports_each_part_and_tries_a_kernel(device):
    result = rtcx_lab("doctor")
    assert result.returncode == 0, result.stdout
    for part in ("NVRTC", "nvJitLink", "CUDA headers", "CCCL headers", "GPU", "compiled, linked and ran"):
        assert part in result.stdout


@pytest.mark.parametrize(
    ("change", "topic", "fix"),
    [
        ({"bindings": None}, "cuda-bindings", "cu13"),
        ({"bindings": "12.9.6"}, "cuda-bindings", "cuda-bindings==13.*"),
        ({"compiler": None}, "NVRTC", "cu13"),
        ({"linker": {"version": "12.9", "path": ""}}, "nvJitLink", "nvidia-nvjitlink>=13.0,<14"),
        ({"cuda_headers": ("12.4", "")}, "CUDA headers", "cuda-toolkit[cudart,crt]==13.0.*"),
        ({"cccl_headers": None}, "CCCL headers", "cuda-toolkit[cccl]"),
        ({"nvdisasm": None}, "nvdisasm", "nvidia-cuda-nvdisasm"),
        ({"driver": (12, 4)}, "driver", "cu12 extra"),
        ({"gpus": [Device(0, "GTX 1080", Arch(61), 20, 49152)]}, "GPU 0", "cu12 extra"),
        ({"cupy": {"cupy-cuda12x": "13.6.0"}}, "CuPy", "pip uninstall cupy-cuda12x"),
    ],
)
def test_each_mismatch_comes_with_its_fix(change, topic, fix):
    assert [finding for finding in judge(HEALTHY) if finding.state == "problem"] == []
    (problem,) = [finding for finding in judge(dataclasses.replace(HEALTHY, **change)) if finding.state == "problem"]
    assert problem.topic == topic and fix in problem.fix


def test_a_mistyped_command_is_not_sent_to_jupyter():
    result = rtcx_lab("docter")
    assert result.returncode == 2 and "doctor" in result.stderr
    assert rtcx_lab("--version").stdout == f"rtcx-lab {rtcx.__version__}\n"


def test_settings_come_from_the_environment(run_python):
    script = "import rtcx_lab as r; print(r.settings.timeout, r.xp.__name__)"
    assert run_python(script, env={"RTCX_TIMEOUT": "5", "RTCX_DEVICE": "CPU"}).stdout == "5.0 numpy\n"
    assert "RTCX_DEVICE=tpu is not valid" in run_python(script, env={"RTCX_DEVICE": "tpu"}, check=False).stderr


def test_the_simulator_is_announced_once(run_python):
    script = "import rtcx_lab as r; k = r.compile('__global__ void k() {}').k; k[1, 1](); k[2, 1]()"
    assert run_python(script, env={"RTCX_DEVICE": "cpu"}).stderr.count("CPU simulator") == 1
