import itertools

import ml_dtypes
import numpy as np
import pytest

from rtcx_lab._measuring._checks import Tolerance, is_all_nan
from rtcx_lab._measuring._differences import InKernels, OnHost
from rtcx_lab._measuring._statistics import StoppingRule, median_interval, noise, status


def draws(seed, median, spread, count):
    return list(median * np.random.default_rng(seed).normal(1, spread, count))


def test_noise_is_the_relative_deviation_and_ignores_outliers():
    samples = draws(0, 1e-3, 0.02, 4000)
    assert noise(samples) == pytest.approx(0.02, rel=0.1)
    assert noise([*samples, *[1.0] * 40]) == pytest.approx(0.02, rel=0.1)
    assert noise([0.0] * 5) == noise([3.0]) == 0


@pytest.mark.parametrize("count", [6, 20, 200])
def test_the_interval_holds_the_median(count):
    intervals = [median_interval(draws(seed, 1, 0.1, count)) for seed in range(500)]
    assert sum(low <= 1 <= high for low, high in intervals) >= 470


SHAPES = {
    "normal": lambda random, count: random.normal(1, 0.03, count),
    "long tail": lambda random, count: 1 + random.exponential(0.1, count),
    "two clocks": lambda random, count: random.choice([1, 1.2], count) + random.normal(0, 0.001, count),
    "coarse ticks": lambda random, count: np.round(random.normal(10.5, 0.2, count)) / 10,
}


@pytest.mark.parametrize("count", [5, 20, 300])
@pytest.mark.parametrize("shape", SHAPES)
def test_one_distribution_is_the_same_as_itself_19_times_in_20(shape, count):
    random = np.random.default_rng(1)
    verdicts = [status(*(1e-4 * SHAPES[shape](random, count) for _ in range(2)), 0.005) for _ in range(300)]
    assert verdicts.count("SAME") >= 285


@pytest.mark.parametrize(
    ("before", "factor", "spread", "threshold", "verdict"),
    [
        (1e-3, 0.98, 0.003, 0.005, "FAST"),
        (1e-3, 1.02, 0.003, 0.005, "SLOW"),
        (1e-3, 1.02, 0.003, 0.05, "SAME"),
        (1e-3, 1.003, 0.0001, 0.005, "SAME"),
        (1e-3, 1.003, 0.0001, 0, "SLOW"),
        (1e-3, 1.02, 0.05, 0.005, "SAME"),
        (2e-6, 1.03, 0.001, 0.005, "SAME"),
        (3e-6, 1.1, 0.001, 0.005, "SAME"),
        (3e-6, 1.2, 0.001, 0.005, "SLOW"),
    ],
)
def test_a_difference_counts_past_the_noise_and_the_threshold(before, factor, spread, threshold, verdict):
    assert status(draws(0, before, spread, 400), draws(1, before * factor, spread, 400), threshold) == verdict


def sampled(rule, *sources, seconds_each=0.001):
    order = []

    def sampler(number, source):
        return lambda: order.append(number) or next(source)

    samplers = [sampler(number, itertools.cycle(source)) for number, source in enumerate(sources)]
    return rule.sample_in_turn(samplers, lambda: len(order) * seconds_each), order


def test_sampling_ends_when_every_noise_is_small_or_time_is_up():
    rule = StoppingRule(0.01, 1.0)
    assert len(sampled(rule, [1.0])[0][0]) == 20
    assert [len(samples) for samples in sampled(rule, [1.0], [1.0, 2.0])[0]] == [500, 500]
    assert len(sampled(rule, [1.0], seconds_each=60)[0][0]) == 5
    assert len(sampled(StoppingRule(0, 1.0), [1.0])[0][0]) == 1000
    assert 20 < len(sampled(rule, [1.0, 2.0] * 10 + [1.0] * 900)[0][0]) < 100


def test_a_few_samples_are_enough_of_what_cannot_win():
    rule = StoppingRule(0.01, 1.0, hopeless=1.5)
    assert [len(sampled(rule, source)[0][0]) for source in ([2.0], [1.0], [2.0, 1.0])] == [5, 20, 1000]


def test_the_sides_take_turns_at_going_first():
    series, order = sampled(StoppingRule(0.01, 1.0), [1.0], [2.0])
    assert order[:6] == [0, 1, 1, 0, 0, 1]
    assert series == [[1.0] * 20, [2.0] * 20]


NAN, INF = np.nan, np.inf


