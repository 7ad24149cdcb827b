"""Finished pictures: their frames, formats and names, and several renditions in one run."""

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image

import popout
from popout.storage.tables import read_table, write_table
from popout.store.schema import with_columns
from tests.support.photos import decode, encode, jpeg, painted, photo
from tests.support.runs import contents, fill, names, results, run

pytestmark = pytest.mark.usefixtures("warm")

RENDITIONS = """
[shop]
canvas = "400x400"
background = "white"
format = "jpg"

[thumb]
trim = true
size = 100
format = "webp"

[banner]
crop = "3:1"
crop-size = 90
"""


def cutout(disk, **options):
    run(fill(disk / "in", 1), disk / "out", write="mask,cutout", **options)
    (row,) = results(disk / "out", whole=False).values()
    assert names(disk / "out/cutouts") == {row["cutout"].removeprefix("cutouts/")}
    return decode((disk / "out" / row["cutout"]).read())


def catalogue(disk, *keys):
    fill(disk, len(keys))
    lines = [f'{number:04}.jpg,"{key}"' for number, key in enumerate(keys)]
    (disk / "list.csv").write("\n".join(["path,key", *lines]).encode())
    return disk / "list.csv"


def set_column(out, name, value):
    """Change the only row, as another model or release would have made it."""
    (file,) = (out / "results" / it.path for it in (out / "results").files())
    rows = read_table(file)
    write_table(file, with_columns(rows, **{name: pa.array([value], rows.field(name).type)}))


def named(source, out, **options):
    return run(source, out, write="cutout", **{"name": "{key}"} | options)


def test_a_trimmed_cutout_is_the_whole_one_without_its_margins(disk):
    whole = cutout(disk)
    np.testing.assert_array_equal(cutout(disk, trim=True), whole.crop(whole.getbbox()))


def test_a_corrected_subject_is_centred_at_its_fill(disk):
    cutout(disk)
    (disk / "out/masks/0000.jpg.png").write(encode(painted((100, 60, 220, 120)), "PNG"))
    assert cutout(disk, canvas="200x100", fill="50%").getbbox() == (50, 25, 150, 75)


@pytest.mark.parametrize(("kind", "mode"), [("jpeg", "RGB"), ("webp", "RGBA"), ("AVIF", "RGBA")])
def test_another_format_replaces_the_file(disk, kind, mode):
    white = Image.new("RGBA", (320, 240), "white")
    expected = np.asarray(Image.alpha_composite(white, cutout(disk)), int)
    image = cutout(disk, format=kind, quality=90)
    assert (image.format, image.mode) == (kind.upper(), mode)
    assert np.abs(Image.alpha_composite(white, image.convert("RGBA")) - expected).mean() < 3


def test_backgrounds(disk):
    behind = np.asarray(cutout(disk))[..., 3] == 0
    (disk / "wall.png").write(encode(Image.new("RGB", (9, 5), "teal"), "PNG"))
    wall = np.asarray(cutout(disk, background=(disk / "wall.png").path))
    assert (wall[behind] == (0, 128, 128, 255)).all()
    blur = np.asarray(cutout(disk, background="blur"))[behind]
    assert blur.mean(0) == pytest.approx([*np.asarray(photo())[behind].mean(0), 255], abs=8)
    assert np.abs(blur[:, :3] - np.asarray(photo(), int)[behind]).mean() > 5


def test_a_background_picture_counts_by_its_bytes_and_outlasts_its_file(disk):
    for colour in ("teal", "red"):
        (disk / "wall.png").write(encode(Image.new("RGB", (9, 5), colour), "PNG"))
        image = cutout(disk, background=(disk / "wall.png").path)
    assert image.getpixel((319, 0)) == (255, 0, 0, 255)
    (disk / "wall.png").remove()
    (disk / "in/0000.jpg").write(jpeg(5))
    run(disk / "in", disk / "out")
    assert decode((disk / "out/cutouts/0000.jpg.png").read()).getpixel((324, 0))[:3] == (255, 0, 0)


def test_a_changed_rendition_redoes_only_itself(disk):
    source, out, file = fill(disk / "in", 1), disk / "out", disk / "outputs.toml"
    file.write(RENDITIONS.encode())
    run(source, out, outputs=file.path)
    files = {it["name"]: it["file"] for it in results(out)["0000.jpg"]["renditions"]}
    images = {name: decode((out / it).read()) for name, it in files.items()}
    assert files["shop"] == "renditions/shop/0000.jpg.jpg"
    found = {name: (it.format, max(it.size)) for name, it in images.items()}
    assert found == {"shop": ("JPEG", 400), "thumb": ("WEBP", 100), "banner": ("JPEG", 90)}
    assert run(source, out, outputs=file.path).computed == 0

    before = {it.path: it.version for it in out.files() if it.path.startswith(("masks", "rend"))}
    file.write(RENDITIONS.replace("100", "50").encode())
    run(source, out, outputs=file.path)
    assert [name for name, it in before.items() if (out / name).stat().version != it] == [
        files["thumb"]
    ]
    assert len(results(out)["0000.jpg"]["renditions"]) == 3


