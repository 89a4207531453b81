"""Compares single instructions with the GPU: live where there is one, else with its recorded results."""

import json

import numpy as np
import pytest

from tests.backends.simulator import instruction_cases as cases

# The relative and absolute differences that an approximate instruction may show.
TOLERANCES = {
    "sin": (0, 2**-20),
    "cos": (0, 2**-20),
    "lg2": (2**-21, 2**-21),
    "tanh.approx.f32": (2**-11, 0),
    "f16": (2**-9, 2**-24),
    "ftz.f64": (2**-19, 0),
    "f64": (2**-51, 0),
    "f32": (2**-21, 2**-148),
}


def differences(case, sources, ours, theirs, is_wrong):
    rows = np.flatnonzero(is_wrong)
    examples = [
        f"{' '.join(map(hex, sources[: len(case.sources), row]))} gives {ours[row]:#x}, GPU {theirs[row]:#x}"
        for row in rows[:3]
    ]
    return [f"{case.text} differs {len(rows)} times: {'; '.join(examples)}"] if len(rows) else []


def exact_differences(family, real):
    found = []
    rows = zip(cases.FAMILIES[family], cases.operands(family), cases.simulate(family), real, strict=True)
    for case, sources, ours, theirs in rows:
        is_wrong = cases.defined(case, ours) != cases.defined(case, theirs)
        found += differences(case, sources, ours, theirs, is_wrong)
    return found


def approximate_differences(real):
    found = []
    family = "approximate"
    rows = zip(cases.FAMILIES[family], cases.operands(family), cases.simulate(family), real, strict=True)
    for case, sources, ours, theirs in rows:
        relative, absolute = next(TOLERANCES[key] for key in TOLERANCES if key in case.text)
        values = [cases.as_floats(bits, case.result) for bits in (ours, theirs)]
        is_wrong = ~np.isclose(*values, rtol=relative, atol=absolute, equal_nan=True)
        if case.text.startswith(("sin", "cos")):
            # PTX bounds their error only near the first period.
            angles = np.abs(cases.as_floats(sources[0], "f32"))
            is_wrong &= ~(np.isfinite(angles) & (angles > 2 * np.pi))
        found += differences(case, sources, ours, theirs, is_wrong)
    return found


@pytest.mark.parametrize("family", cases.EXACT_FAMILIES)
def test_family_matches_the_recorded_gpu_results(family):
    recorded = json.loads(cases.DIGESTS.read_text())["families"][family]
    assert cases.digests(family, cases.simulate(family)) == recorded


@pytest.mark.gpu
@pytest.mark.parametrize("family", cases.EXACT_FAMILIES)
def test_family_matches_the_gpu_bit_for_bit(family):
    import cupy

    if family == "hopper" and int(cupy.cuda.Device().compute_capability) < 90:
        pytest.skip("these instructions need sm_90")
    assert exact_differences(family, cases.run_on_gpu(family)) == []


@pytest.mark.gpu
def test_approximate_instructions_are_near_the_gpu():
    assert approximate_differences(cases.run_on_gpu("approximate")) == []
