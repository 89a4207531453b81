"""Fingerprints of PTX definitions."""

import contextlib

from hypothesis import given, settings
from hypothesis import strategies as st

from rtcx_lab.cxx.layouts import argument_classes
from rtcx_lab.engine.linker.abi.ptx_definitions import fingerprints
from rtcx_lab.formats.ptx.symbols import unused_variables, weak_symbols_in
from rtcx_lab.formats.ptx.syntax import PtxSyntaxError

PTX = """.version 8.0
.target sm_80
.weak .global .align 4 .u32 spare = 5;
.weak .shared .align 4 .b8 tile[16];
.global .align 1 .b8 $str[3] = {104, 105};
.func (.param .b32 r) helper() { mov.u64 %rd1, $str; call.uni f; ret; }
.weak .func (.param .b32 r) f(.param .b32 f_param_0)
{
.loc 1 7 0
$L__BB3_1:
st.shared.u32 [tile], 16;
call.uni helper;
bra $L__BB3_1;
}
.file 1 "a.cu"
"""


def of_f(ptx):
    return fingerprints(ptx, ["f"], lambda name: False, lambda name: False).get("f")


def test_weak_symbols_are_listed_without_parsing():
    assert weak_symbols_in(PTX) == {"spare": "global", "tile": "shared", "f": "func"}
    assert unused_variables(PTX) == {"spare"}


def test_only_what_changes_the_meaning_counts():
    original = of_f(PTX)
    assert (original.file, original.line) == ("a.cu", 7)
    for old, new in [("BB3", "BB9"), ("1 7 0", "1 9 0"), ("$str", "$str$4"), ("helper", "other"), ("= 5", "= 6")]:
        assert of_f(PTX.replace(old, new)).whole == original.whole
    for old, new in [("105", "106"), ("tile[16]", "tile[32]"), ("mov.u64", "mov.b64")]:
        changed = of_f(PTX.replace(old, new))
        assert changed.own == original.own and changed.whole != original.whole
    assert of_f(PTX.replace("], 16", "], 17")).own != original.own


def test_the_classes_in_a_name():
    name = "n<a::P<Q, 3>, unsigned long, cuda::std::pair<R, int>, true>"
    assert argument_classes(name) == ["a::P<Q, 3>", "Q", "R"]


@settings(max_examples=300)
@given(st.integers(0, len(PTX)), st.integers(0, 30), st.text("{}()[];.,<> \n$f1", max_size=6))
def test_damaged_text_is_read_or_refused(start, length, insert):
    text = PTX[:start] + insert + PTX[start + length :]
    assert unused_variables(text) <= weak_symbols_in(text).keys()
    assert all(name in text for name in argument_classes(text))
    with contextlib.suppress(PtxSyntaxError):
        assert of_f(text) == of_f(text)
