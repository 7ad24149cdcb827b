import pytest

from popout.executors.cluster import ray_session


@pytest.fixture(scope="module")
def own_ray():
    """One Ray for a module's runs, which use it as they would a caller's."""
    with ray_session():
        yield


@pytest.fixture
def without_ray(monkeypatch):
    """A stage's shards are made in this process, one after another."""
    for module in ("popout.executors.shards", "popout.training.samples"):
        monkeypatch.setattr(f"{module}.map_shards", lambda call, items, _: list(map(call, items)))
