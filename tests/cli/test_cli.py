import dataclasses
import re
import subprocess
import sys
from pathlib import Path

import pytest

import rtcx_lab as rtcx
from rtcx_lab.backends.cuda.driver import Device
from rtcx_lab.cli.doctor import Facts, judge
from rtcx_lab.engine.toolchain.installing import EXTRAS
from rtcx_lab.engine.toolchain.tools import find_nvdisasm
from rtcx_lab.formats.arch import Arch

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
    installed={"cupy-cuda13x": "14.2.0", "nvidia-cuda-nvrtc": "13.0.88"},
)
TO_CUDA_12 = "pip uninstall -y nvidia-cuda-nvrtc cupy-cuda13x && pip install 'cuda-bindings>=12.9"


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
        ({"bindings": None}, "cuda-bindings", "cupy-cuda13x"),
        ({"bindings": "12.9.6"}, "cuda-bindings", "cuda-bindings==13.*"),
        ({"compiler": None}, "NVRTC", "==13.0.*"),
        ({"compiler": None, "driver": (12, 4)}, "NVRTC", "nvidia-cuda-nvrtc-cu12>=12.8"),
        ({"linker": {"version": "12.9", "path": ""}}, "nvJitLink", "nvidia-nvjitlink>=13.0,<14"),
        ({"cuda_headers": ("12.4", "")}, "CUDA headers", "cuda-toolkit[cudart,crt]==13.0.*"),
        ({"cccl_headers": None}, "CCCL headers", "cuda-toolkit[cccl]"),
        ({"nvdisasm": None}, "nvdisasm", "nvidia-cuda-nvdisasm"),
        ({"driver": (12, 4)}, "driver", TO_CUDA_12),
        ({"gpus": [Device(0, "GTX 1080", Arch(61), 20, 49152)]}, "GPU 0", TO_CUDA_12),
        ({"gpus": [Device(0, "K80", Arch(37), 13, 49152)]}, "GPU 0", "RTCX_DEVICE=cpu"),
        ({"gpus": [Device(0, "Next", Arch(130), 13, 49152)]}, "GPU 0", "--upgrade 'cuda-toolkit[nvrtc"),
        ({"driver": (11, 8)}, "driver", "update the driver."),
        (
            {"installed": {"cupy-cuda12x": "13.6.0"}},
            "CuPy",
            "pip uninstall -y cupy-cuda12x && pip install cupy-cuda13x",
        ),
    ],
)
def test_each_mismatch_comes_with_its_fix(change, topic, fix):
    assert [finding for finding in judge(HEALTHY) if finding.state == "problem"] == []
    (problem,) = [finding for finding in judge(dataclasses.replace(HEALTHY, **change)) if finding.state == "problem"]
    assert problem.topic == topic and fix in problem.fix


def test_after_cu12_was_installed_over_cu13_every_fix_leads_to_cuda_12():
    installed = {**HEALTHY.installed, "cupy-cuda12x": "14.2.0"}
    facts = dataclasses.replace(HEALTHY, bindings="12.9.6", driver=(12, 4), installed=installed)
    problems = [finding for finding in judge(facts) if finding.state == "problem"]
    assert [problem.topic for problem in problems] == ["cuda-bindings", "driver", "CuPy"]
    assert all("-y nvidia-cuda-nvrtc cupy-cuda12x cupy-cuda13x && " in problem.fix for problem in problems)


@pytest.mark.parametrize(("major", "extra"), [(12, "cu12-any"), (13, "cu13")])
def test_advice_installs_what_the_extra_does(major, extra):
    text = (Path(__file__).parents[2] / "pyproject.toml").read_text()
    listed = re.search(rf"^{extra} = \[(.*?)^\]", text, re.MULTILINE | re.DOTALL)[1]
    assert tuple(re.findall('"(.*)"', listed)) == EXTRAS[major]


def test_old_gpus_get_an_nvdisasm_that_reads_their_code(tmp_path, monkeypatch):
    for name in ("CONDA_PREFIX", "CUDA_HOME", "CUDA_PATH"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(rtcx.ToolchainError, match=r"sm_61 needs CUDA 12's nvdisasm.*on the PATH"):
        find_nvdisasm(Arch(61))
    old = tmp_path / "nvdisasm"
    old.write_text("#!/bin/sh\necho 'Cuda compilation tools, release 12.9, V12.9.88'")
    old.chmod(0o755)
    assert find_nvdisasm(Arch(61)) == str(old) != find_nvdisasm(Arch(75))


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
