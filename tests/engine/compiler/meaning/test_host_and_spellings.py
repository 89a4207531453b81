"""Host code and GCC's spellings leave a kernel the value that it has under nvcc, or give an error that says why."""

import numpy as np
import pytest

import rtcx_lab as rtcx
from tests.engine.compiler.meaning import host_cases, spelling_cases

CASES = {**host_cases.CASES, **spelling_cases.CASES}
REFUSED = {**host_cases.REFUSED, **spelling_cases.REFUSED}


def build(top, expression, **options):
    kernel = f"__global__ void k(double* o, int i, float big, int small) {{ *o = {expression}; }}"
    return rtcx.compile(f"{top}\n{kernel}", **options)


def value(fragment):
    out = np.zeros(1)
    fragment.k.simulate[1, 1](out, 16777217, 1e20, 40000)
    return out[0]


@pytest.mark.parametrize(("top", "expression", "expected"), CASES.values(), ids=CASES)
def test_the_value_is_nvccs(top, expression, expected):
    assert value(build(top, expression)) == expected


@pytest.mark.parametrize(("top", "expression", "_", "cause"), REFUSED.values(), ids=REFUSED)
def test_what_cannot_be_had_is_an_error_that_names_the_cause(top, expression, _, cause):
    with pytest.raises(rtcx.CompileError) as caught:
        build(top, expression)
    assert any(cause in f"{one.message} {one.source_line}" for one in caught.value.diagnostics)


def test_the_counter_runs_on_through_headers():
    headers = {
        "once.h": "#pragma once\nconst int a = __COUNTER__;",
        "guarded.h": '#ifndef G\n#define G\n#include "once.h"\n#define ID __COUNTER__\nconst int b = ID;\n#endif',
    }
    top = 'const int c = __COUNTER__;\n#include "guarded.h"\n#include "once.h"\n#include "guarded.h"'
    assert value(build(top, "1000 * ID + 100 * b + 10 * a + c", headers=headers)) == 3210


def test_a_header_that_counts_twice_gives_no_wrong_number():
    with pytest.raises(rtcx.CompileError, match="__COUNTER__ has no value"):
        build('#include "a.h"\n#include "a.h"', "__COUNTER__", headers={"a.h": "static_assert(__COUNTER__ >= 0);"})


def test_macros_from_a_file_that_only_host_code_includes():
    headers = {"setup.inc": '#undef N\n#include "more.inc"\nstd::cout << 1;', "more.inc": "#define N 2\nreturn;"}
    top = '#include <iostream>\n#define N 1\nvoid f() {\n#include "setup.inc"\n}'
    assert value(build(top, "N", headers=headers)) == 2


def test_an_error_in_host_code_says_why_it_was_needed():
    top, expression, *_ = REFUSED["overload on a host typedef"]
    with pytest.raises(rtcx.CompileError, match="device code asks about f, as with sizeof"):
        build(top, expression)


@pytest.mark.parametrize("case", ["result of a host function", "size of a host array", "SFINAE on a host member"])
def test_asking_about_host_code_gives_no_warning(case):
    assert {one.severity for one in build(*CASES[case][:2]).diagnostics} == {"note"}


def test_a_host_variable_that_is_measured_still_has_no_value():
    fragment = build("float h[] = {1, 2};\nint main() {}", "sizeof(h) + h[0]")
    assert any('"h" is host code' in one.message for one in fragment.diagnostics)
    with pytest.raises(rtcx.LinkError):
        value(fragment)
