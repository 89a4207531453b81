import gc
import os
import pickle
import shutil
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple, replace
from datetime import datetime, timezone

import pytest

import rtcx_lab as rtcx
from rtcx_lab.engine.cache.cache import BuildCache, default_cache
from rtcx_lab.engine.cache.entry_file import Artifact
from rtcx_lab.engine.toolchain import discovery

SET = "__global__ void set(int* out) { *out = VALUE; }"


def build(cache, value, **options):
    return rtcx.compile(SET, name="set", defines={"VALUE": value}, cache=cache, **options)


def value_of(holder):
    out = rtcx.xp.zeros(1, "int32")
    holder["set"][1, 1](out)
    return int(out[0])


def files_in(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def entry_file(folder, fragment):
    (path,) = folder.rglob(fragment.key)
    return path


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "cache"


def test_the_eight_counters_count_fragments_and_libraries_alone(cache):
    def states():
        fragment = build(cache, 1)
        library = rtcx.link(fragment, cache=cache)
        assert fragment.ptx and library.ptx
        return fragment.cache_state, library.cache_state

    assert [states(), states()] == [("miss", "miss"), ("memory", "memory")]
    cache.clear(disk=False)
    assert [states(), states()] == [("disk", "disk"), ("memory", "memory")]
    build(cache, 2)
    stats = cache.stats()
    assert vars(stats.fragments) == {"memory_hits": 2, "memory_misses": 3, "disk_hits": 1, "disk_misses": 2}
    assert vars(stats.libraries) == {"memory_hits": 2, "memory_misses": 2, "disk_hits": 1, "disk_misses": 1}


def test_entries_count_the_hits_of_every_user_of_the_folder(cache, folder):
    before = datetime.now(timezone.utc)
    fragment = build(cache, 1, arch=90)
    rtcx.link(fragment, name="prog", arch=90, cache=cache)
    other = rtcx.Cache(folder)
    for user in (cache, other, other):
        build(user, 1, arch=90)
    del user, other
    gc.collect()
    first, second = cache.entries()
    assert (first.name, first.kind, first.target, first.hits, first.key) == (
        "set",
        "fragment",
        "sm_90",
        3,
        fragment.key,
    )
    assert (second.name, second.kind, second.hits, second.time_saved) == ("prog", "library", 0, 0)
    assert first.size == entry_file(folder, fragment).stat().st_size
    assert before < second.last_use < first.last_use
    assert 0 < first.time_saved <= 3 * fragment.timings["total"]


def test_the_least_recently_used_entry_goes_first(folder):
    cache = rtcx.Cache(folder, max_entries=3)
    keys = [build(cache, value).key for value in (1, 2, 3, 1, 4)]
    assert [entry.key for entry in cache.entries()] == [keys[4], keys[0], keys[2]]
    assert [build(rtcx.Cache(folder), value).cache_state for value in (1, 3, 4, 2)] == ["disk"] * 3 + ["miss"]


def test_the_limit_on_bytes_covers_every_kind_of_file(folder):
    users = [rtcx.Cache(folder, max_disk_bytes=50_000) for _ in range(2)]
    for number in range(16):
        assert build(users[0], 0).data
        source = f"// {'padding ' * 300}\n" + SET.replace("VALUE", str(number))
        assert rtcx.compile(source, cache=users[number % 2]).ptx
        assert sum(path.stat().st_size for path in files_in(folder) if path.name != "usage") <= 50_000
        users[0].entries()
    assert build(rtcx.Cache(folder), 0).cache_state == "disk"
    assert rtcx.compile(source, cache=rtcx.Cache(folder)).cache_state == "disk"


def test_an_entry_larger_than_the_limit_stays_in_memory(folder):
    cache = rtcx.Cache(folder, max_disk_bytes=0)
    assert [build(cache, 1).cache_state for _ in range(2)] == ["miss", "memory"]
    assert files_in(folder) == []


@pytest.mark.parametrize("limit", [{"max_entries": -1}, {"max_disk_bytes": "1G"}, {"max_disk_bytes": float("nan")}])
def test_a_bad_limit_is_refused(folder, limit):
    with pytest.raises(ValueError, match=next(iter(limit))):
        rtcx.Cache(folder, **limit)


def test_preload_takes_the_latest_entries(cache, folder):
    for value in (1, 2, 3):
        build(cache, value)
    fresh = rtcx.Cache(folder, max_entries=2)
    assert (fresh.preload(), fresh.preload()) == (2, 0)
    assert [build(fresh, value).cache_state for value in (3, 2, 1)] == ["memory", "memory", "disk"]


def test_clear_removes_only_the_caches_own_files(cache, folder):
    assert value_of(fragment := build(cache, 1)) == 1 and fragment.ptx
    theirs = [place / name for place in [folder, *folder.rglob("*")] if place.is_dir() for name in ("a.cu", "b.tmp")]
    for path in theirs:
        path.write_text("mine")
    cache.clear(memory=False)
    assert files_in(folder) == sorted([*theirs, folder / "v1" / "cleared"])
    assert build(cache, 1).cache_state == "memory"
    cache.clear()
    assert cache.entries() == [] and build(cache, 1).cache_state == "miss"


def test_no_cache_and_a_cache_in_memory():
    before = rtcx.cache.stats()
    assert [build(False, 1).cache_reason for _ in range(2)] == ["no cache is in use"] * 2
    memory = rtcx.Cache(None)
    assert [build(memory, 1).cache_state for _ in range(2)] == ["miss", "memory"]
    assert [entry.hits for entry in memory.entries()] == [1]
    assert astuple(memory.stats().fragments) == (1, 1, 0, 0)
    assert rtcx.cache.stats() == before


def test_a_miss_says_why_in_another_process_too(folder, monkeypatch):
    def reason(source='#include "v.h"\n' + SET, header="#define VALUE 1", **options):
        fresh = rtcx.Cache(folder)
        return rtcx.compile(
            source, name="k", headers={"v.h": header}, cache=fresh, **{"arch": 80, **options}
        ).cache_reason

    def after_the_base(**change):
        shutil.rmtree(folder, ignore_errors=True)
        assert (reason(), reason()) == ("first build", None)
        return reason(**change)

    assert after_the_base(source='#include "v.h"\n\n' + SET) == "the source changed"
    assert after_the_base(header="#define VALUE 2") == "header v.h changed"
    assert after_the_base(options="--fmad=false") == "the options changed (now --fmad=false)"
    assert after_the_base(arch=90) == "the target changed from sm_80 to sm_90"
    with pytest.raises(rtcx.CompileError):
        reason(source="nonsense")
    assert reason(arch=90, header="#define VALUE 3") == "header v.h changed"

    # The same library, as if an upgrade had given it another number.
    tools = discovery.toolchain(default_cache())
    monkeypatch.setattr(discovery, "_found", replace(tools, compiler=replace(tools.compiler, version="99.0.1")))
    assert reason(arch=90, header="#define VALUE 3").startswith(f"the compiler changed from {tools.compiler.version}")


def test_a_miss_after_a_clear_says_so_in_any_process(folder):
    mine = rtcx.Cache(folder)
    build(mine, 1)
    mine.clear()
    assert "evicted or cleared" in build(mine, 1).cache_reason
    for _ in range(2):
        rtcx.Cache(folder).clear()
        rtcx.compile("", name="other", cache=rtcx.Cache(folder))
    assert build(rtcx.Cache(folder), 1).cache_reason == "its last build was evicted or cleared"
    assert rtcx.compile("", name="new", cache=rtcx.Cache(folder)).cache_reason == "first build"


DAMAGE = {
    "cut in half": lambda path, other: path.write_bytes(path.read_bytes()[: path.stat().st_size // 2]),
    "emptied": lambda path, other: path.write_bytes(b""),
    "made longer": lambda path, other: path.write_bytes(path.read_bytes() + b"\0"),
    "another key's": lambda path, other: path.write_bytes(other.read_bytes()),
    "a pickle": lambda path, other: path.write_bytes(pickle.dumps({"data": b""})),
    "a pipe": lambda path, other: (path.unlink(), os.mkfifo(path)),
    "a folder": lambda path, other: (path.unlink(), path.mkdir()),
    "a link": lambda path, other: (path.unlink(), path.symlink_to(other)),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_bad_entry_is_rebuilt(cache, folder, damage):
    good, other = build(cache, 1), build(cache, 2)
    DAMAGE[damage](entry_file(folder, good), entry_file(folder, other))
    assert other.key in [entry.key for entry in rtcx.Cache(folder).entries()]
    again = build(rtcx.Cache(folder), 1)
    assert (again.cache_reason, again.data) == ("its entry on disk was damaged", good.data)
    assert [build(rtcx.Cache(folder), value).cache_state for value in (1, 2)] == ["disk", "disk"]


def test_a_flipped_bit_in_any_byte_is_noticed(cache, folder):
    fragment = build(cache, 1)
    path = entry_file(folder, fragment)
    content = path.read_bytes()
    for index in range(len(content)):
        path.write_bytes(content[:index] + bytes([content[index] ^ 1 << index % 8]) + content[index + 1 :])
        assert BuildCache(folder).store.read("fragments", fragment.key) is None, index


@pytest.mark.parametrize(
    ("mode", "folders", "files"), [(None, 0o700, 0o600), (0o775, 0o700, 0o600), (0o2770, 0o770, 0o660)]
)
def test_files_are_private_unless_the_folder_is_a_groups(cache, folder, mode, folders, files):
    if mode:
        folder.mkdir()
        folder.chmod(mode)
    assert value_of(build(cache, 1)) == 1
    modes = {(path.is_dir(), stat.S_IMODE(path.stat().st_mode) & 0o777) for path in folder.rglob("*")}
    assert modes == {(True, folders), (False, files)}


@pytest.mark.parametrize("layout", ["one cache", "a cache each", "in memory"])
def test_threads_share_one_compile(folder, layout):
    shared, start = rtcx.Cache(None if layout == "in memory" else folder), threading.Barrier(8)

    def work(_):
        start.wait()
        return build(rtcx.Cache(folder) if layout == "a cache each" else shared, 7)

    with ThreadPoolExecutor(8) as threads:
        fragments = list(threads.map(work, range(8)))
    assert [fragment.cache_state for fragment in fragments].count("miss") == 1
    assert len({fragment.data for fragment in fragments}) == 1


def test_those_who_race_to_make_the_folder_still_share_one_build(tmp_path):
    start = threading.Barrier(8)

    def state(folder):
        cache = BuildCache(folder)
        start.wait()
        return cache.fetch("fragments", "entry", {}, lambda: Artifact(b"code", {})).state

    with ThreadPoolExecutor(8) as threads:
        misses = [list(threads.map(state, [tmp_path / str(n)] * 8)).count("miss") for n in range(60)]
    assert misses == [1] * 60


def test_a_failed_or_stopped_compile_leaves_nothing(cache, folder):
    def fail(_):
        with pytest.raises(rtcx.CompileError, match="nonsense"):
            build(cache, "nonsense")

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(fail, range(4)))
    with pytest.raises(rtcx.CompileTimeout):
        rtcx.compile("#include <cub/block/block_reduce.cuh>", cache=cache, timeout=0.01)
    assert cache.entries() == [] and files_in(folder / "v1" / "fragments") == []


def test_kernels_outlive_their_entries(device, folder):
    cache = rtcx.Cache(folder, max_entries=2)
    kernel = rtcx.link(build(cache, 100), cache=cache)["set"]
    out = device.array([0], "int32")
    kernel[1, 1](out)
    assert [value_of(build(cache, value)) for value in range(12)] == list(range(12))
    cache.clear()
    gc.collect()
    out[0] = 0
    kernel[1, 1](out)
    assert int(out[0]) == 100


@pytest.mark.gpu
def test_unused_kernels_unload(cache):
    fragment = rtcx.compile("__device__ char big[1 << 28]; __global__ void set(int* out) { *out = ++big[*out]; }")
    # Each link has its own globals: together they would not fit on the GPU.
    for _ in range((rtcx.xp.cuda.runtime.memGetInfo()[1] >> 28) + 1):
        assert value_of(rtcx.link(fragment, cache=cache)) == 1
        gc.collect()


def test_one_key_from_two_caches_names_its_own_lines(tmp_path):
    for name in ("first", "second"):
        library = rtcx.link(build(rtcx.Cache(tmp_path / name), 5))
        assert set(library["set"].simulate[1, 1](rtcx.xp.zeros(1, "int32")).lines) == {("set", 1)}


def test_a_cells_source_is_put_back_on_a_disk_hit(cache, folder):
    build(cache, 1)
    (source,) = folder.rglob("set.cu")
    source.write_text("damaged")
    assert build(rtcx.Cache(folder), 1).cache_state == "disk" and source.read_text() == SET
