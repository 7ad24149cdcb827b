import os

import numpy as np
import pyarrow.parquet as pq
import pytest

import popout
from popout import PopoutError
from popout.storage.location import Location
from popout.store.schema import RESULTS
from tests.support.photos import decode, encode, jpeg, photo
from tests.support.profiles import SWAPPED
from tests.support.runs import fill, names, results, run

pytestmark = pytest.mark.usefixtures("warm")


def test_a_mixed_folder(place):
    source, out = place / "in", place / "out"
    good = {
        "a.jpg": jpeg(),
        "a.png": encode(photo(1), "PNG"),
        "trips/été 100% [1] #2.JPG": jpeg(2),
        "really-a-jpeg.png": jpeg(3),
        "no-extension": jpeg(4),
        "wrong.txt": jpeg(5),
    }
    bad = {"empty.jpg": b"", "cut.jpg": jpeg()[:4000], "shot.NEF": encode(photo(), "TIFF")}
    others = {
        ".DS_Store": b"x",
        "._a.jpg": b"x",
        "trips/Thumbs.db": b"x",
        "notes.txt": b"x",
        "film.mp4": bytes(99),
        "lock": b"",
    }
    for name, data in (good | bad | others).items():
        (source / name).write(data)
    before = set(source.files())

    summary = run(source, out, workers=2)

    rows = results(out)
    assert rows.keys() == good.keys() | bad.keys()
    assert [rows[name]["width"] for name in good] == list(range(320, 326))
    assert names(out / "masks") == {f"{name}.png" for name in good}
    assert all(rows[name]["status"] == "failed" and rows[name]["mask"] is None for name in bad)
    assert summary.failures == {"empty file": 1, "truncated": 1, "camera RAW": 1}
    assert (summary.ok, summary.failed, summary.passed_over) == (6, 3, 6)
    assert set(source.files()) == before

    again = run(source, out)
    assert (again.computed, again.ok, again.failures, again.passed_over) == (
        0,
        6,
        summary.failures,
        6,
    )


def test_a_row_is_what_python_predicts(disk):
    (disk / "cat.jpg").write(jpeg())
    run(disk / "cat.jpg", disk, crop="1:1")
    row, found = results(disk)["cat.jpg"], popout.load().predict(jpeg())
    mask = decode((disk / "masks/cat.jpg.png").read())
    assert mask.mode == "L"
    np.testing.assert_array_equal(mask, found.mask)
    assert (row["x0"], row["y0"], row["x1"], row["y1"]) == found.box
    assert (row["focal_x"], row["focal_y"]) == pytest.approx(found.focal_point)
    assert row["area"] == pytest.approx((found.mask > 127).mean())
    window, kept, _ = found.judged_crop("1:1")
    verdict = {"kept": pytest.approx(kept), "cuts_face": None}
    assert row["crops"] == [{"aspect": "1:1", **window._asdict(), "file": None, **verdict}]
    assert (row["model"], row["input_size"]) == ("default", len(jpeg()))
    assert pq.read_table((disk / "results").path).schema == RESULTS


def test_cutouts_crops_and_masks_in_rows(place):
    (place / "in/a.jpg").write(encode(photo(), icc_profile=SWAPPED))
    run(
        place / "in",
        place / "out",
        write="cutout,crop",
        crop=["1:1", "16x9"],
        crop_size=160,
        masks_in_rows=True,
    )
    row = results(place / "out")["a.jpg"]
    assert row["mask"] is None
    assert not names(place / "out/masks")
    assert decode(row["mask_png"]).size == (320, 240)
    files = [row["cutout"], *(crop["file"] for crop in row["crops"])]
    assert files == ["cutouts/a.jpg.png", "crops/1x1/a.jpg.jpg", "crops/16x9/a.jpg.jpg"]
    images = [decode((place / "out" / name).read()) for name in files]
    assert [(image.mode, image.size) for image in images] == [
        ("RGBA", (320, 240)),
        ("RGB", (160, 160)),
        ("RGB", (160, 90)),
    ]
    assert all(image.info["icc_profile"] == SWAPPED for image in images)


def test_outputs_inside_the_source_are_never_input(place):
    source = fill(place / "in", 1)
    (source / "masks/mine.jpg").write(jpeg())
    for out in ("first", "first", "deep/second"):
        summary = run(source, source / out)
        assert (summary.ok, summary.passed_over) == (2, 0)


def test_an_out_that_would_mix_with_the_images_is_refused(disk):
    fill(disk / "masks", 1)
    for source, out in ((disk / "masks", disk / "masks"), (disk / "masks", disk)):
        with pytest.raises(PopoutError, match="would mix"):
            run(source, out)
    (disk / "theirs/run.json").write(b"{}")
    with pytest.raises(PopoutError, match="not popout's"):
        run(disk / "masks", disk / "theirs", overwrite=True)
    assert names(disk) == {"masks/0000.jpg", "theirs/run.json"}


def test_a_run_without_a_good_image_fails(place):
    with pytest.raises(PopoutError, match="does not exist"):
        run(place / "in", place / "out")
    (place / "in/film.mp4").write(bytes(99))
    with pytest.raises(PopoutError, match="found no image"):
        run(place / "in", place / "out")
    (place / "in/a.jpg").write(b"")
    with pytest.raises(PopoutError, match="every image failed: 1 empty file"):
        run(place / "in", place / "out")
    assert results(place / "out")["a.jpg"]["error"] == "empty file"


@pytest.mark.skipif(os.uname().sysname != "Linux", reason="other systems refuse such names")
def test_odd_files_on_a_disk(tmp_path, disk):
    source = fill(disk / "in", 1)
    (tmp_path / "in" / os.fsdecode(b"caf\xe9.jpg")).write_bytes(jpeg())
    (tmp_path / "in" / ("n" * 251 + ".jpg")).write_bytes(jpeg())
    (tmp_path / "in/broken.jpg").symlink_to("nowhere")
    with (tmp_path / "in/huge.tif").open("wb") as sparse:
        sparse.truncate(3 * 10**9)
    summary = run(source, disk / "out")
    assert (summary.ok, summary.failures) == (3, {"missing": 1, "too large": 1})
    assert results(disk / "out")["caf\\xe9.jpg"]["status"] == "ok"


def test_any_fsspec_url(tmp_path):
    root = Location.of(f"memory://{tmp_path.name}")
    assert run(fill(root / "in", 2), root / "out").ok == 2
    assert names(root / "out/masks") == {"0000.jpg.png", "0001.jpg.png"}
    assert run(root / "in", root / "out").computed == 0
