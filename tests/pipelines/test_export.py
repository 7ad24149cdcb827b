import csv
import io
import json

import numpy as np
import pytest
import webdataset
from PIL import Image
from pycocotools.coco import COCO

import popout
from popout.storage.location import Location
from tests.support.photos import decode, encode, jpeg, painted, photo
from tests.support.runs import box, command, copy, names, results, run

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation")


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A run with a plain photo, a rotated one, a corrected one, an empty scene and a failure."""
    home, tags, mask = Location.of(tmp_path_factory.mktemp("made")), Image.Exif(), painted()
    tags[0x0112] = 6
    mask.paste(255, (10, 10, 110, 110))
    mask.paste(0, (40, 40, 60, 60))
    for name, data in {
        "in/=1+1.jpg": jpeg(),
        "in/rotated.jpg": encode(photo().transpose(Image.Transpose.ROTATE_90), exif=tags),
        "in/two.jpg": jpeg(),
        "in/white.png": encode(Image.new("RGB", (50, 40), "white"), "PNG"),
        "in/broken.jpg": b"",
        "out/masks/two.jpg.png": encode(mask.convert("RGB"), "PNG"),
    }.items():
        (home / name).write(data)
    run(home / "in", home / "out", write="mask,crop", crop="1:1")
    return home / "out"


@pytest.mark.parametrize("polygons", [False, True])
def test_pycocotools_finds_each_rows_objects(made, disk, polygons):
    file = (disk / "a.json").path
    assert popout.export(made.path, file, polygons=polygons) == 4
    coco, rows = COCO(file), results(made)
    for number, image in coco.imgs.items():
        row, objects = rows[image["file_name"]], coco.imgToAnns[number]
        boxes = [(x, y, x + w, y + h) for x, y, w, h in (it["bbox"] for it in objects)]
        assert boxes == list(map(box, row["objects"]))
        shares = [it["area"] / image["width"] / image["height"] for it in objects]
        assert shares == pytest.approx([it["area"] for it in row["objects"]])
        if row["corrected"]:
            mask = np.asarray(decode((made / row["mask"]).read()).convert("1"))
            np.testing.assert_array_equal(sum(map(coco.annToMask, objects)), mask)
    assert sum(row["corrected"] for row in rows.values()) == 1


def test_webdataset_reads_photos_that_line_up_with_their_masks(made, disk):
    popout.export(made.path, disk.path, format="webdataset", shard_size=3)
    assert names(disk) == {"000000.tar", "000001.tar"}
    shards = webdataset.WebDataset(f"{disk.path}/{{000000..000001}}.tar", shardshuffle=False)
    samples = {json.loads(sample["json"])["path"]: sample for sample in shards}
    assert len(samples) == 4
    assert samples["two.jpg"]["jpg"] == jpeg()
    assert decode(samples["two.jpg"]["mask.png"]).mode == "L"
    assert decode(samples["rotated.jpg"]["crop_1x1.jpg"]).size == (240, 240)
    assert np.abs(np.asarray(decode(samples["rotated.jpg"]["jpg"]), int) - photo()).mean() < 6


def test_a_csv_has_the_failures_and_no_formula(made, bucket):
    assert command("export", made, bucket / "a.csv").stdout == "5 rows exported.\n"
    text = (bucket / "a.csv").read().decode("utf-8-sig")
    rows = {row["path"]: row for row in csv.DictReader(io.StringIO(text))}
    assert (rows["broken.jpg"]["error"], rows["'=1+1.jpg"]["width"]) == ("empty file", "320")
    assert json.loads(rows["two.jpg"]["objects"])[1]["x0"] == 270


def test_where(made, disk):
    def count(where):
        return popout.export(made.path, (disk / f"{len(names(disk))}.json").path, where=where)

    assert [count("len(objects) = 2 AND corrected"), count("x0 IS NULL"), count("false")] == [
        1,
        1,
        0,
    ]
    assert json.loads((disk / "2.json").read())["images"] == []
    for where in ("colour = 1", "path IN (FROM read_text('/etc/hostname') SELECT content)"):
        with pytest.raises(popout.PopoutError, match="cannot use --where"):
            count(where)


@pytest.mark.parametrize(("kind", "name"), [("coco", "a.json"), ("webdataset", "shards")])
def test_a_failed_export_leaves_nothing(made, disk, bucket, kind, name):
    out = copy(made, disk / "out")
    (out / "masks/two.jpg.png").write(encode(painted(), "PNG"))
    for place in (disk / "exports", bucket):
        with pytest.raises(popout.PopoutError, match=r"two\.jpg: its mask was edited"):
            popout.export(out.path, str(place / name), format=kind, shard_size=1)
        assert not names(place)


def test_nothing_is_replaced(made, disk):
    for name, dest, kind in (("a.csv", "a.csv", None), ("shards/mine.tar", "shards", "webdataset")):
        (disk / name).write(b"mine")
        with pytest.raises(popout.PopoutError, match="Choose another"):
            popout.export(made.path, (disk / dest).path, format=kind)
        assert (disk / name).read() == b"mine"
