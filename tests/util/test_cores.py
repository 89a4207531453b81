import os

import pytest

from rtcx_lab.util import cores


@pytest.mark.parametrize(("quota", "expected"), [("max 100000", 32), ("150000 100000", 2), ("5000 100000", 1)])
def test_a_containers_quota_bounds_the_cores(tmp_path, monkeypatch, quota, expected):
    (tmp_path / "cpu.max").write_text(quota + "\n")
    monkeypatch.setattr(cores, "_CPU_QUOTA", tmp_path / "cpu.max")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(32))
    assert cores.cores() == expected
