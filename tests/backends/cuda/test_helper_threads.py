import math
import threading

import pytest

from rtcx_lab.backends.cuda.helper_threads import call_in_thread


def test_the_call_runs_in_another_thread():
    assert call_in_thread(threading.get_ident, math.inf) not in (None, threading.get_ident())


def test_a_call_that_hangs_holds_up_no_later_one():
    release = threading.Event()
    assert call_in_thread(release.wait, 0) is None
    assert call_in_thread(lambda: 7, math.inf) == 7
    release.set()


def test_an_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        call_in_thread(lambda: 1 // 0, math.inf)
