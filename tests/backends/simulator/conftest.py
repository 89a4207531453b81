import warnings

import numpy as np
import pytest

from rtcx_lab.errors import RtcxWarning


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture
def launch(device):
    """Launches on NumPy arrays, on either back end. A correct kernel must raise no warning."""

    def launch(kernel, grid, block, *arguments, **settings):
        moved = [device.array(each) if isinstance(each, np.ndarray) else each for each in arguments]
        with warnings.catch_warnings():
            warnings.simplefilter("error", RtcxWarning)
            device.launch(kernel, grid, block, *moved, **settings)
        for original, copy in zip(arguments, moved, strict=True):
            if isinstance(original, np.ndarray):
                original[...] = device.numpy(copy)

    return launch
