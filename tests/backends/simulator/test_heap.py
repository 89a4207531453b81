import numpy as np
import pytest

import rtcx_lab as rtcx
from rtcx_lab.backends.simulator.machine.heap import HEAP
from tests.backends.simulator.support import fragment, library, line

MIB = 1 << 20


def at(label):
    return "at heap:{1}".format(*line("heap", label))


def simulate(name, *arguments, threads=1):
    return library("heap")[name].simulate[1, threads](*arguments)


@pytest.fixture
def forty_bytes():
    """A pointer to an allocation that lies between two others."""
    pointers = np.zeros(3, np.uint64)
    simulate("allocate", pointers, 40, threads=3)
    yield pointers[1:2]
    for index in (0, 2):
        simulate("release", pointers[index:], 0)


@pytest.mark.parametrize("build", ["optimized", "debug"])
def test_allocations_last_between_launches(launch, build):
    kernels, sums = library("heap", build), np.zeros(64, np.int32)
    launch(kernels["push"], 1, 64, 3)
    launch(kernels["push"], 1, 64, 5)
    launch(kernels["pop_all"], 1, 64, sums)
    assert sums.tolist() == [13 * thread for thread in range(64)]


def test_new_makes_objects_with_their_virtual_functions_and_alignment(launch):
    areas, shapes, aligned = np.zeros(40, np.int32), np.zeros(40, np.uint64), np.zeros(40, np.uint64)
    launch(library("heap")["objects"], 1, 40, areas, shapes, aligned)
    assert areas.tolist() == [side * side for side in reversed(range(40))]
    assert not (shapes % 16).any() and not (aligned % 256).any()


def test_a_block_shares_an_allocation(launch):
    out = np.zeros((3, 64), np.int32)
    launch(library("heap")["block_scratch"], 3, 64, out, True)
    assert np.array_equal(out, np.arange(64)[::-1] + np.arange(3)[:, None])


def test_a_full_heap_gives_null(launch):
    pointers = np.zeros(3, np.uint64)
    launch(library("heap")["try_sizes"], 1, 1, pointers, 3 * MIB, 3, 1)
    assert (pointers != 0).tolist() == [True, True, False]


def test_the_limit_is_a_setting(monkeypatch):
    pointers = np.zeros(1, np.uint64)
    monkeypatch.setattr(rtcx.settings, "simulator_heap_mb", 1)
    simulate("try_sizes", pointers, MIB + 1, 1, 1)
    assert pointers[0] == 0


def test_freed_memory_is_given_back():
    pointers, used = np.zeros(1, np.uint64), HEAP.used
    held = sum(chunk.storage.bytes.nbytes for chunk in HEAP.chunks.values())
    simulate("try_sizes", pointers, MIB // 2, 1, 20)
    assert pointers[0] and HEAP.used == used
    assert sum(chunk.storage.bytes.nbytes for chunk in HEAP.chunks.values()) <= held + MIB


def test_an_unchecked_null_says_why():
    with pytest.raises(rtcx.KernelFault, match=f"null pointer.* {at('unchecked')} gave null, since the heap has 8 MiB"):
        simulate("allocate_and_write", np.zeros(1, np.uint64), 2**64 - 1, 0)


def test_a_failed_launch_leaks_nothing():
    used = HEAP.used
    with pytest.raises(rtcx.KernelFault, match="out-of-bounds"):
        simulate("allocate_and_write", np.zeros(1, np.uint64), MIB, MIB)
    assert HEAP.used == used


@pytest.mark.parametrize("index", [-1, 10, 12])
def test_each_allocation_has_its_own_bounds(forty_bytes, index):
    simulate("write_at", forty_bytes, 9)
    with pytest.raises(rtcx.KernelFault) as caught:
        simulate("write_at", forty_bytes, index)
    expected = f"out-of-bounds write of byte {4 * index} of the 40 bytes allocated {at('allocate')}, {at('write')}"
    assert expected in str(caught.value)
    simulate("release", forty_bytes, 0)


def test_use_after_free_and_double_free(forty_bytes):
    with pytest.raises(rtcx.KernelFault, match=r"free of byte 4 of the 40 bytes .* not the first"):
        simulate("release", forty_bytes, 1)
    simulate("release", forty_bytes, 0)
    with pytest.raises(rtcx.KernelFault, match=f"use after free: write of byte 8 .* was freed {at('release')}"):
        simulate("write_at", forty_bytes, 2)
    with pytest.raises(rtcx.KernelFault, match=f"double free of the 40 bytes allocated {at('allocate')}"):
        simulate("release", forty_bytes, 0)


def test_two_threads_cannot_free_one_pointer(forty_bytes):
    with pytest.raises(rtcx.KernelFault, match=r"double free.*thread \(1, 0, 0\)"):
        simulate("release", forty_bytes, 0, threads=2)
    simulate("release", forty_bytes, 0)


def test_only_the_heap_can_be_freed():
    simulate("release", np.zeros(1, np.uint64), 0)
    with pytest.raises(rtcx.KernelFault, match="not from malloc or new"):
        simulate("release", [np.zeros(4, np.int32)], 0)


def test_another_link_reaches_the_same_heap(forty_bytes):
    other, out = rtcx.link([fragment("heap")], name="other"), np.zeros(1, np.int32)
    simulate("write_at", forty_bytes, 3)
    other["read_at"].simulate[1, 1](forty_bytes, 3, out)
    other["release"].simulate[1, 1](forty_bytes, 0)
    assert out == 1


def test_a_free_races_with_a_read_that_only_happened_to_come_first():
    with pytest.warns(rtcx.RtcxWarning, match="race on byte .* of the 256 bytes allocated"):
        (race,) = simulate("block_scratch", np.zeros(64, np.int32), False, threads=64).races
    assert race.lines == (line("heap", "scratch read"), line("heap", "scratch free"))


def test_a_free_races_in_a_kernel_that_stores_nothing_to_the_heap(forty_bytes):
    simulate("write_at", forty_bytes, 0)
    with pytest.warns(rtcx.RtcxWarning, match="race on byte 0 of the 40 bytes"):
        simulate("read_and_release", forty_bytes, np.zeros(2, np.int32), threads=2)


def test_bytes_that_were_never_written_are_followed(forty_bytes):
    simulate("write_at", forty_bytes, 3)
    assert not simulate("read_at", forty_bytes, 3, np.zeros(1, np.int32)).unwritten_reads
    with pytest.warns(rtcx.RtcxWarning, match=at("read")):
        assert simulate("read_at", forty_bytes, 4, np.zeros(1, np.int32)).unwritten_reads
    simulate("release", forty_bytes, 0)
