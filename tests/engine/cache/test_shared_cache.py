"""Many processes on one folder, with kills and damage: no wrong result, and no hang."""

import contextlib
import fcntl
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import rtcx_lab as rtcx
from rtcx_lab.engine.cache.resident import MAX_UNREPEATED

USER = Path(__file__).with_name("cache_user.py")
PATIENCE = 200


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "shared cache"


@pytest.fixture
def start(folder):
    started = []

    def start(mode, *arguments, stdout=subprocess.PIPE):
        command = [sys.executable, str(USER), mode, str(folder), *map(str, arguments)]
        environment = {**os.environ, "RTCX_DEVICE": rtcx.settings.device}
        pipe = subprocess.PIPE
        started.append(subprocess.Popen(command, stdin=pipe, stdout=stdout, stderr=pipe, text=True, env=environment))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


def output(process):
    out, errors = process.communicate(timeout=PATIENCE)
    assert process.returncode == 0, errors
    return out.splitlines()


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "a hang"
        time.sleep(0.005)


def drafts(folder):
    return list(folder.glob("v1/*/*.tmp"))


def compiling(folder, process):
    def signed():
        with contextlib.suppress(OSError):
            return any(path.read_bytes() == b"%d\n" % process.pid for path in folder.glob("v1/fragments/*.tmp"))

    wait_until(signed)
    return process


