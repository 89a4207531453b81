"""Helpers for the lessons' own cells."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from IPython.display import publish_display_data

import rtcx_lab as rtcx
from course._box import BLUE, GREEN, RED, box


def to_numpy(array: Any) -> Any:
    """A CuPy array's copy on the host. A NumPy array is there already."""
    if not hasattr(array, "__cuda_array_interface__"):
        return np.asarray(array)
    rtcx.synchronize()
    return array.get()


def assert_matches(result: Any, expected: Any, rtol: float = 0.0, atol: float = 0.0) -> None:
    """Raises unless a kernel's result is NumPy's: exactly, or within the tolerances."""
    found = to_numpy(result)
    np.testing.assert_allclose(found, expected, rtol=rtol, atol=atol, equal_nan=False)
    how = "within rounding" if rtol or atol else "exactly"
    what = "The result agrees" if found.size == 1 else f"All {found.size:,} elements agree"
    publish_display_data(box(GREEN, "Matches NumPy.", f"{what} {how}."))


@contextmanager
def expect_error(kind: type[Exception]) -> Iterator[None]:
    """Shows an error that the lesson is about, and lets the notebook go on."""
    try:
        yield
    except kind as error:
        publish_display_data(box(RED, type(error).__name__, "(the lesson expects this error)", str(error)))
    else:
        text = f"The lesson expects a `{kind.__name__}` here. Has a cell above been changed, or run out of order?"
        publish_display_data(box(BLUE, "No error.", text))


def needs_gpu(what: str) -> bool:
    """Whether launches run on a GPU. If not, it says what is left out."""
    if rtcx.xp is np:
        publish_display_data(box(BLUE, "This cell needs a GPU.", f"It would {what}. The rest runs without one."))
    return rtcx.xp is not np
