"""A cache folder that strangers can write to, and a temporary folder with little room."""

import os
import shutil
import subprocess
import sys

import pytest

import rtcx_lab as rtcx

SOURCE = "__global__ void k(int* out) { *out = 7; }"


def state(folder):
    return rtcx.compile(SOURCE, cache=rtcx.Cache(folder)).cache_state


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("inside", "mode"), [("", 0o777), ("", 0o1777), ("", 0o2777), ("v1", 0o703), ("v1/fragments", 0o777)]
)
def test_a_folder_that_anyone_may_write_to_is_not_read(tmp_path, inside, mode):
    assert [state(tmp_path), state(tmp_path)] == ["miss", "disk"]
    (tmp_path / inside).chmod(mode)
    before, cache = files_in(tmp_path / "v1/fragments"), rtcx.Cache(tmp_path)
    with pytest.warns(rtcx.RtcxWarning, match="anyone may write") as caught:
        assert cache.preload() == 0 and cache.entries() == []
        assert [rtcx.compile(SOURCE, cache=cache).cache_state for _ in range(2)] == ["miss", "memory"]
    assert len(caught) == 1 and files_in(tmp_path / "v1/fragments") == before


def test_nothing_is_written_to_it(tmp_path):
    tmp_path.chmod(0o777)
    with pytest.warns(rtcx.RtcxWarning):
        assert list(rtcx.compile(SOURCE, cache=rtcx.Cache(tmp_path)).kernels) == ["k"]
    assert list(tmp_path.iterdir()) == []


def test_an_entry_that_anyone_may_write_to_is_built_again(tmp_path):
    state(tmp_path)
    next((tmp_path / "v1/fragments").iterdir()).chmod(0o666)
    assert [state(tmp_path), state(tmp_path)] == ["miss", "disk"]


def test_a_folder_of_ones_own_in_a_public_one_is_trusted(tmp_path):
    tmp_path.chmod(0o1777)
    assert [state(tmp_path / "mine"), state(tmp_path / "mine")] == ["miss", "disk"]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a folder away")
def test_a_strangers_folder_in_a_public_one_is_not(tmp_path):
    tmp_path.chmod(0o1777)
    state(tmp_path / "theirs/cache")
    for folder in ("theirs", "theirs/cache"):
        os.chown(tmp_path / folder, 4321, 4321)
    with pytest.warns(rtcx.RtcxWarning, match="another user's"):
        assert state(tmp_path / "theirs/cache") == "miss"


FILLING = """
import contextlib, os, rtcx_lab as rtcx

def edit(number):
    return rtcx.compile(f"#include <cuda_fp16.h>\\n__global__ void k(int* o) {{ *o = {number}; }}", cache=False)

for number in range(3):
    edit(number)
with contextlib.suppress(OSError), open(os.environ["TMPDIR"] + "/filler", "wb", 0) as file:
    while True:
        file.write(bytes(2**16))
assert all("EXIT" in edit(number).k.sass for number in (3, 4))
"""


@pytest.mark.parametrize("room", ["4m", "12m", "64m"])
def test_builds_go_on_while_the_temporary_folder_fills_up(tmp_path, room):
    def in_a_small_folder(*command):
        mounted = ["unshare", "-rm", "sh", "-c", f'mount -t tmpfs -o size={room} none "$TMPDIR" && "$@"', "sh"]
        environment = {**os.environ, "TMPDIR": str(tmp_path)}
        return subprocess.run([*mounted, *command], env=environment, capture_output=True, text=True)

    if not shutil.which("unshare") or in_a_small_folder("true").returncode:
        pytest.skip("needs a mount namespace")
    result = in_a_small_folder(sys.executable, "-c", FILLING)
    assert result.returncode == 0, result.stderr
