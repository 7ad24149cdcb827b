import pytest

from popout.executors.cluster import ray_session


@pytest.fixture(scope="module")
def own_ray():
    """One Ray for a module's runs, which use it as they would a caller's."""
    with ray_session():
        yield
