"""popout replaces or deletes only bytes that it wrote, and only when SOURCE can be read."""

import errno
import os

import pytest

import popout
from popout import PopoutError
from popout.store.journal import Journal
from tests.support.photos import decode, encode, jpeg, painted, photo
from tests.support.runs import contents, copy, fill, names, results, run

pytestmark = pytest.mark.usefixtures("warm")

EVERYTHING = {"write": "mask,cutout,crop", "crop": "1:1"}


def test_the_users_own_files_in_out_survive_every_flag(place):
    source = fill(place / "images", 4)
    mine = {
        "masks/0000.jpg.png": encode(painted(), "PNG"),
        "masks/0001.jpg.png": b"not even a picture",
        "masks/0002.jpg.png": popout.load("fast").predict(jpeg(2)).cutout_png(),
        "cutouts/0000.jpg.png": encode(photo(), "PNG"),
        "crops/1x1/0001.jpg.jpg": jpeg(),
        "report.html": b"<html>mine</html>",
    }
    for name, data in mine.items():
        (place / name).write(data)

    summary = run(source, place, **EVERYTHING)
    assert (summary.ok, summary.corrected, summary.diverted) == (4, 1, 3)
    rows = results(place)
    assert rows["0001.jpg"]["mask"] is None
    assert decode((place / rows["0000.jpg"]["cutout"]).read()).mode == "RGBA"

    run(source, place, overwrite=True, **EVERYTHING)
    run(source, place, background="red", **EVERYTHING)
    source.remove_files(["0000.jpg", "0001.jpg", "0002.jpg"])
    run(source, place, prune=True, force=True)
    with pytest.raises(PopoutError, match="not a report"):
        popout.report(str(place))
    assert {name: (place / name).read() for name in mine} == mine
    assert names(place / "cutouts") == {"0000.jpg.png", "0003.jpg.png"}


def test_a_retouched_cutout_is_kept_and_a_new_one_goes_beside_it(disk):
    source, out = fill(disk / "in", 1), disk / "out"
    run(source, out, write="cutout")
    (out / "cutouts/0000.jpg.png").write(retouched := encode(photo(), "PNG"))
    assert run(source, out, write="cutout").computed == 0
    assert run(source, out, write="cutout", background="blue").diverted == 1
    assert (out / "cutouts/0000.jpg.png").read() == retouched
    blue = decode((out / results(out)["0000.jpg"]["cutout"]).read())
    assert blue.getpixel((319, 0)) == (0, 0, 255, 255)


def test_only_a_report_as_popout_wrote_it_is_replaced(disk):
    source, out = fill(disk / "in", 1), disk / "out"
    run(source, out)
    assert popout.report(out.path) == popout.report(out.path)
    run(source, out, overwrite=True)
    assert not (out / "report.html").exists()
    page = out / os.path.basename(popout.report(out.path))
    page.write(annotated := page.read().replace(b"<h2>", b"<h2>Mine: "))
    run(source, out, overwrite=True)
    assert page.read() == annotated


def test_results_with_a_column_of_the_users_are_not_replaced(disk):
    import pandas

    run(fill(disk / "in", 1), disk / "out")
    (file,) = (disk / "out/results" / name for name in names(disk / "out/results"))
    pandas.read_parquet(file.path).assign(approved=True).to_parquet(file.path)
    with pytest.raises(PopoutError, match="other columns"):
        run(disk / "in", disk / "out", overwrite=True)
    assert pandas.read_parquet(file.path)["approved"].all()


@pytest.mark.parametrize("name", ["cat.jpg", "no-extension"])
@pytest.mark.parametrize("copied", [0, 4000])
def test_a_photo_that_is_being_copied_again_keeps_its_files(place, name, copied):
    source, out = fill(place / "in", 1), place / "out"
    (source / name).write(jpeg(5))
    run(source, out, **EVERYTHING)
    before = [contents(out / part) for part in ("masks", "cutouts", "crops")]

    (source / name).write(jpeg(5)[:copied])
    assert run(source, out).ok == 1
    assert [contents(out / part) for part in ("masks", "cutouts", "crops")] == before

    (source / name).write(jpeg(5))
    assert run(source, out).ok == 2
    row = results(out)[name]
    assert (row["cutout"], row["crops"][0]["file"]) == (
        f"cutouts/{name}.png",
        f"crops/1x1/{name}.jpg",
    )


def kept(out):
    return {name: data for name, data in contents(out).items() if not name.startswith(".state")}


