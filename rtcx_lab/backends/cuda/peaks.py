"""The most bytes and operations a second that a device can do on paper."""

from __future__ import annotations

from rtcx_lab.backends.cuda.driver import Device, attribute

PRECISIONS = ("float32", "float64")
# Multiply-adds that one multiprocessor finishes in a cycle, from the programming guide's table of throughputs.
_FLOAT32_LANES = {60: 64, 70: 64, 72: 64, 75: 64, 80: 64}
_USUAL_LANES = 128


def peak_bandwidth(device: Device) -> float:
    kilohertz, bits = attribute(device.index, "MEMORY_CLOCK_RATE"), attribute(device.index, "GLOBAL_MEMORY_BUS_WIDTH")
    return 2 * kilohertz * 1e3 * bits / 8


def peak_flop_rate(device: Device, precision: str) -> float:
    """At the highest clock, without tensor cores. A multiply-add counts as two."""
    lanes = _FLOAT32_LANES.get(device.arch.number, _USUAL_LANES) * device.multiprocessors
    slower = attribute(device.index, "SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO") if precision == "float64" else 1
    return 2 * lanes * attribute(device.index, "CLOCK_RATE") * 1e3 / max(slower, 1)
