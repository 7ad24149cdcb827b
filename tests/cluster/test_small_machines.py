import pytest
import ray

import popout
from popout.executors.cluster import ray_session
from tests.support.runs import fill, run
from tests.support.training import draw_set


@pytest.mark.slow
@pytest.mark.parametrize("cpus", [1, 3])
def test_no_pipeline_deadlocks(cpus, disk, monkeypatch):
    """Two CPUs are what the other tests have."""
    monkeypatch.setattr("popout.executors.cluster.available_cores", lambda: cpus)
    data = draw_set(disk / "data", 5).path
    (disk / "rst.toml").write(b"[forest]\ntrees = 4")
    (disk / "ssd.toml").write(b"[training]\nepochs = 1")
    with ray_session():
        assert ray.cluster_resources()["CPU"] == cpus
        assert run(fill(disk / "in", 40), disk / "out", engine="ray", workers=None).ok == 40
        assert (
            popout.evaluate(f"{data}/images", f"{data}/masks", address="auto")[0].metrics.images
            == 5
        )
        for name, train in (("rst", popout.train_rst), ("ssd", popout.train_ssd)):
            recipe = f"{disk}/{name}.toml"  # `train net` has no stage of a kind that `ssd` lacks.
            assert train(data, f"{disk}/{name}", preset="quick", recipe=recipe)["kind"] == name
