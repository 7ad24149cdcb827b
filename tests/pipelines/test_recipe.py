from pathlib import Path

import pytest

from popout import PopoutError
from popout.models import registry
from popout.ops.net.settings import Architecture, Schedule
from popout.pipelines.recipe import PRESETS, load_recipe


def recipe(tmp_path, text):
    (tmp_path / "recipe.toml").write_bytes(text.encode())
    return load_recipe("quick", tmp_path / "recipe.toml")


def test_a_file_changes_only_what_it_names(tmp_path):
    changed = recipe(
        tmp_path, "\ufeff[training]\r\ntrunk_rate = 0\r\n[network]\r\ntaps = [1, 3]\r\n"
    )
    assert (changed.training.trunk_rate, changed.network.taps) == (0.0, (1, 3))
    assert changed.training.epochs == PRESETS["quick"].training.epochs


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[training]\nepoch = 3", 'no "epoch". It has: epochs'),
        ("epochs = 3", 'no "epochs". It has: network'),
        ('[training]\nepochs = "3"', "whole number"),
        ("[training]\nepochs = 0", "at least 1"),
        ("[network]\nsize = 100", "multiple of 16"),
        ("[network]\ntaps = [2, 1]", "rising"),
        ("training = 3", "table"),
        ("[training", "Expected"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    with pytest.raises(PopoutError, match=message):
        recipe(tmp_path, text)


def test_the_default_model_has_the_recipe_that_is_published():
    published = load_recipe("tuned", Path(__file__).parents[2] / "recipes/default.toml")
    used = registry.find("default").description["recipe"]
    assert published.network == Architecture.from_json(used["network"])
    assert published.training == Schedule(**used["training"])
    assert list(published.data.exclude) == used["data"]["exclude"]
