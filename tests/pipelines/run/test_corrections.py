"""An edited mask is data: rows follow it, and it outlasts all but a change of its photo."""

import numpy as np
import pytest
from PIL import Image

import popout
from tests.support.photos import decode, encode, jpeg, painted, photo
from tests.support.runs import box, command, contents, copy, fill, names, results, run, touch

pytestmark = pytest.mark.usefixtures("warm")

BOX, MASK = (270, 20, 310, 60), "masks/0000.jpg.png"
CORRECTION = encode(painted(BOX), "PNG")
EVERYTHING = {"write": "mask,cutout,crop", "crop": "1:2"}


def assert_corrected(out, correction=CORRECTION):
    rows = results(out)
    row = rows.pop("0000.jpg")
    assert (out / MASK).read() == correction
    assert (row["corrected"], box(row), row["mask"], row["confidence"]) == (True, BOX, MASK, 1)
    assert not any(other["corrected"] for other in rows.values())
    return row


@pytest.fixture
def folders(disk):
    """SOURCE, and an OUT with a correction that no run has seen yet."""
    run(fill(disk / "in", 2), disk / "out", **EVERYTHING)
    (disk / "out" / MASK).write(CORRECTION)
    return disk / "in", disk / "out"


def test_a_plain_run_remakes_the_row_the_crops_and_the_cutout(place):
    source, out = fill(place / "in", 2), place / "out"
    run(source, out, **EVERYTHING)
    run(source, out, masks_in_rows=True)
    before = (out / "crops/1x2/0000.jpg.jpg").read()
    (out / MASK).write(CORRECTION)

    summary = run(source, out)

    assert (summary.computed, summary.corrected, popout.status(str(out)).corrected) == (1, 1, 1)
    row = assert_corrected(out)
    assert decode((out / row["cutout"]).read()).getchannel("A").getbbox() == BOX
    assert decode(row["mask_png"]).getbbox() == BOX
    assert row["crops"][0]["x0"] == 200
    assert (out / row["crops"][0]["file"]).read() != before
    again = run(source, out)
    assert (again.computed, again.corrected) == (0, 1)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "LA", "P", "1", "16-bit"])
def test_it_is_read_as_an_editor_saves_it(folders, mode):
    deep = Image.fromarray(np.asarray(painted(), np.uint16) * 257)
    saved = encode(deep if mode == "16-bit" else painted().convert(mode), "PNG")
    (folders[1] / MASK).write(saved)
    run(*folders)
    assert_corrected(folders[1], saved)


def lose(*folders):
    return lambda out: [(out / folder).remove_files() for folder in folders]


@pytest.mark.parametrize("seen", [False, True], ids=["unseen", "seen"])
@pytest.mark.parametrize(
    ("event", "options"),
    [
        (lambda out: touch(out.parent / "in/0000.jpg"), {}),
        (lose("results"), {}),
        (lose(".state"), {}),
        (lose("results", ".state"), {}),
        (lose(), {"model": "fast", "overwrite": True}),
        (lose(), {"model": "fast", "keep_old_rows": True}),
        (lose(), {"overwrite": True, "write": "none"}),
    ],
    ids=["touch", "results", "state", "both", "overwrite", "new model", "no masks"],
)
def test_it_outlasts(folders, seen, event, options):
    source, out = folders
    if seen:
        run(source, out)
    event(out)
    assert run(source, out, **options).set_aside == 0
    assert_corrected(out)


def test_it_outlasts_a_copy_of_source_and_of_out(folders, disk):
    source, out = copy(folders[0], disk / "in2"), copy(folders[1], disk / "out2")
    assert run(source, out, source_moved=True).computed == 1
    assert_corrected(out)
    assert run(source, copy(out, disk / "out3")).computed == 0
    assert_corrected(disk / "out3")