def test_case_13_a_class_shares_one_compile_and_survives_a_cut_entry_and_a_read_only_folder(device, folder, start):
    students = [start("together") for _ in range(8)]
    assert [student.stdout.readline() for student in students] == ["ready\n"] * 8
    for student in students:
        student.stdin.write("go\n")
        student.stdin.flush()
    assert sorted(line for student in students for line in output(student)) == ["13 disk"] * 7 + ["13 miss"]
    assert drafts(folder) == []

    for entry in [*folder.glob("v1/fragments/*"), *folder.glob("v1/libraries/*")]:
        os.truncate(entry, entry.stat().st_size // 2)
    assert output(start("case_13")) == ["13 miss"]

    everything = [folder, *folder.rglob("*")]
    for path in everything:
        path.chmod(0o500 if path.is_dir() else 0o400)
    *results, warning = output(start("unwritable", "read-only"))
    for path in everything:
        path.chmod(0o700)
    assert results == ["13 disk", "13 miss", "13 memory"]
    assert warning == f"Cannot write to the cache in {folder} (Permission denied): builds stay in memory only."


def test_case_13_a_builder_that_is_interrupted_suspended_or_killed_holds_nobody_up(folder, start):
    interrupted = compiling(folder, start("slow"))
    interrupted.send_signal(signal.SIGINT)
    assert "interrupted" in interrupted.communicate(timeout=PATIENCE)[1]
    assert list(folder.glob("v1/fragments/*")) == []

    killed = compiling(folder, start("slow"))
    heir = start("slow")
    killed.kill()
    compiling(folder, heir).send_signal(signal.SIGSTOP)
    assert output(start("slow")) == ["13 miss"]
    heir.send_signal(signal.SIGCONT)
    assert output(heir) == ["13 miss"]
    assert list(folder.glob("v1/fragments/*.tmp")) == []
    # The kill may have come while a note was half written. That holds no lock, and goes with the next sweep.
    rtcx.Cache(folder).clear()
    assert drafts(folder) == []


def test_a_builder_that_never_ends_is_waited_for_only_up_to_the_timeout(folder):
    source = "__global__ void waits() {}"
    key = rtcx.compile(source, cache=False).key
    (folder / "v1" / "fragments").mkdir(parents=True)
    with (folder / "v1" / "fragments" / f"{key}.tmp").open("w") as draft:
        fcntl.flock(draft, fcntl.LOCK_EX)
        assert [rtcx.compile(source, cache=rtcx.Cache(folder), timeout=2).cache_state for _ in "12"] == ["miss", "disk"]


def test_a_full_disk_gives_one_warning(folder, start):
    *results, warning = output(start("unwritable", "full"))
    assert results == ["13 miss", "13 miss", "13 memory"]
    assert warning.startswith(f"Cannot write to the cache in {folder}")
    assert drafts(folder) == []


def test_a_file_in_place_of_the_folder_gives_one_warning(folder):
    folder.write_text("mine")
    cache = rtcx.Cache(folder)
    with pytest.warns(rtcx.RtcxWarning) as caught:
        assert [rtcx.compile(f"// {n}", cache=cache).cache_state for n in (1, 2, 1)] == ["miss", "miss", "memory"]
    cache.clear()
    assert len(caught) == 1 and folder.read_text() == "mine"


def damage(path, rng):
    with contextlib.suppress(OSError, ValueError), path.open("r+b") as file:
        position = rng.randrange(os.fstat(file.fileno()).st_size)
        if rng.random() < 0.5:
            file.truncate(position)
        elif byte := os.pread(file.fileno(), 1, position):
            os.pwrite(file.fileno(), bytes([byte[0] ^ 1 << rng.randrange(8)]), position)


def test_eight_processes_under_kills_damage_clears_and_eviction(folder, start, tmp_path, monkeypatch):
    monkeypatch.setattr(rtcx.settings, "device", "cpu")
    rng, logs = random.Random(0), []

    def prepare():
        logs.append(tmp_path / f"{len(logs)}.log")
        with logs[-1].open("w") as log:
            return start("churn", len(logs), stdout=log), logs[-1]

    def hire():
        process, log = spares.pop()
        process.stdin.write("go\n")
        process.stdin.flush()
        return process, log

    def all_have_done(count):
        for process, _ in users:
            assert process.poll() is None, process.stderr.read()
        if files := [Path(place, name) for place, _, names in os.walk(folder) for name in names]:
            damage(rng.choice(files), rng)
        time.sleep(0.1)
        return all(log.read_text().count("\n") > count for _, log in users)

    # All start now: among busy ones, a new process would take long over its imports.
    spares = [prepare() for _ in range(12)]
    wait_until(lambda: all(log.read_text() or process.poll() is not None for process, log in spares))
    users = [hire() for _ in range(8)]
    for _ in range(2):
        wait_until(lambda: all_have_done(2))
        for index in rng.sample(range(8), 2):
            time.sleep(rng.random() / 10)
            users[index][0].kill()
            users[index] = hire()
    wait_until(lambda: all_have_done(5))
    for process, _ in users:
        process.kill()
        process.wait()
    assert {"miss", "disk"} <= {state for log in logs for state in log.read_text().split()}
    assert output(start("case_13")) == ["13 miss"]
    rtcx.Cache(folder).clear()
    assert [path for path in folder.rglob("*") if path.is_file() and path.name != "cleared"] == []


def test_hundreds_of_kills_inside_the_caches_own_code(folder, start):
    assert output(start("storm")) == ["300 killed"]
    cache = rtcx.Cache(folder)
    assert 0 < len(cache.entries()) < 32
    cache.clear()
    assert [path for path in folder.rglob("*") if path.is_file() and path.name != "cleared"] == []


def test_a_forked_child_does_not_count_its_parents_hits(folder, run_python):
    script = """
        import os, sys, rtcx_lab as rtcx
        cache = rtcx.Cache(sys.argv[1])
        for _ in range(3):
            rtcx.compile("// parent", arch=80, cache=cache)
        if os.fork() == 0:
            rtcx.compile("// child", arch=80, cache=cache)
            sys.exit()
        os.wait()
    """
    run_python(script, folder)
    assert sorted(entry.hits for entry in rtcx.Cache(folder).entries()) == [0, 2]


def test_edits_leak_no_memory_open_files_or_temporary_files(folder, run_python, tmp_path):
    first, edits = MAX_UNREPEATED + 40, 300  # until then, the cache in memory is still filling
    script = """
        import gc, os, sys, psutil, rtcx_lab as rtcx
        cache, me = rtcx.Cache(sys.argv[1]), psutil.Process()
        first, last = map(int, sys.argv[2:])
        for edit in range(1, last + 1):
            source = f"__global__ void set(int* out) {{ *out = {edit}; }}"
            fragment = rtcx.compile(source, name="cell", cache=cache)
            if edit % 10 == 0:
                out = rtcx.xp.zeros(1, "int32")
                fragment.set[1, 1](out)
                assert out[0] == edit
            if edit in (first, last):
                gc.collect()
                family = [me, *me.children()]
                memory = me.memory_info().rss, sum(worker.memory_info().rss for worker in family[1:])
                print(*memory, sum(process.num_fds() for process in family), len(os.listdir(os.environ["TMPDIR"])))
    """
    (tmp_path / "temporary").mkdir()
    result = run_python(script, folder, first, first + edits, env={"TMPDIR": str(tmp_path / "temporary")})
    early, late = ([int(word) for word in line.split()] for line in result.stdout.splitlines())
    # The timeline's history is still filling, by about 2,200 bytes an edit.
    assert late[0] - early[0] < 3200 * edits and late[1] - early[1] < 25_000 * edits, (early, late)
    assert late[2:] == early[2:] and drafts(folder) == []