@pytest.mark.parametrize(
    ("got", "expected", "dtype", "agrees"),
    [
        ([1.00001, 1e-6], [1, 0], "float32", True),
        ([1.001], [1], "float32", False),
        ([1.00001], [1], "float64", False),
        ([2e-20, 2e-20], [1e-20, 1e-20], "float32", False),
        ([1, 2, 3e38], [1, 1, 3e38], "float32", False),
        ([NAN, INF, 1], [NAN, INF, 1], "float32", True),
        ([NAN, 1], [1, 1], "float32", False),
        ([1, 1], [NAN, 1], "float32", False),
        ([1, 1], [INF, 1], "float32", False),
        ([-INF, 1], [INF, 1], "float32", False),
        ([60000], [-60000], "float16", False),
        ([1.01], [1], ml_dtypes.bfloat16, True),
        ([1.2], [1], ml_dtypes.bfloat16, False),
        ([2**62 + 1], [2**62], "int64", False),
        ([True], [False], "bool", False),
        ([1 + 1j], [1 + 1.00001j], "complex64", True),
        ([1 + 1j], [1 - 1j], "complex64", False),
        ([], [], "float32", True),
    ],
)
def test_what_agrees_by_default(got, expected, dtype, agrees):
    assert (Tolerance().difference("y", np.array(got, dtype), np.array(expected, dtype)) is None) == agrees


@pytest.mark.parametrize(
    "types", ["??", "bb", "BB", "hh", "HH", "ii", "II", "ll", "QQ", "ee", "ff", "dd", "FF", "DD", "fd", "il"]
)
def test_the_gpus_check_finds_what_the_hosts_does(device, types):
    random = np.random.default_rng(0)
    values = random.integers(-100, 100, 300)
    got, expected = (values.astype(code) for code in types)
    got[[7, 290]] = ~got[[7, 290]] if got.dtype.kind == "b" else got[[7, 290]] + 1
    if got.dtype.kind in "fc":
        got[10:16], expected[10:16] = [NAN, NAN, 1, INF, INF, 1], [NAN, 1, NAN, INF, -INF, INF]
    if got.dtype.kind == "c":
        got[3] += 0.5j
    if types in ("ll", "QQ"):
        got[2], expected[2] = 2**62 + 1, 2**62
    for tolerance in ((0, 0), (0.013, 0), (0, 1.5)):
        found = InKernels.differences(device.array(got), device.array(expected), *tolerance)
        wanted = OnHost.differences(got, expected, *tolerance)
        assert found == wanted or (found.wrong, wanted.wrong) == (0, 0)
    assert OnHost.differences(got, expected, 0, 0).wrong >= 2
    np.testing.assert_allclose(InKernels.sizes(device.array(expected), 7), OnHost.sizes(expected, 7))


def test_tolerances_can_be_chosen():
    one, near = np.float32([1]), np.float32([1.00001])
    assert Tolerance(rtol=0).difference("y", near, one)
    assert not Tolerance(rtol=0).difference("y", np.float32([NAN]), np.float32([NAN]))
    assert not Tolerance(atol=1).difference("y", np.uint8([1]), np.uint8([2]))
    assert not Tolerance().difference("y", near, np.float64([1]))
    with pytest.raises(ValueError, match="rtol"):
        Tolerance(rtol=-1)


def test_a_difference_names_the_first_item_and_counts_them():
    expected = np.ones((3, 4), "float32")
    got = expected.copy()
    got[1, 2:] = 0.5
    assert Tolerance().difference("y", got, expected) == "y[1, 2] is 0.5, not 1.0; 2 of 12 items differ"
    assert Tolerance().difference("y", expected.ravel(), expected) is None
    assert Tolerance().difference("y", expected.T, expected) == "y has the shape (4, 3), not (3, 4)"
    records = np.zeros(2, [("id", "i4"), ("weight", "f4")])
    other = records.copy()
    other["weight"][1] = 1
    assert Tolerance().difference("p", other, records).startswith("p['weight'][1] is 1.0, not 0.0")


def test_checks_that_would_prove_nothing_are_seen():
    answer = np.arange(1, 9, dtype="float32")
    assert Tolerance().holds_already(np.where(answer > 1, answer, 0), answer)
    assert not Tolerance().holds_already(np.zeros(8, "float32"), answer)
    assert is_all_nan(np.full(3, NAN)) and not is_all_nan(np.array([NAN, 1])) and not is_all_nan(np.zeros(0))
