"""Doubtful images going on to a second model, and a shipped name that gets new weights."""

import shutil
from dataclasses import replace

import msgspec
import numpy as np
import pytest
import skimage.data
from PIL import Image

import popout
from popout import PopoutError
from popout.models import registry
from tests.support.photos import decode, encode, jpeg
from tests.support.runs import command, contents, fill, results, run

pytestmark = pytest.mark.usefixtures("warm")


@pytest.fixture(scope="module")
def photos():
    """Two files, and a confidence that lies between those that `fast` has in them."""
    files = [jpeg(), encode(Image.fromarray(skimage.data.rocket()))]
    model = popout.load("fast")
    (low, doubtful), (high, sure) = sorted((model.predict(it).confidence, it) for it in files)
    return {"doubtful.jpg": doubtful, "sure.jpg": sure}, (low + high) / 2


@pytest.fixture
def options(disk, photos):
    for name, data in photos[0].items():
        (disk / "in" / name).write(data)
    return {"model": "fast", "escalate": "default", "below": photos[1]}


def models(out):
    rows = results(out).values()
    assert all(row["weights"] == registry.find(row["model"]).config.sha256 for row in rows)
    return {row["path"]: row["model"] for row in rows}


def test_only_a_doubtful_image_goes_on(disk, options, photos):
    assert run(disk / "in", disk / "out", **options).escalated == 1
    assert models(disk / "out") == {"doubtful.jpg": "default", "sure.jpg": "fast"}
    expected = popout.load("default").predict(photos[0]["doubtful.jpg"])
    assert np.array_equal(decode((disk / "out/masks/doubtful.jpg.png").read()), expected.mask)
    assert results(disk / "out")["doubtful.jpg"]["confidence"] == pytest.approx(expected.confidence)
    assert run(disk / "in", disk / "out", **options).computed == 0
    assert run(disk / "in", disk / "out", model="fast").computed == 0


@pytest.mark.parametrize("write", ["mask,cutout,crop", "cutout"])
def test_a_finished_out_ends_as_one_that_escalated_at_once(disk, options, write):
    run(disk / "in", disk / "once", write=write, crop="1:1", **options)
    run(disk / "in", disk / "later", write=write, crop="1:1", model="fast")
    summary = run(disk / "in", disk / "later", write="none", **options)
    assert (summary.computed, summary.escalated) == (1, 1)
    assert models(disk / "later") == models(disk / "once")
    for folder in ("masks", "cutouts", "crops"):
        assert contents(disk / "later" / folder) == contents(disk / "once" / folder)


def test_more_outputs_come_from_the_model_that_made_the_row(disk, options):
    run(disk / "in", disk / "once", write="cutout", **options)
    for first in ("mask", "none"):
        run(disk / "in", disk / first, write=first, **options)
        run(disk / "in", disk / first, write="cutout", **options)
        assert contents(disk / first / "cutouts") == contents(disk / "once/cutouts")
        assert models(disk / first) == models(disk / "once")


@pytest.mark.parametrize("is_noticed", [False, True])
def test_a_corrected_mask_never_goes_on(disk, options, is_noticed):
    run(disk / "in", disk / "out", model="fast")
    mask = disk / "out/masks/doubtful.jpg.png"
    mask.write(mine := encode(Image.new("L", decode(mask.read()).size, 130), "PNG"))
    if is_noticed:
        run(disk / "in", disk / "out", model="fast")
    assert run(disk / "in", disk / "out", **options).corrected == 1
    assert mask.read() == mine


def test_a_changed_photo_starts_with_the_first_model(disk, options, photos):
    run(disk / "in", disk / "out", model="fast")
    (disk / "in/doubtful.jpg").write(photos[0]["sure.jpg"])
    assert run(disk / "in", disk / "out", **options).escalated == 0


@pytest.mark.parametrize(
    ("wrong", "said"),
    [
        ({"below": 0.5}, "needs --escalate"),
        ({"escalate": "fast", "below": 90}, "at most 1"),
        ({"escalate": "default"}, "another model"),
        ({"escalate": "bets"}, "no model"),
    ],
)
def test_wrong_options_are_refused_before_any_work(disk, wrong, said):
    with pytest.raises(PopoutError, match=said):
        run(fill(disk / "in", 1), disk / "out", **wrong)
    assert not (disk / "out").exists()


def test_a_shipped_name_with_new_weights_goes_on_and_says_so_once(disk, monkeypatch):
    now = registry.find("default")
    before = replace(now, config=msgspec.structs.replace(now.config, sha256="0" * 64))
    with monkeypatch.context() as patch:
        patch.setattr(registry, "find", lambda name: before)
        run(fill(disk / "in", 1), disk / "out")
    (disk / "in/new.jpg").write(jpeg(1))
    first, second = (command("run", disk / "in", disk / "out") for _ in range(2))
    assert (first.returncode, first.stderr.count("has new weights")) == (0, 1)
    assert (second.returncode, second.stderr.count("has new weights")) == (0, 0)
    weights = {path: row["weights"] for path, row in results(disk / "out").items()}
    assert weights == {"0000.jpg": "0" * 64, "new.jpg": now.config.sha256}


def test_the_users_own_model_of_a_shipped_name_is_not_an_older_release(disk, tmp_path):
    own = shutil.copytree(registry.find("fast").path, tmp_path / "mine/default")
    run(fill(disk / "in", 1), disk / "out", model=own)
    with pytest.raises(PopoutError, match="--keep-old-rows"):
        run(disk / "in", disk / "out")
    run(disk / "in", disk / "shipped")
    with pytest.raises(PopoutError, match="--keep-old-rows"):
        run(disk / "in", disk / "shipped", model=own)
