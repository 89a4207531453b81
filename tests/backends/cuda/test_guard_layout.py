"""Which memory is shared with the guard process and which is copied, and where pointers then point."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import rtcx_lab as rtcx
from rtcx_lab.api.handles import linked_kernel
from rtcx_lab.backends.guard.layout import MARGIN, Allocation, plan
from rtcx_lab.cxx.pointers import pointers_in
from rtcx_lab.launch.addresses import AddressMap, Span

FIRST, SECOND = Allocation(Span(4096, 8192), b"first"), Allocation(Span(8192, 12288), b"second")
MANAGED = Allocation(Span(16 * MARGIN, 32 * MARGIN), None)


def find(address):
    return next((home for home in (FIRST, SECOND, MANAGED) if home.span.start <= address < home.span.end), None)


def planned(arrays, tables=(), addresses=(), exact=False):
    layout = plan([Span(*pair) for pair in arrays], [Span(*pair) for pair in tables], addresses, find, exact)
    return layout.shared, [copy.span for copy in layout.copies]


def test_views_of_one_allocation_share_one_mapping():
    assert planned([(4096, 5000), (4500, 6000)], addresses=[7000, 99]) == ([FIRST], [])


def test_a_copy_takes_its_neighbours_along_within_its_allocation():
    start = MANAGED.span.start
    assert planned([(start + 8, start + 16)]) == ([], [(start, start + 16 + MARGIN)])
    assert planned([], addresses=[start + 8]) == ([], [MANAGED.span])


def test_exact_copies_join_only_where_they_overlap():
    assert planned([(4096, 4200), (4100, 4300), (4300, 4400)], exact=True) == ([], [(4096, 4300), (4300, 4400)])


def test_whatever_overlaps_a_table_is_copied_with_it():
    arrays = [(4096, 4200), (4100, 4300), (4250, 4400), (5000, 5100)]
    assert planned(arrays, tables=arrays[:1]) == ([FIRST], [(4096, 4400)])


def test_an_address_between_two_allocations_keeps_them_together():
    assert planned([(8000, 8192)], addresses=[8192]) == ([], [(8000, 12288)])
    assert planned([(8000, 8192), (8192, 8200)]) == ([FIRST, SECOND], [])


views = st.tuples(st.sampled_from([4096, 8192]), st.integers(0, 60), st.integers(1, 20))


@given(st.lists(views, min_size=1, max_size=6), st.integers(0, 2), st.booleans())
def test_two_arrays_overlap_afterwards_just_as_they_did_before(views, tables, exact):
    arrays = [Span(base + start, base + start + size) for base, start, size in views]
    layout = plan(arrays, arrays[:tables], [], find, exact)
    copies = [(copy.span, (number + 1) << 20) for number, copy in enumerate(layout.copies)]
    moves = AddressMap([copies, [(home.span, home.span.start << 20) for home in layout.shared]])
    moved = [(byte, moves.one(array.start) + byte - array.start) for array in arrays for byte in range(*array)]
    assert len(set(moved)) == len({old for old, _ in moved}) == len({new for _, new in moved})
    assert all(moves.reversed().one(moves.one(array.start)) == array.start for array in arrays)


def test_a_pointer_past_the_end_moves_and_a_stranger_does_not():
    moves = AddressMap([[(Span(100, 200), 1000)], [(Span(0, 150), 5000), (Span(200, 300), 7000)]])
    moved, found = moves.translate(np.array([10, 120, 200, 300, 301, 2**64 - 1], np.uint64))
    assert (moved.tolist(), found.tolist()) == ([5010, 1020, 7000, 7100, 301, 2**64 - 1], [True] * 4 + [False] * 2)


def test_pointers_are_found_at_any_depth():
    source = """
        struct Node { int value; Node* next; };
        struct Bag { double d; float* rows[2]; size_t n; Node nodes[2]; union { int* p; double q; }; };
        __global__ void k(Bag bag) {}"""
    (slot,) = linked_kernel(rtcx.compile(source).k).signature.slots
    found = [(each.offsets.tolist(), each.target and each.target.name) for each in pointers_in(slot.type, True)]
    assert found == [([8, 16], "float"), ([24, 64], None), ([40, 56], "Node")]
    assert pointers_in(pointers_in(slot.type)[1].target)[0].offsets.tolist() == [8]
