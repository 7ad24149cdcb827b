import re
import shutil
from collections import Counter

import pyarrow.parquet as pq
import pytest

import popout
from popout.models import registry
from popout.ops.image import resize
from popout.storage.location import Location
from tests.support.photos import encode, iou, photo
from tests.support.runs import command, kill, names, run, started, wait_for
from tests.support.training import download_model, draw_set, drawn, flawed_copy, kinds, stages

SMALL = """
[features]
scales = [0.4]
[patches]
positive = 3001
weak = 2999
negative = 6007
[forest]
trees = 60
[inference]
strides = [3]
"""


@pytest.mark.slow
def test_a_killed_run_on_s3_grows_the_forest_that_one_worker_does_on_disk(s3, bucket, disk):
    (disk / "recipe.toml").write(SMALL.encode())
    options = ["--preset", "quick", "--recipe", disk / "recipe.toml"]
    for place in (disk, bucket):
        draw_set(place / "data", 80)
    alone = command("train", "rst", disk / "data", disk / "out", *options, "--workers", 1)
    assert alone.returncode == 0, alone.stderr

    arguments, out = ["train", "rst", bucket / "data", bucket / "out", *options], bucket / "out"

    def trees():
        return {
            file.path: file for file in (out / "stages").files() if file.path.startswith("trees-")
        }

    with s3.holding("PUT", "/trees-", after=5) as held, started(*arguments) as process:
        wait_for(lambda: held.is_set() and len(trees()) == 5)
        kill(process)
    stored = trees()
    ended = command(*arguments)

    assert ended.returncode == 0, ended.stderr
    # A worker may outlive the kill by a tree.
    assert len(stored) <= int(re.search(r"continuing after (\d+) of 60 trees", ended.stderr)[1])
    assert ended.stdout.splitlines()[:-1] == alone.stdout.splitlines()[:-1]
    assert (out / "forest.npz").read() == (disk / "out/forest.npz").read()
    (patches,) = (name for name in stages(disk / "out") if name.startswith("patches-"))
    table = pq.read_table((disk / "out/stages" / patches / "training").path)
    assert Counter(table["kind"].to_pylist()) == {"positive": 3001, "weak": 2999, "negative": 6007}

    image, mask = drawn(999)
    found = popout.load(download_model(out, disk / "copy")).detect(image)
    found.network_map[:] = 255
    assert iou(resize(255 * found.unranked(), 150, 120), mask) > 0.7, "the trees alone know it"


@pytest.mark.slow
def test_the_quick_preset_on_real_photos_and_what_a_changed_setting_redoes(data, tmp_path, own_ray):
    source = flawed_copy(data / "duts-tr-100", tmp_path / "data")
    out, said = Location.of(tmp_path / "out"), []

    def train(settings):
        (tmp_path / "recipe.toml").write_text(settings)
        before = stages(out)
        model = popout.train_rst(
            source, out.path, preset="quick", recipe=tmp_path / "recipe.toml", say=said.append
        )
        return model, kinds(stages(out) - before)

    paper, _ = train("")
    early = "\n".join(said[: said.index("sampling patches")])
    for problem in ("lonely.jpg", "broken (empty file)", "is 320x240 and its mask 325x240"):
        assert problem in early
    scores = {stage: scores["max_f_pr"] for stage, scores in paper["validation"].items()}
    assert scores["ranked"] > scores["unranked"] + 0.03
    assert scores["final"] > 0.85

    other, redone = train("[inference]\nbeta = 0.1")
    assert (redone, other["files"]) == ({"scores"}, paper["files"])
    assert other["sha256"] != paper["sha256"], "its maps differ, so a run must not mix the two"

    trunk, redone = train('[features]\nkind = "trunk"')
    assert redone == {"ranges", "patches", "trees", "forest", "scores"}
    assert trunk["validation"]["unranked"]["max_f_pr"] > scores["unranked"]
    shutil.rmtree(tmp_path / "out/stages")
    assert run(source / "images/lonely.jpg", tmp_path / "masks", model=out.path).ok == 1


@pytest.mark.slow
def test_a_shortfall_is_reported_and_a_missing_shard_is_made_again(disk, own_ray):
    (disk / "recipe.toml").write(SMALL.replace("3001", "9000000").replace("= 60", "= 2").encode())
    source, out, said = draw_set(disk / "data", 5).path, disk / "out", []

    def train():
        return popout.train_rst(
            source, out.path, recipe=(disk / "recipe.toml").path, say=said.append
        )

    first = train()
    assert (
        f"short of positive patches: the masks hold {first['patches']['positive']:,}"
        in "\n".join(said)
    )
    assert 1000 < first["patches"]["positive"] < 9000000
    (out / "stages").remove_files(
        name for name in names(out / "stages") if name.startswith(("patches", "trees", "forest"))
    )
    assert train() == first


@pytest.mark.slow
def test_masks_without_objects_are_refused(disk, own_ray):
    draw_set(disk / "data", 3)
    for name in names(disk / "data/masks"):
        (disk / "data/masks" / name).write(
            encode(photo().resize((150, 120)).point(lambda _: 0), "PNG")
        )
    with pytest.raises(popout.PopoutError, match="no training mask has a salient pixel"):
        popout.train_rst((disk / "data").path, (disk / "out").path, preset="quick")


def test_another_kind_of_model_is_not_overwritten(tmp_path):
    folder = shutil.copytree(registry.find("default").path, tmp_path / "mine")
    with pytest.raises(popout.PopoutError, match="holds a model from `train net`"):
        popout.train_rst(tmp_path, folder)


def test_only_a_plain_network_makes_proposals(tmp_path):
    with pytest.raises(popout.PopoutError, match="needs a plain network"):
        popout.train_rst(tmp_path, tmp_path / "out", network="rst")
    assert not (tmp_path / "out").exists()
