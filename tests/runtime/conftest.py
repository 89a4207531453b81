from pathlib import Path

import pytest

import rtcx_lab as rtcx

HERE = Path(__file__).parent


@pytest.fixture
def lib():
    return rtcx.compile((HERE / "guarded.cu").read_text(), name="cell")


@pytest.fixture
def line_of():
    """The line of a test kernel's source that ends in this comment."""

    def find(comment, file="guarded.cu"):
        lines = (HERE / file).read_text().splitlines()
        return next(number for number, line in enumerate(lines, 1) if line.endswith(f"// {comment}"))

    return find


@pytest.fixture
def guard_everything():
    rtcx.settings.guard = True
    yield
    rtcx.settings.guard = False
