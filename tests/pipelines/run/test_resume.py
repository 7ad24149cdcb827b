import hashlib
import json
import shutil
from unittest import mock

import numpy as np
import onnx
import pytest
from PIL import Image

from popout import PopoutError
from popout.models import registry
from popout.store import journal
from tests.support.photos import decode, encode, jpeg
from tests.support.runs import fill, names, results, run

pytestmark = pytest.mark.usefixtures("warm")


@pytest.fixture
def other_model(tmp_path):
    """The default model, with another hash."""
    folder = shutil.copytree(registry.find("default").path, tmp_path / "other")
    graph = onnx.load(folder / "model.onnx")
    graph.doc_string = "other"
    onnx.save(graph, folder / "model.onnx")
    digest = hashlib.sha256((folder / "model.onnx").read_bytes()).hexdigest()
    (folder / "model.json").write_text(
        json.dumps(
            registry.find("default").config.document
            | {"sha256": digest, "files": {"model.onnx": digest}}
        )
    )
    return folder


def runs(out):
    return {path: row["run"] for path, row in results(out).items()}


def test_only_new_and_changed_inputs_are_computed(place, monkeypatch):
    source, out = fill(place / "in", 4), place / "out"
    run(source, out, write="mask,cutout")
    (source / "0001.jpg").write(jpeg(50))
    (source / "0002.jpg").write(b"now broken")
    (source / "new.jpg").write(jpeg())
    monkeypatch.setattr(journal, "BUCKET_ROWS", 2)
    assert run(source, out).computed == 3
    assert runs(out) == {"0000.jpg": 1, "0001.jpg": 2, "0002.jpg": 2, "0003.jpg": 1, "new.jpg": 2}
    assert decode((out / "cutouts/0001.jpg.png").read()).width == 370, "made again, not left stale"
    assert results(out)["0002.jpg"]["mask"] is None
    assert run(source, out).computed == 0
    assert run(source, out, retry_failed=True).computed == 1


def test_vanished_inputs_stay_until_pruned(place):
    source, out = fill(place / "in", 2), place / "out"
    run(source, out)
    (source / "0001.jpg").remove()
    assert run(source, out).vanished == 1
    assert len(results(out)) == 2
    run(source, out, prune=True)
    assert list(results(out)) == ["0000.jpg"]
    assert names(out / "masks") == {"0000.jpg.png"}


def test_later_crops_and_cutouts_come_from_the_stored_masks(place):
    source, out = fill(place / "in", 1), place / "out"
    run(source, out, crop="16:9")
    corrected = np.zeros((240, 320), np.uint8)
    corrected[20:60, 270:310] = 255
    (out / "masks/0000.jpg.png").write(encode(Image.fromarray(corrected), "PNG"))

    run(source, out, crop="1:2")
    run(source, out, write="cutout")

    row = results(out)["0000.jpg"]
    assert {crop["aspect"]: crop["x0"] for crop in row["crops"]} == {"16:9": 0, "1:2": 200}
    assert decode((out / row["cutout"]).read()).getchannel("A").getbbox() == (270, 20, 310, 60)
    assert run(source, out).computed == 0, "asking for less undoes nothing"
    assert run(source, out, write="cutout", background="blue").computed == 1
    assert decode((out / row["cutout"]).read()).getpixel((0, 0)) == (0, 0, 255, 255)


def test_without_stored_masks_the_model_runs_again(disk):
    source, out = fill(disk / "in", 1), disk / "out"
    run(source, out, write="none")
    assert results(out)["0000.jpg"]["x0"] is not None
    assert not names(out / "masks")
    run(source, out, write="cutout")
    run(source, out)
    row = results(out)["0000.jpg"]
    assert (row["mask"], row["cutout"]) == ("masks/0000.jpg.png", "cutouts/0000.jpg.png")


def test_deleted_files_are_made_again_or_no_longer_named(place):
    source, out = fill(place / "in", 2), place / "out"
    run(source, out, write="mask,cutout")
    out.remove_files(["masks/0000.jpg.png", "cutouts/0001.jpg.png"])
    assert run(source, out).computed == 2
    rows = results(out).values()
    assert [(bool(row["mask"]), bool(row["cutout"])) for row in rows] == [
        (True, True),
        (True, False),
    ]


@pytest.mark.parametrize("change", ["input", "background"])
def test_a_file_replaced_without_its_row_is_not_trusted(bucket, monkeypatch, change):
    source, out = fill(bucket / "in", 1), bucket / "out"
    run(source, out, write="mask,cutout")
    before = (out / "cutouts/0000.jpg.png").read()

    (source / "0000.jpg").write(jpeg(9 if change == "input" else 0))
    with monkeypatch.context() as patch:
        patch.setattr(journal.Journal, "append", mock.Mock(side_effect=KeyboardInterrupt))
        with pytest.raises(KeyboardInterrupt):
            run(source, out, write="cutout", background="blue" if change == "background" else None)
    assert (out / "cutouts/0000.jpg.png").read() != before

    run(fill(source, 1), out, write="cutout")
    assert (out / "cutouts/0000.jpg.png").read() == before
    assert results(out)["0000.jpg"]["width"] == 320


def test_a_moved_archive_is_refused_and_then_continued(place):
    run(fill(place / "old", 2), place / "out")
    moved = fill(place / "new", 3)
    with pytest.raises(PopoutError, match=r"--source-moved.*--overwrite"):
        run(moved, place / "out")
    assert run(moved, place / "out", source_moved=True).computed == 1
    assert run(moved, place / "out").computed == 0


def test_other_weights_are_refused_and_then_mixed(disk, other_model):
    run(fill(disk / "in", 1), disk / "out")
    (disk / "in/new.jpg").write(jpeg())
    with pytest.raises(PopoutError, match=r"--keep-old-rows.*--overwrite"):
        run(disk / "in", disk / "out", model=other_model)
    run(disk / "in", disk / "out", model=other_model, keep_old_rows=True, crop="1:1")
    assert [row["model"] for row in results(disk / "out").values()] == ["default", "other"]


def test_overwrite_removes_only_what_popout_wrote(place):
    out = place / "out"
    run(fill(place / "first", 2), out, write="mask,crop", crop="1:1")
    mine = {"notes.txt", "masks/mine.png", "results/_mine.csv"}
    for name in mine:
        (out / name).write(b"mine")
    (place / "empty/notes.txt").write(b"")
    with pytest.raises(PopoutError, match="found no image"):
        run(place / "empty", out, overwrite=True)
    assert len(results(out)) == 2, "a mistaken source costs nothing"

    (place / "second/b.jpg").write(jpeg())
    run(place / "second", out, overwrite=True)
    written = {
        "run.json",
        ".state/popout",
        ".state/run.json",
        ".state/ledger/part-00000-of-00001.parquet",
        "masks/b.jpg.png",
        "results/part-00000-of-00001.parquet",
    }
    assert names(out) == mine | written
    assert list(results(out)) == ["b.jpg"]


def test_a_newer_format_is_refused(disk):
    (disk / "out/run.json").write_json({"format": 99, "popout": "9.0"})
    with pytest.raises(PopoutError, match="Upgrade"):
        run(fill(disk / "in", 1), disk / "out", overwrite=True)
