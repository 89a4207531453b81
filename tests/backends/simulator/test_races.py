import numpy as np
import pytest

from rtcx_lab.errors import RtcxWarning
from tests.backends.simulator.support import library, line


@pytest.fixture(params=["optimized", "debug"])
def kernels(request):
    return library("races", request.param)


def simulate(kernel, blocks=1):
    return kernel.simulate[blocks, 64](np.arange(64, dtype=np.int32))


@pytest.mark.parametrize(
    ("name", "labels", "accesses"),
    [
        ("missing_barrier", ("fill", "use"), ("write", "read")),
        ("missing_warp_barrier", ("warp fill", "warp use"), ("write", "read")),
        ("warp_barrier_across_warps", ("wide fill", "wide use"), ("write", "read")),
        ("overwritten_too_soon", ("neighbour", "update"), ("read", "write")),
        ("all_write_one_cell", ("collide", "collide"), ("write", "write")),
        ("atomic_after_clear", ("clear", "count"), ("write", "write")),
        ("byte_inside_word", ("word", "byte"), ("write", "read")),
    ],
)
def test_a_race_is_reported_once_with_both_lines(kernels, name, labels, accesses):
    lines = tuple(line("races", label) for label in labels)
    with pytest.warns(RtcxWarning, match=f"race.*races:{lines[0][1]}.*races:{lines[1][1]}"):
        (race,) = simulate(kernels[name]).races
    assert (race.lines, race.accesses) == (lines, accesses)
    assert race.threads[0] != race.threads[1]


def test_a_race_names_its_variable_and_threads(kernels):
    with pytest.warns(RtcxWarning) as caught:
        trace = simulate(kernels["missing_barrier"])
    race = trace.races[0]
    assert (race.variable, race.byte, race.threads) == ("tile", 252, ((63, 0, 0), (0, 0, 0)))
    assert "1 race" in repr(trace)
    assert caught[0].filename == __file__


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["all_raise_a_flag", "neighbouring_bytes", "publish_with_fence"])
def test_correct_kernels_raise_nothing(kernels, name):
    trace = simulate(kernels[name])
    assert (trace.races, trace.unwritten_reads) == ((), ())


def test_a_read_of_what_this_block_never_wrote(kernels):
    with pytest.warns(RtcxWarning, match="never written"):
        (read,) = simulate(kernels["half_filled"], blocks=2).unwritten_reads
    assert (read.line, read.variable, read.byte) == (line("races", "unwritten"), "tile", 160)
    assert (read.block, read.thread) == ((1, 0, 0), (40, 0, 0))


def test_an_atomic_on_memory_that_was_never_cleared(kernels):
    with pytest.warns(RtcxWarning, match="never written"):
        (read,) = simulate(kernels["never_cleared"]).unwritten_reads
    assert read.line == line("races", "uncleared")
