"""Which line gets the code of a header's function that is inlined twice."""

import copy

import numpy as np
import pytest

import rtcx_lab as rtcx
from tests.backends.simulator.support import TWO_SUMS

FIRST, SECOND = ("two", 5), ("two", 6)


def test_two_calls_of_one_function_each_get_their_own_accesses():
    kernel = rtcx.compile(TWO_SUMS, name="two").sums
    with pytest.warns(rtcx.RtcxWarning, match=r"reads it at two:5 \(or two:6\) and .* writes it at two:6 \(or two:5\)"):
        trace = kernel.simulate[1, 128](np.ones(256, "float32"), np.zeros(2, "float32"))
    (race,) = copy.deepcopy(trace.races)
    assert (race.lines, race.other_lines) == ((FIRST, SECOND), ((SECOND,), (FIRST,)))
    # Each of four warps stores its sum, and the first loads the other three.
    assert trace.lines[FIRST].shared_requests == trace.lines[SECOND].shared_requests == 7
    assert trace.uncertain_lines == {FIRST: (SECOND,), SECOND: (FIRST,)}

    with pytest.raises(rtcx.KernelFault, match="at two:6, block"):
        kernel.simulate[1, 128](np.ones(128, "float32"), np.zeros(2, "float32"))
