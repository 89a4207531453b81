"""Compiling and linking return frozen records, and only a named view costs another build."""

from dataclasses import FrozenInstanceError

import pytest

import rtcx_lab as rtcx
from rtcx_lab.api.handles import record_of
from rtcx_lab.engine.compiler.views import debug_interface, relocatable_ptx
from rtcx_lab.engine.linker.image import ptx_modules

SOURCE = "struct Pair { int a; float b; }; __global__ void first(Pair p, int* out) { *out = p.a; }"


def test_reading_a_record_builds_nothing_and_it_cannot_be_changed():
    cache = rtcx.Cache(None)
    fragment = rtcx.compile(SOURCE, cache=cache)
    records = record_of(fragment), record_of(rtcx.link([fragment], cache=cache))
    with rtcx.timeline() as timeline:
        for record in records:
            for name in dir(record):
                getattr(record, name)
    assert not timeline.events
    for record in records:
        with pytest.raises(FrozenInstanceError):
            record.name = "other"


def test_a_view_is_made_once_and_kept_in_its_record():
    fragment = rtcx.compile(SOURCE, cache=False)
    compiled, image = record_of(fragment), record_of(rtcx.link([fragment], cache=False))
    for view, record in ((relocatable_ptx, compiled), (debug_interface, compiled), (ptx_modules, image)):
        assert view not in record.views
        assert view(record) is view(record) is record.views[view]


def test_two_handles_on_one_image_have_their_own_variables():
    library = rtcx.link([rtcx.compile("__device__ int n = 1; __global__ void get(int* out) { *out = n; }")])
    other = rtcx.Library(record_of(library))
    library.globals["n"] = 2
    assert (library.globals["n"], other.globals["n"]) == (2, 1)
