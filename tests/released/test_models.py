"""Model folders, stages and checkpoints, as released versions wrote them."""

import re
from pathlib import Path

import numpy as np
import pytest

import popout
from popout.models.model import as_photo
from popout.training.net.recipe import PRESETS
from popout.training.weights import has_optimiser_of
from tests.support.runs import command, contents, run
from tests.support.training import stages


@pytest.mark.parametrize(
    ("archive", "kind"),
    [("first-model", "net"), ("models", "net"), ("models", "rst"), ("models", "ssd")],
)
def test_a_model_folder_gives_the_map_that_it_gave(unpack, archive, kind):
    root = unpack(archive)
    found = popout.load(f"./{kind}").saliency(as_photo("data/images/0.png"))
    expected = np.load(f"{kind}.npy")
    assert np.abs(found.astype(int) - expected).mean() < min(3, expected.std())
    assert run(root / "data/images/0.png", root / "out", model=f"./{kind}").ok == 1
    digest = re.search(r"[0-9a-f]{64}", Path(kind, "CARD.md").read_text())[0]
    assert digest in command("models", f"./{kind}").stdout


def test_a_finished_training_has_nothing_to_do_again(unpack):
    out = unpack("models") / "ssd"
    before = contents(out)
    popout.train_ssd("data", "ssd", preset="quick", recipe="ssd.toml", network="./net")
    assert contents(out) == before


@pytest.mark.slow
def test_an_interrupted_training_goes_on_from_its_checkpoint(unpack):
    out, said = unpack("models") / "muon", []
    before = stages(out)
    (fit,) = Path("muon/stages").glob("fit-*")
    assert not has_optimiser_of(PRESETS["tuned"].training, out / f"stages/{fit.name}")

    popout.train_net("data", "muon", preset="best", recipe="muon.toml", say=said.append)

    assert {name.partition("-")[0] for name in stages(out) - before} == {"fit", "export"}
    assert fit.name in stages(out)
    assert sum(line.startswith("epoch 1/40") for line in said) == 1
    assert any(line.startswith("continuing after epoch") for line in said)
    assert popout.load("./muon").predict("data/images/9.png").box
