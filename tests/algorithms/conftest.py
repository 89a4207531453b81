import copy

import pytest

from rtcx_lab.algorithms import _plan, _segmented_reduce
from rtcx_lab.algorithms._schedule import schedule_for


@pytest.fixture
def reschedule(monkeypatch):
    """Lowers the schedule's thresholds, so that inputs which the simulator can run take the paths of huge ones."""

    def change(**thresholds):
        monkeypatch.setattr(_segmented_reduce, "_shared", copy.copy(_segmented_reduce._shared))
        _segmented_reduce._shared._repeats, _segmented_reduce._shared._last = {}, None
        monkeypatch.setattr(
            _plan, "schedule_for", lambda tuning, *sizes: schedule_for(tuning._replace(**thresholds), *sizes)
        )

    return change
