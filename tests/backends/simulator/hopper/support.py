"""Builds the kernels under kernels/hopper/ for sm_90a."""

from functools import cache

import pytest

import rtcx_lab as rtcx
from tests.backends.simulator import support

KERNELS = support.KERNELS / "hopper"


@cache
def library(name, debug=False):
    source = (KERNELS / f"{name}.cu").read_text()
    return rtcx.link([rtcx.compile(source, name=name, arch="sm_90a", include_dirs=[KERNELS], debug=debug, timeout=300)])


def line(name, label):
    return name, support.line(f"hopper/{name}", label)[1]


def races_of(launcher, *arguments, match=""):
    with pytest.warns(rtcx.RtcxWarning) as caught:
        trace = launcher(*arguments)
    assert any(match in str(warning.message) for warning in caught), [str(warning.message) for warning in caught]
    return trace.races
