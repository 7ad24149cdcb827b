"""A training that began with a shipped network, after a release has replaced its weights."""

import pytest

from popout.models import registry
from popout.training.parents import find_parent
from popout.training.run import TrainingRun
from popout.training.stages import Stages


@pytest.fixture
def earlier(monkeypatch):
    """`fast` stands for the weights that `default` used to have."""
    old = registry.find("fast")
    monkeypatch.setattr(registry.ModelFolder, "replaced", [old.config])
    return old


def test_a_new_training_gets_the_new_weights(earlier, disk):
    Stages(disk / "stages").run("start", lambda _: None)
    assert find_parent("default", disk.path) == registry.find("default")


def test_one_that_stored_the_earlier_network_keeps_it(earlier, disk, monkeypatch, caplog):
    monkeypatch.setenv("XDG_CACHE_HOME", (disk / "cache").path)
    caplog.set_level("INFO", "popout")
    TrainingRun("rst", disk, disk, [], []).network(earlier)
    parent = find_parent("default", disk.path)
    assert (parent.name, parent.config, parent.graph) == ("default", earlier.config, earlier.graph)
    assert '"default" has new weights' in caplog.text


def test_one_that_started_from_the_earlier_weights_keeps_them(earlier, disk):
    Stages(disk / "stages").run("start", lambda _: {"parent": earlier.config.sha256})
    assert find_parent("default", disk.path).config == earlier.config
