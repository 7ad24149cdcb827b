import json
from dataclasses import asdict
from pathlib import Path

import pytest

from popout import PopoutError
from popout.models import registry
from popout.ops.scenes.settings import Mix
from popout.training.net.recipe import PRESETS
from popout.training.recipe import apply_overrides
from popout.training.rst.recipe import PRESETS as RST
from popout.training.ssd.recipe import PRESETS as SSD


def recipe(tmp_path, text, preset=PRESETS["quick"]):
    (tmp_path / "recipe.toml").write_bytes(text.encode())
    return apply_overrides(tmp_path / "recipe.toml", preset)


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
        ('[training]\nepochs = "3"', "wrong type. Expected `int`, got `str`"),
        ("[training]\nepochs = 0", "at least 1"),
        ("[network]\nsize = 100", "multiple of 16"),
        ("[network]\ntaps = [2, 1]", "rising"),
        ("[mix]\nscenes = -1", "at least 0"),
        ("[mix]\ntight = nan", "finite"),
        ("[mix]\n" + "".join(f"{kind} = 0\n" for kind in Mix().weights), "set scenes = 0"),
        ("[heads]\nviews = -1", "negative"),
        ("training = 3", "table"),
        ("[training", "Expected"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    with pytest.raises(PopoutError, match=message):
        recipe(tmp_path, text)


@pytest.mark.parametrize(
    ("preset", "text", "message"),
    [
        (RST["paper"], '[features]\nkind = "deep"', '"paper" or "trunk"'),
        (RST["paper"], "[features]\nrectified = 1", "Expected `bool`"),
        (RST["paper"], "[features]\nscales = [1, 0.5]", "for each of the scales"),
        (RST["paper"], "[inference]\nbeta = nan", "from 0 to 1"),
        (RST["paper"], "[forest]\ntrees = 0", "at least 1"),
        (SSD["ssd"], '[network]\nform = "crops"', "needs a backbone"),
        (SSD["ssd"], "[network]\nalpha = 0.5", "alpha from 1"),
        (SSD["ssd"], "[training]\ntuned_blocks = 2", "frozen"),
    ],
)
def test_a_mistake_in_a_papers_recipe_is_named(tmp_path, preset, text, message):
    with pytest.raises(PopoutError, match=message):
        recipe(tmp_path, text, preset)


@pytest.mark.parametrize(
    ("name", "file", "preset"),
    [
        ("default", "photos-only", PRESETS["tuned"]),
        ("fast", "photos-only", PRESETS["fast"]),
        ("best", "photos-only", PRESETS["best"]),
        ("rst", "default", RST["trunk"]),
        ("ssd", "default", SSD["ssd"]),
        ("ssd-hs", "default", SSD["ssd-hs"]),
    ],
)
def test_a_shipped_model_has_the_recipe_that_is_published(name, file, preset):
    published = apply_overrides(Path(__file__).parents[2] / f"recipes/{file}.toml", preset)
    tables, stored = json.loads(json.dumps(asdict(published))), registry.find(name).config.recipe
    if "mix" in tables and "mix" not in stored:  # It is older than these tables.
        assert tables.pop("mix")["scenes"] == tables.pop("heads")["views"] == 0
    assert tables == stored
