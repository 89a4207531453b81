"""mbarriers, `cuda::barrier` and clusters."""

import numpy as np
import pytest

import rtcx_lab as rtcx
from tests.backends.simulator.hopper.support import library, line, races_of


def hand_over(flaw, rounds=3):
    kernel = library("barriers").hand_over.simulate[1, 64]
    return kernel, np.arange(32 * rounds, dtype="int32") + 1, np.zeros(32, "int32"), rounds, flaw


def test_a_producer_hands_rows_to_a_consumer(launch, rng):
    x, sums = rng.integers(0, 99, (3, 5, 32), "int32"), np.zeros((3, 32), "int32")
    launch(library("barriers").hand_over, 3, 64, x, sums, 5, 0)
    assert np.array_equal(sums, x.sum(axis=1)[:, ::-1])


@pytest.mark.parametrize(
    ("flaw", "message"),
    [
        (1, r"deadlock: a wait on the mbarrier at byte 0 of \w+ .* It is not initialised"),
        (2, r"deadlock: a wait on the mbarrier at byte 0 of full can never.*32 of 33 arrivals.*32 threads .* of empty"),
        (3, "32 arrivals on the mbarrier at byte 0 of full, whose phase has room for 16 more"),
    ],
)
def test_a_barrier_that_cannot_work_is_a_fault(flaw, message):
    kernel, *arguments = hand_over(flaw)
    with pytest.raises(rtcx.KernelFault, match=message):
        kernel(*arguments)


@pytest.mark.parametrize(("flaw", "variable"), [(4, "empty"), (6, "row")])
def test_a_missing_barrier_or_wait_is_a_race(flaw, variable):
    kernel, *arguments = hand_over(flaw, rounds=1)
    assert variable in {race.variable for race in races_of(kernel, *arguments)}


def test_a_producer_that_does_not_wait_is_reported():
    kernel, *arguments = hand_over(5, rounds=2)
    with pytest.raises((rtcx.RtcxWarning, rtcx.KernelFault), match=r"race|deadlock"):
        kernel(*arguments)


def test_a_pipeline_of_the_whole_block_orders_its_copies(launch, rng):
    x, sums = rng.integers(0, 99, (5, 64), "int32"), np.zeros(64, "int32")
    launch(library("barriers").staged_sum, 1, 64, x, sums, 5, 0)
    assert np.array_equal(sums, x.sum(axis=0)[::-1])
    races = races_of(library("barriers").staged_sum.simulate[1, 64], x, sums, 1, 1)
    assert "rows" in {race.variable for race in races}


def test_cuda_barrier_lets_threads_drop_out(launch):
    values = np.arange(96, dtype="int32")
    launch(library("barriers").rotate, 1, 96, values, 40, 96)
    assert values[:40].tolist() == [*range(2, 41), 1]


def test_cuda_barrier_with_a_wrong_count_is_a_deadlock():
    with pytest.raises(rtcx.KernelFault, match=r"deadlock.*has had 40 of 41 arrivals"):
        library("barriers").rotate.simulate[1, 96](np.arange(96, dtype="int32"), 40, 97)


def test_a_wait_fails_until_arrivals_and_bytes_are_in(launch):
    out = np.zeros(5, "int32")
    launch(library("barriers").test_and_count, 1, 1, out)
    assert out.tolist() == [5, 0, 1, 0, 1]


def test_a_wait_with_a_time_limit_is_no_deadlock(launch):
    out = np.full(1, -1, "int32")
    launch(library("barriers").time_out, 1, 1, out)
    assert out[0] == 0


def test_a_warp_reconverges_after_one_lane_has_waited():
    masks = np.zeros(32, "uint32")
    library("barriers").reconverge.simulate[1, 64](masks)
    assert (masks == 0xFFFFFFFF).all()


@pytest.mark.usefixtures("launch")
@pytest.mark.parametrize("cluster", [None, (2, 3)])
def test_a_block_knows_its_place_in_its_cluster(device, cluster):
    out = device.array(np.zeros((6, 4, 12), "uint32"))
    library("barriers").where_am_i((4, 6), 1, (out,), cluster=cluster)
    width, height = cluster or (1, 1)
    for (y, x), _ in np.ndenumerate(np.empty((6, 4))):
        rank, last = y % height * width + x % width, width * height - 1
        place = [x % width, y % height, x // width, y // height, 4 // width, 6 // height, rank, height]
        assert device.numpy(out)[y, x].tolist() == [*place, last, rank == last, rank == last, bool(cluster)]


def test_blocks_count_in_each_others_shared_memory(launch, rng):
    # With 96 threads, the simulator's batches would end inside a cluster unless it took care.
    x, counts = rng.integers(0, 128, (176, 96), "int32"), np.zeros(128, "int32")
    launch(library("barriers").histogram, 176, 96, x, counts, 0)
    assert np.array_equal(counts, np.bincount(x.ravel(), minlength=128))


def test_a_block_reads_its_neighbour(launch):
    out = np.zeros(4, "int32")
    launch(library("barriers").read_neighbour, 4, 1, out, 0)
    assert out.tolist() == [1, 0, 3, 2]


@pytest.mark.parametrize(
    ("flaw", "message"),
    [
        (1, f"of mine in block .*, which may have exited, at barriers:{line('barriers', 'peek')[1]},"),
        (2, r"shared memory of block rank 2 \(the cluster has 2 blocks\)"),
        (3, "of block rank 1 as if it were the block's own"),
        (4, "deadlock: a wait at the cluster barrier.*has not run barrier.cluster.arrive"),
    ],
)
def test_a_misuse_of_a_cluster_is_a_fault(flaw, message):
    with pytest.raises(rtcx.KernelFault, match=message):
        library("barriers").read_neighbour.simulate[2, 1](np.zeros(2, "int32"), flaw)


def test_an_arrival_on_a_block_that_may_have_exited_is_reported():
    launch = library("barriers").read_neighbour.simulate[2, 1]
    (race,) = races_of(launch, np.zeros(2, "int32"), 5, match="which may have exited")
    assert race.variable == "barrier"


def test_an_access_before_the_clusters_first_sync_is_reported(rng):
    x, counts = rng.integers(0, 128, 128, "int32"), np.zeros(128, "int32")
    races = races_of(library("barriers").histogram.simulate[4, 32], x, counts, 1, match="may not have started")
    assert len(races) == 2  # the other is with the clearing of the bins
    assert all(line("barriers", "count") in race.lines for race in races)
