import pytest

from popout.ops.net.settings import MuonConfig, TrainConfig
from popout.sources.pairs import Pair
from popout.training.net.recipe import PRESETS as NET
from popout.training.rst.recipe import PRESETS as RST
from popout.training.ssd.recipe import PRESETS as SSD
from popout.training.ssd.task import ShapeTask
from popout.training.stages import Stages


def test_a_changed_setting_redoes_only_what_depends_on_it(place):
    calls = []

    def stage(folder, name, *settings):
        calls.append(name)
        return name

    def pipeline(first, second):
        stages = Stages(place)
        one = stages.run("one", stage, "one", first)
        return stages.run("two", stage, "two", one, second).result

    assert [pipeline(1, 1), pipeline(1, 1), pipeline(1, 2), pipeline(2, 2)] == ["two"] * 4
    assert calls == ["one", "two", "two", "one", "two"]


def test_a_stage_that_was_cut_off_runs_again_with_its_shards(place):
    def stage(folder):
        if not (folder / "shard").exists():
            (folder / "shard").write(b"kept")
            raise KeyboardInterrupt
        return (folder / "shard").read().decode()

    with pytest.raises(KeyboardInterrupt):
        Stages(place).run("one", stage)
    assert Stages(place).run("one", stage).result == "kept"


def test_settings_of_another_class_are_other_settings(disk):
    muon = MuonConfig()
    adamw = TrainConfig(**vars(muon))
    fits = [Stages(disk).run("fit", lambda _, it: type(it).__name__, it) for it in (muon, adamw)]
    assert [fit.result for fit in fits] == ["MuonConfig", "TrainConfig"]


def test_a_damaged_marker_runs_its_stage_again(disk):
    (Stages(disk).run("one", lambda _: 1).folder / "_done.json").write(b"")
    assert Stages(disk).run("one", lambda _: 2).result == 2


def test_the_classes_that_name_stored_stages_keep_their_names():
    """To rename one would make every user's interrupted training start again."""
    recipes = [*NET.values(), *RST.values(), *SSD.values()]
    names = {type(table).__name__ for recipe in recipes for table in vars(recipe).values()}
    assert names | {Pair.__name__, ShapeTask.__name__} == {
        *("Architecture", "PrunedArchitecture", "FineArchitecture", "RefineNetArchitecture"),
        *("TrainConfig", "MuonConfig", "StepDecayConfig", "Split", "DataProvenance", "Pair"),
        *("Features", "Quotas", "ForestConfig", "Inference"),
        *("ShapeArchitecture", "Search", "Patches", "ShapeTask"),
        *("Mix", "HeadConfig", "AdapterConfig", "DistillationConfig", "SplitWithUnseen"),
    }
