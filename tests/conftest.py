import pytest


@pytest.fixture(scope="session")
def shared_ray():
    """One Ray of two CPUs. `maskshed.segment` in this process uses it, so tests pay for one start."""
    from maskshed.cluster.start import connect

    with connect(cpus=2):
        yield
