import pytest


@pytest.fixture
def launch(launch, device):
    """Machine code for sm_90a runs on no other GPU."""
    if device.name == "gpu" and device.xp.cuda.Device().compute_capability != "90":
        pytest.skip("needs a Hopper GPU")
    return launch
