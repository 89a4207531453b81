"""nvcc is the oracle: sources are built both ways, and the simulator runs both."""

import random
import re
import shutil
import subprocess

import numpy as np
import pytest

import rtcx_lab as rtcx
from tests.engine.compiler.meaning import dialect_cases, generated, host_cases, spelling_cases

pytestmark = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc on the PATH")

FIXED = {
    name: case[:3]
    for module in (dialect_cases, host_cases, spelling_cases)
    for name, case in {**module.CASES, **module.REFUSED}.items()
}
# These mean something else in a namespace, or after another case.
NEEDS_ITS_OWN_FILE = re.compile(
    r'COUNTER|namespace std|(?<![\w>])::|extern "C"|operator new|__global__|#undef __|#line|__LINE__|\bmin\(|pack\(1\)'
)


def source(top, expressions):
    stores = "".join(f"  o[{at}] = {expression};\n" for at, expression in enumerate(expressions))
    stores = f"#ifdef __CUDA_ARCH__\n{stores}#endif\n"  # nvcc's pass for the host has fewer macros
    return f"{top}\n__global__ void k(double* o, int i, float big, int small) {{\n{stores}}}\n"


def values(built, count):
    out = np.zeros(count)
    built.k.simulate[1, 1](out, np.int32(16777217), np.float32(1e20), np.int32(40000))
    return out


@pytest.fixture
def under_nvcc(tmp_path):
    def run(top, expressions, has_host_code=True):
        (tmp_path / "k.cu").write_text(source(top, expressions))
        phase, output = ("-c", "k.o") if has_host_code else ("-ltoir", "k.ltoir")
        flags = ["-arch=sm_80", "-dlto", "-rdc=true", "-w", "--expt-relaxed-constexpr"]
        command = ["nvcc", *flags, phase, "k.cu", "-o", output]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return values(rtcx.link([tmp_path / output], arch=80), len(expressions))

    return run


@pytest.mark.parametrize(
    "generate", [generated.macros_and_types, generated.math_calls, generated.layouts, generated.thrust_calls]
)
def test_generated_sources(under_nvcc, generate):
    top, expressions = generate(random.Random(1))
    expected = under_nvcc(top, expressions, has_host_code=False)
    for host_code in ("", "#include <vector>\nint main() { return std::vector<int>().size(); }"):
        found = values(rtcx.compile(source(f"{top}\n{host_code}", expressions), arch=80), len(expressions))
        differ = ~((found == expected) | (np.isnan(found) & np.isnan(expected)))
        assert [(expressions[at], found[at], expected[at]) for at in np.flatnonzero(differ)] == []


def test_the_fixed_cases_expect_what_nvcc_gives(under_nvcc):
    cases = {name: case for name, case in FIXED.items() if not NEEDS_ITS_OWN_FILE.search(" ".join(case[:2]))}
    include = re.compile(r"^#include <.*>$", re.MULTILINE)
    top = "\n".join(sorted({line for text, _, _ in cases.values() for line in include.findall(text)}))
    for number, (text, expression, _) in enumerate(cases.values()):
        top += f"\nnamespace n{number} {{\n{include.sub('', text)}\n"
        top += (
            f"__device__ double the_value(int i, float big, int small) {{ return {expression}; }}\n}}\n#pragma pack()\n"
        )
        top += "".join(f"#undef {name}\n" for name in re.findall(r"#define (?!M_PI)(\w+)", text))
    found = under_nvcc(top, [f"n{number}::the_value(i, big, small)" for number in range(len(cases))])
    assert dict(zip(cases, found.tolist(), strict=True)) == {name: case[2] for name, case in cases.items()}


@pytest.mark.parametrize("name", random.Random(1).sample(sorted(FIXED), 4))
def test_a_fixed_case_in_a_file_of_its_own(under_nvcc, name):
    top, expression, expected = FIXED[name]
    assert under_nvcc(top, [expression])[0] == expected
