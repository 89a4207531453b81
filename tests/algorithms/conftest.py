import copy

import pytest

from rtcx_lab.algorithms import plan, segmented
from rtcx_lab.algorithms.schedule import schedule_for


@pytest.fixture
def reschedule(monkeypatch):
    """Lowers the schedule's thresholds, so that inputs which the simulator can run take the paths of huge ones."""

    def change(**thresholds):
        monkeypatch.setattr(segmented, "default_reducer", copy.copy(segmented.default_reducer))
        segmented.default_reducer.forget_checks()
        monkeypatch.setattr(
            plan, "schedule_for", lambda tuning, *sizes: schedule_for(tuning._replace(**thresholds), *sizes)
        )

    return change
