"""Checks the rounded operations against exact fractions, on operands built to be hard."""

import math
from fractions import Fraction

import numpy as np
import pytest

from rtcx_lab.backends.simulator.instructions.float import rounded
from rtcx_lab.backends.simulator.machine.rounding import FORMATS, MODES

EXACT = {
    "add": lambda a, b: a + b,
    "mul": lambda a, b: a * b,
    "div": lambda a, b: a / b,
    "fma": lambda a, b, c: a * b + c,
}


def round_exactly(value, format_, mode):
    if value == 0:
        return 0.0
    size = max(abs(value), Fraction(format_.smallest_normal))
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    exponent -= size < Fraction(2) ** exponent
    step = Fraction(2) ** (exponent + 1 - format_.precision)
    result = {"rn": round, "rz": math.trunc, "rm": math.floor, "rp": math.ceil}[mode](value / step) * step
    if abs(result) <= format_.largest:
        return float(result)
    stops = mode in ("rz", "rm" if value > 0 else "rp")
    return (format_.largest if stops else math.inf) * (1 if value > 0 else -1)


def hard_operands(rng, format_, count):
    """Few set bits make ties and near-ties common. A third of the exponents span the whole range."""
    lowest = math.frexp(format_.smallest_normal)[1] - format_.precision + 1
    wide = rng.integers(lowest, math.frexp(format_.largest)[1] - 1, count)
    exponents = np.where(rng.random(count) < 1 / 3, wide, rng.integers(-format_.precision, 4, count))
    sparse = 1 + (rng.choice([-0.5, 0, 1], (2, count)) * 0.5 ** rng.integers(1, format_.precision, (2, count))).sum(0)
    mantissas = np.where(rng.random(count) < 0.7, sparse, rng.uniform(1, 2, count))
    return format_.narrow(np.ldexp(mantissas * rng.choice([-1, 1], count), exponents))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", EXACT)
@pytest.mark.parametrize("type_", ["f16", "bf16", "f32", "f64"])
def test_operation_is_correctly_rounded(rng, type_, name, mode):
    format_ = FORMATS[type_]
    with np.errstate(all="ignore"):
        operands = [hard_operands(rng, format_, 600) for _ in range(3 if name == "fma" else 2)]
        results = format_.widen(rounded(name, format_, mode)(*operands)).tolist()
    rows = zip(*(map(Fraction, format_.widen(operand).tolist()) for operand in operands), strict=True)
    assert results == [round_exactly(EXACT[name](*row), format_, mode) for row in rows]


def test_float32_fma_does_not_round_twice():
    # The exact result lies just under a tie, which float64 rounds onto.
    a, b, c = (np.float32([value]) for value in (1 + 2**-23, 2**-24 - 2**-47, 1 + 2**-23))
    assert np.float32(a.astype(float) * b + c) == 1 + 2**-22
    assert rounded("fma", FORMATS["f32"], "rn")(a, b, c) == 1 + 2**-23
