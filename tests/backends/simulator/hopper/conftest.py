import warnings

import pytest

from rtcx_lab.errors import RtcxWarning


@pytest.fixture(autouse=True)
def findings_are_errors():
    with warnings.catch_warnings():
        warnings.simplefilter("error", RtcxWarning)
        yield


@pytest.fixture
def hopper(device):
    """Machine code for sm_90a runs on no other GPU."""
    if device.name == "gpu" and device.xp.cuda.Device().compute_capability != "90":
        pytest.skip("needs a Hopper GPU")
    return device


@pytest.fixture
def launch(launch, hopper):
    return launch