def test_another_models_mask_is_a_correction_too(folders, disk):
    source, out = folders
    run(source, disk / "other", model="fast")
    (out / MASK).write(theirs := (disk / "other" / MASK).read())
    touch(source / "0000.jpg")
    assert run(source, out).corrected == 1
    (out / "results").remove_files()
    assert run(source, out, overwrite=True).corrected == 1
    assert (out / MASK).read() == theirs


@pytest.mark.parametrize("first", [None, "run", "lose results", "prune"])
def test_it_is_set_aside_when_the_photo_changes(folders, first):
    source, out = folders
    if first == "prune":
        (source / "0000.jpg").remove()
    if first:
        run(source, out, prune=first == "prune")
    if first == "lose results":
        (out / "results").remove_files()
    (source / "0000.jpg").write(encode(photo().rotate(180)))

    summary = run(source, out)

    assert (summary.set_aside, summary.corrected) == (1, 0)
    assert list(contents(out / "set-aside").values()) == [CORRECTION]
    expected = popout.load().predict((source / "0000.jpg").read())
    assert box(results(out)["0000.jpg"]) == expected.box
    np.testing.assert_array_equal(decode((out / MASK).read()), expected.mask)


@pytest.mark.parametrize("undo", ["delete", "restore"])
def test_undoing_it_brings_back_the_models_row(disk, undo):
    source, out = fill(disk / "in", 1), disk / "out"
    run(source, out, **EVERYTHING)
    before, row = contents(out / "cutouts") | contents(out / "masks"), results(out)["0000.jpg"]
    (out / MASK).write(CORRECTION)
    run(source, out)
    (out / MASK).remove() if undo == "delete" else (out / MASK).write(before["0000.jpg.png"])
    run(source, out)
    assert results(out)["0000.jpg"] | {"run": 1, "finished_at": row["finished_at"]} == row


@pytest.mark.parametrize("corrected_before", [False, True])
@pytest.mark.parametrize(
    ("unusable", "reason"),
    [
        (encode(painted(size=(400, 300)), "PNG"), "it is 400x300, not 320x240"),
        (CORRECTION[:90], "truncated"),
        (b"", "empty file"),
    ],
    ids=["size", "cut", "empty"],
)
def test_an_unusable_one_is_named_and_changes_nothing(disk, corrected_before, unusable, reason):
    source, out = fill(disk / "in", 1), disk / "out"
    run(source, out, **EVERYTHING)
    if corrected_before:
        (out / MASK).write(CORRECTION)
        run(source, out)
    (out / MASK).write(unusable)

    def visible():
        return [contents(out / part) for part in ("results", "masks", "cutouts", "crops")]

    before = visible()
    for _ in range(2):
        summary = run(source, out, **EVERYTHING)
        (named,) = summary.unusable_corrections
        assert named.startswith(f"{MASK}: {reason}")
        assert popout.status(str(out)).unusable_corrections == [named]
        assert (summary.ok, summary.computed, visible()) == (1, 0, before)

    (out / MASK).write(CORRECTION)
    assert run(source, out).unusable_corrections == []
    assert_corrected(out)


def test_the_commands_name_what_became_of_the_users_masks(folders):
    source, out = folders
    (out / "masks/0001.jpg.png").write(CORRECTION)
    for printed in (command("run", source, out).stdout, command("status", out).stdout):
        assert "1 corrected" in printed
        assert "masks/0001.jpg.png: it is 320x240, not 321x240" in printed
    (source / "0000.jpg").write(jpeg(7))
    assert f"1 of your masks moved to {out}/set-aside" in command("run", source, out).stdout
    assert len(names(out / "set-aside")) == 1


def test_a_moved_photo_of_the_same_size_is_checked_for_its_correction(disk):
    for folder, angle in (("old", 0), ("new", 180)):
        (disk / folder / "0000.jpg").write(encode(photo().rotate(angle), "BMP"))
    touch(disk / "new/0000.jpg")
    run(disk / "old", disk / "out")
    (disk / "out" / MASK).write(CORRECTION)
    run(disk / "old", disk / "out")
    assert run(disk / "new", disk / "out", source_moved=True).set_aside == 1
