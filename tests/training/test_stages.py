import pytest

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