def test_names_follow_their_keys_and_never_leave_the_folder(disk, bucket):
    named(catalogue(disk, "A-007", "../../up", "..", "a:b"), bucket, format="jpg")
    safe = {"_._.._up.jpg", "_..jpg", "a_b.jpg"}
    assert names(bucket / "cutouts") == safe | {"A-007.jpg"}
    assert named(catalogue(disk, "A-008", "../../up", "..", "a:b"), bucket, format="jpg").ok == 4
    assert names(bucket / "cutouts") == safe | {"A-008.jpg"}
    assert results(bucket)["0000.jpg"]["cutout"] == "cutouts/A-008.jpg"
    run(disk / "list.csv", bucket, write="cutout")
    assert names(bucket / "cutouts") == {f"000{number}.jpg.png" for number in range(4)}


@pytest.mark.parametrize(
    ("keys", "message"),
    [(("a", "A"), "0000.jpg and 0001.jpg would both"), (("a", ""), "0001.jpg has no key")],
)
def test_names_that_cannot_be_given_are_an_error_before_any_work(disk, keys, message):
    with pytest.raises(popout.PopoutError, match=message):
        named(catalogue(disk, *keys), disk / "out")
    assert not names(disk / "out/cutouts")


def test_a_name_never_takes_another_rows_file_or_the_users(disk):
    out = disk / "out"
    (out / "cutouts/b.png").write(b"mine")
    assert named(catalogue(disk, "a", "b"), out).diverted == 1
    before = contents(out / "cutouts")
    assert before["b.png"] == b"mine"
    (disk / "list.csv").write(b"path,key\n0001.jpg,a\n")
    with pytest.raises(popout.PopoutError, match=r"a file of 0000.jpg.\n.*--prune"):
        named(disk / "list.csv", out)
    assert contents(out / "cutouts") == before
    named(disk / "list.csv", out, prune=True)
    assert results(out)["0001.jpg"]["cutout"] == "cutouts/a.png"


def test_credits_are_carried_only_when_asked_for(disk):
    tags = Image.Exif()
    tags[0x8298] = "The owner"
    (disk / "in/a.jpg").write(encode(photo(), exif=tags))
    for credits in (False, True):
        run(disk / "in", disk / "out", write="cutout,crop", crop="1:1", credits=credits)
        for name in ("cutouts/a.jpg.png", "crops/1x1/a.jpg.jpg"):
            assert (b"The owner" in (disk / "out" / name).read()) == credits


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"write": "mask", "trim": True}, "--trim needs --write cutout"),
        ({"write": "mask", "format": "jpg"}, "--format needs"),
        ({"format": "gif"}, "--format is one of"),
        ({"quality": 80}, "--quality needs --format"),
        ({"format": "jpg", "quality": 0}, "from 1 to 100"),
        ({"fill": "80%"}, "--fill needs --canvas"),
        ({"canvas": "9x9", "fill": "120%"}, "--fill is a share"),
        ({"canvas": "0x9"}, "--canvas is"),
        ({"name": "{key.__class__}"}, "--name is text"),
        ({"name": "fixed"}, "--name is text"),
        ({"name": "../{stem}"}, "cannot lead out"),
        ({"background": __file__}, "cannot use .* as a background"),
    ],
)
def test_settings_that_cannot_be_met_are_refused(disk, options, message):
    with pytest.raises(popout.PopoutError, match=message):
        run(disk / "in", disk / "out", **{"write": "cutout"} | options)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("trim = true", r"a \[table\]"),
        ("[a]\ncolour = 'red'", r"in \[a\].*colour"),
        ("['../a']", "names a folder"),
        ("[a]\n[A]", "only in case"),
        ("[a]\ncrop = '1:1'\ntrim = true", r"\[a\]: trim is for cut-outs"),
        ("[a", "cannot use"),
    ],
)
def test_a_bad_file_of_renditions_is_refused(disk, text, message):
    (disk / "outputs.toml").write(text.encode())
    with pytest.raises(popout.PopoutError, match=message):
        run(disk / "in", disk / "out", outputs=(disk / "outputs.toml").path)


def test_stored_faces_place_later_crops_and_outlast_a_correction(disk):
    source, out = fill(disk / "in", 1), disk / "out"
    run(source, out)
    face = {"x0": 280, "y0": 20, "x1": 310, "y1": 60}
    set_column(out, "faces", [face])
    for aspect in ("1:2", "1:3"):
        run(source, out, crop=aspect)
        row = results(out)["0000.jpg"]
        assert (row["faces"], row["focal_x"], row["focal_y"]) == ([face], 295, 40)
        assert all(it["x1"] >= 310 and it["cuts_face"] is False for it in row["crops"])
        (out / row["mask"]).write(encode(painted((10, 10, 90, 90)), "PNG"))
    assert row["corrected"]
    (source / "0000.jpg").write(jpeg(3))
    run(source, out)
    assert results(out)["0000.jpg"]["faces"] != [face]


def test_a_stored_window_moves_only_with_its_file(disk):
    source, out = fill(disk / "in", 1), disk / "out"
    run(source, out, write="mask,crop", crop="1:2")
    (placed,) = results(out)["0000.jpg"]["crops"]
    earlier = placed | {"x0": 200, "x1": 320}
    set_column(out, "crops", [earlier])
    run(source, out, write="mask,cutout")
    assert results(out)["0000.jpg"]["crops"] == [earlier]
    (out / placed["file"]).remove()
    run(source, out, write="mask,crop", crop="1:2")
    assert results(out)["0000.jpg"]["crops"] == [placed]
