import pytest

from popout.pipelines.run.compute import ray_pays
from popout.store.planner import Plan


@pytest.mark.parametrize(
    ("images", "cores", "pays"),
    [(1, 64, False), (5_000, 64, False), (10**7, 8, False), (10**5, 64, True)],
)
def test_a_private_ray_starts_only_for_a_long_job_on_many_cores(images, cores, pays):
    assert ray_pays(Plan(None, tasks=images, seconds=0.02 * images), cores) == pays
