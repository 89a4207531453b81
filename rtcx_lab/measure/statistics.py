"""What samples say, and when there are enough of them. Nothing here needs a GPU."""

from __future__ import annotations

import math
import numbers
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

Status = Literal["FAST", "SLOW", "SAME"]

FEWEST_SAMPLES = 5
ENOUGH_TO_JUDGE_NOISE = 20
MOST_SAMPLES = 100_000
_QUARTILES_IN_SIGMAS = 1.349
_SIGMAS_OF_95_PERCENT = 1.96
# The same code, loaded at another address, differs by tenths of a microsecond. This is the events' stated resolution.
_LEAST_DIFFERENCE = 0.5e-6


def median(samples: Sequence[float]) -> float:
    return float(np.median(samples))


def noise(samples: Sequence[float]) -> float:
    """The relative standard deviation, estimated from the quartiles so that a few outliers do not decide it."""
    low, middle, high = np.percentile(samples, [25, 50, 75])
    return float((high - low) / _QUARTILES_IN_SIGMAS / middle) if middle > 0 else 0.0


def median_interval(samples: Sequence[float]) -> tuple[float, float]:
    """It holds the true median 19 times in 20, whatever the distribution."""
    ordered = sorted(samples)
    outside = max(0, math.floor((len(ordered) - _SIGMAS_OF_95_PERCENT * math.sqrt(len(ordered))) / 2) - 1)
    return ordered[outside], ordered[-1 - outside]


def status(ref: Sequence[float], cmp: Sequence[float], threshold: float) -> Status:
    """A difference counts if it is past the threshold, past the smaller noise, and too large to be chance."""
    before, after = median(ref), median(cmp)
    if abs(after - before) <= max(_LEAST_DIFFERENCE, before * max(threshold, min(noise(ref), noise(cmp)))):
        return "SAME"
    (ref_low, ref_high), (cmp_low, cmp_high) = median_interval(ref), median_interval(cmp)
    return "FAST" if cmp_high < ref_low else "SLOW" if cmp_low > ref_high else "SAME"


def checked_number(name: str, value: object, meaning: str, zero: bool = False) -> float:
    number = float(value) if isinstance(value, numbers.Real) and not isinstance(value, bool) else math.nan
    if not (0 < number < math.inf or (zero and number == 0)):
        raise ValueError(f"{name} takes {meaning}, not {value!r}.")
    return number


@dataclass(frozen=True)
class StoppingRule:
    max_noise: float
    max_time: float
    hopeless: float = math.inf
    """Seconds. If the first few samples all take longer, they are enough."""

    def __post_init__(self) -> None:
        checked_number("max_noise", self.max_noise, "a fraction such as 0.005", zero=True)
        checked_number("max_time", self.max_time, "a positive number of seconds")

    def sample_in_turn(
        self, samplers: Sequence[Callable[[], float]], clock: Callable[[], float] = time.perf_counter
    ) -> list[list[float]]:
        """Each gets as many samples. The order turns round each time, so that drift favours none."""
        series: list[list[float]] = [[] for _ in samplers]
        turns = list(zip(samplers, series, strict=True))
        deadline, next_look = clock() + self.max_time, ENOUGH_TO_JUDGE_NOISE
        for count in range(1, MOST_SAMPLES + 1):
            for sampler, samples in turns:
                samples.append(sampler())
            turns.reverse()
            if count >= FEWEST_SAMPLES and clock() >= deadline:
                break
            if count == FEWEST_SAMPLES and min(map(min, series)) > self.hopeless:
                break
            if count == next_look:
                if all(noise(samples) < self.max_noise for samples in series):
                    break
                next_look += count // 2  # so that looking costs no more than sampling
        return series