@pytest.mark.parametrize("flag", ["prune", "overwrite"])
@pytest.mark.parametrize("kind", ["manifest", "mount point"])
def test_nothing_is_removed_while_the_drive_is_away(disk, kind, flag):
    drive, out = fill(disk / "drive", 3), disk / "out"
    (disk / "list.txt").write("\n".join(f"drive/{name}" for name in names(drive)).encode())
    source = disk / "list.txt" if kind == "manifest" else drive
    run(source, out)
    before = kept(out)
    drive.remove_files()
    (drive / "NOT-MOUNTED.md").write(b"Mount the drive here.")
    with pytest.raises(PopoutError, match="Nothing was removed"):
        run(source, out, force=True, **{flag: True})
    assert kept(out) == before


@pytest.mark.parametrize("flag", ["prune", "overwrite"])
@pytest.mark.parametrize("source", ["in", "in/*/*.jpg", "in/**/*.jpg", "list.txt"])
def test_a_dangling_folder_link_is_not_a_vanished_folder(disk, tmp_path, source, flag):
    fill(disk / "in/here", 2), fill(disk / "drive", 1)
    (tmp_path / "in/linked").symlink_to(tmp_path / "drive")
    (disk / "list.txt").write(b"in/here/0000.jpg\nin/here/0001.jpg\nin/linked/0000.jpg")
    assert run(disk / source, disk / "out").ok == 3
    (tmp_path / "drive").rename(tmp_path / "away")
    with pytest.raises(PopoutError, match=r"linked.* cannot be listed"):
        run(disk / source, disk / "out", **{flag: True})
    assert len(results(disk / "out")) == 3


@pytest.mark.parametrize("source", ["in", "in/2*/*.jpg"])
def test_an_unreadable_folder_is_not_a_vanished_one(disk, monkeypatch, source):
    fill(disk / "in/2025", 2), fill(disk / "in/2026", 1)
    run(disk / source, disk / "out")
    scandir = os.scandir

    def locked(path):  # Permissions do not bind the root user.
        if str(path).rstrip("/").endswith("in/2026"):
            raise PermissionError(errno.EACCES, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", locked)
    with pytest.raises(PopoutError, match="2026/ cannot be listed"):
        run(disk / source, disk / "out", prune=True)
    assert len(results(disk / "out")) == 3


def test_pruning_more_than_half_asks_for_force(disk):
    source, out = fill(disk / "in", 3), disk / "out"
    run(source, out)
    before = kept(out)
    source.remove_files(["0001.jpg", "0002.jpg"])
    with pytest.raises(PopoutError, match=r"(?s)2 of 3 rows.*--force"):
        run(source, out, prune=True)
    assert kept(out) == before
    assert run(source, out, prune=True, force=True).vanished == 2
    assert names(out / "masks") == {"0000.jpg.png"}


@pytest.mark.parametrize("overwrite", [False, True])
def test_files_that_a_cut_off_run_left_without_rows_are_popouts(place, monkeypatch, overwrite):
    source, out = fill(place / "in", 2), place / "out"
    with monkeypatch.context() as patch:
        patch.setattr(Journal, "append", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            run(source, out, **EVERYTHING)
    assert len(names(out / "masks")) == 2
    (out / "masks/0000.jpg.png").write(correction := encode(painted(), "PNG"))

    summary = run(source, out, model="fast", overwrite=overwrite, keep_old_rows=True)

    assert (summary.corrected, summary.diverted) == (1, 0)
    assert (out / "masks/0000.jpg.png").read() == correction
    assert results(out)["0001.jpg"]["model"] == "fast"
    assert bool(names(out / "cutouts")) != overwrite


def test_a_copied_out_is_checked_once_and_stays_popouts(disk, caplog):
    run(fill(disk / "in", 2), disk / "out", **EVERYTHING)
    out = copy(disk / "out", disk / "copy")
    caplog.set_level("DEBUG", "popout")
    assert [run(disk / "in", out).computed for _ in range(2)] == [0, 0]
    assert [line[:6] for line in caplog.messages if "need work" in line] == ["2 of 2", "0 of 2"]
    assert results(out) == results(disk / "out")
    run(disk / "in", out, overwrite=True, write="none")
    assert not any(names(out / part) for part in ("masks", "cutouts", "crops"))


def test_training_leaves_the_users_network_alone(disk):
    (disk / "out/model.onnx").write(b"mine")
    with pytest.raises(PopoutError, match=r"model\.onnx is not popout's"):
        popout.train_rst(disk.path, (disk / "out").path)


@pytest.mark.parametrize("overwrite", [False, True])
def test_masks_from_another_out_survive_a_cut_off_run(disk, monkeypatch, overwrite):
    source, out = fill(disk / "in", 2), disk / "out"
    run(source, disk / "other", model="fast")
    theirs = contents(copy(disk / "other/masks", out / "masks"))
    with monkeypatch.context() as patch:
        patch.setattr(Journal, "append", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            run(source, out)
    assert run(source, out, overwrite=overwrite).diverted == 2
    assert theirs.items() <= contents(out / "masks").items()
