"""The hash of the engine's own source, in every cache key."""

import shutil
from pathlib import Path

import pytest

import rtcx_lab as rtcx
from rtcx_lab.engine.cache.recipe import ENGINE_DIGEST, source_digest


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(Path(rtcx.__file__).parent, tmp_path / "elsewhere", ignore=shutil.ignore_patterns("*.pyc"))


def test_the_hash_ignores_the_location_and_files_that_build_nothing(copy):
    for name in ("engine/.#edited.py", "engine/saved.py~", "nvtx.py"):
        (copy / name).write_text("changed")
    assert source_digest(str(copy)) == ENGINE_DIGEST


@pytest.mark.parametrize("pattern", ["engine/**/*.py", "engine/**/*.h", "engine/**/*.cuh", "cxx/*.py", "formats/*.py"])
def test_an_edit_changes_the_hash(copy, pattern):
    with next(copy.glob(pattern)).open("a") as file:
        file.write("\n")
    assert source_digest(str(copy)) != ENGINE_DIGEST


def test_another_engine_builds_again_and_says_why(tmp_path, monkeypatch):
    def build():
        return rtcx.compile("__global__ void k() {}", cache=rtcx.Cache(tmp_path))

    assert [build().cache_state, build().cache_state] == ["miss", "disk"]
    monkeypatch.setattr("rtcx_lab.engine.cache.recipe.ENGINE_DIGEST", "another")
    assert build().cache_reason == "rtcx-lab was updated"
