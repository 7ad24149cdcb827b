"""OUT folders of format 1, as 0.3.0 wrote them."""

import io

import pyarrow.parquet as pq
import pytest

import popout
from popout.ops.png import encode_png
from popout.store import lease
from tests.support.photos import decode, encode, jpeg, painted
from tests.support.runs import box, contents, names, results, run, touch

pytestmark = pytest.mark.usefixtures("warm")

FAILURES = {"empty file": 1, "damaged archive": 1, "missing": 1}
BOX = (90, 10, 120, 40)
CORRECTION = encode(painted(BOX, (128, 96)), "PNG")
EVERYTHING = {"write": "mask,cutout,crop", "crop": "1:1"}


@pytest.fixture
def root(unpack, monkeypatch):
    monkeypatch.setattr(lease, "LEASE_TTL_S", 0.1)
    root = unpack("outputs")
    for out in ("finished", "interrupted"):
        record = root / out / "run.json"
        record.write_json(record.read_json() | {"source": str(root / "photos")})
    return root


def pictures(out):
    return [contents(out / part) for part in ("masks", "cutouts", "crops")]


def holds(new, old):
    """Whether a value has all that an older one had. What it has besides, in its lists, is null."""
    if isinstance(old, list):
        nulls = (dict.fromkeys(item) | before for item, before in zip(new, old, strict=True))
        return new == list(nulls)
    if isinstance(old, dict):
        return all(holds(new[name], value) for name, value in old.items())
    return new == old


def test_a_finished_out_opens_whole_and_needs_no_work(root):
    out = root / "finished"
    rows, before, everything = results(out), pictures(out), contents(out)
    state = popout.status(out.path)
    assert (state.state, state.ok, state.failures) == ("finished", 5, FAILURES)
    assert b"photo not available" not in (root / popout.report(out.path, "a.html")[-6:]).read()
    assert contents(out) == everything

    summary = run(root / "photos", out, **EVERYTHING)

    assert (summary.computed, summary.ok, summary.failures) == (0, 5, FAILURES)
    assert (summary.corrected, summary.passed_over, summary.vanished) == (0, 1, 0)
    assert pictures(out) == before
    for path, row in results(out).items():
        assert row["corrected"] is False
        assert row["status"] == "failed" or holds(row, rows[path])
    assert (out / "run.json").read_json()["format"] == 2


def test_an_interrupted_out_is_finished(root):
    out = root / "interrupted"
    state = popout.status(out.path)
    assert (state.ok, state.remaining) == (2, 7)
    summary = run(root / "photos", out, **EVERYTHING)
    assert (summary.computed, summary.ok, summary.corrected, summary.diverted) == (6, 5, 0, 0)
    assert names(out / "masks") == names(root / "finished/masks")
    assert results(out).keys() == results(root / "finished").keys()


@pytest.mark.parametrize("out", ["finished", "interrupted"])
@pytest.mark.parametrize("event", ["none", "touch", "lost results", "overwrite"])
def test_a_mask_that_was_edited_there_is_a_correction(root, out, event):
    out = root / out
    (out / "masks/a.jpg.png").write(CORRECTION)
    if event == "touch":
        touch(root / "photos/a.jpg")
    if event == "lost results":
        (out / "results").remove_files()
        (out / ".state/journal").remove_files()

    summary = run(root / "photos", out, overwrite=event == "overwrite", **EVERYTHING)

    row = results(out)["a.jpg"]
    assert (summary.corrected, summary.diverted, row["corrected"], box(row)) == (1, 0, True, BOX)
    assert (out / "masks/a.jpg.png").read() == CORRECTION
    assert decode((out / "cutouts/a.jpg.png").read()).getchannel("A").getbbox() == BOX


def test_such_a_correction_is_set_aside_if_its_photo_has_changed(root):
    (root / "finished/masks/a.jpg.png").write(CORRECTION)
    (root / "photos/a.jpg").write(jpeg())
    assert run(root / "photos", root / "finished").set_aside == 1
    assert list(contents(root / "finished/set-aside").values()) == [CORRECTION]


def test_popouts_encoder_alone_does_not_make_a_mask_its_own(root):
    import numpy as np

    (root / "finished/masks/a.jpg.png").write(encode_png(np.asarray(decode(CORRECTION))))
    earlier = root / "finished/masks/b.jpg.png"  # As releases before 0.3.0 encoded it.
    earlier.write(encode(decode(earlier.read()), "PNG", compress_level=1))
    run(root / "photos", root / "finished")
    rows = results(root / "finished")
    assert (rows["a.jpg"]["corrected"], rows["b.jpg"]["corrected"]) == (True, False)


def test_overwrite_removes_its_files_but_not_retouched_ones(root):
    out = root / "finished"
    retouched = {"cutouts/a.jpg.png": CORRECTION, "crops/1x1/b.jpg.jpg": jpeg()}
    for name, data in retouched.items():
        (out / name).write(data)
    run(root / "photos", out, overwrite=True, write="none")
    assert {name: data for name, data in contents(out).items() if name[-1] == "g"} == retouched


def test_two_rows_that_shared_a_file_on_a_folding_volume_get_their_own(root):
    out, file = root / "finished", root / "finished/results/part-00000-of-00001.parquet"
    table = pq.read_table(io.BytesIO(file.read()))
    rows = [
        row | {"path": "A.jpg", "mask": "masks/a.jpg.png", "cutout": "cutouts/a.jpg.png"}
        if row["path"] == "b.jpg"
        else row
        for row in table.to_pylist()
    ]
    pq.write_table(table.from_pylist(rows, table.schema), file.path)
    root.fs.mv((root / "photos/b.jpg").path, (root / "photos/A.jpg").path)
    assert run(root / "photos", out, **EVERYTHING).corrected == 0
    assert [results(out)[name]["width"] for name in ("a.jpg", "A.jpg")] == [128, 129]


def test_rows_of_urls_keep_their_paths(root, web):
    """Format 1 numbered URLs that differ in a token, and left most of an Azure signature."""
    file = root / "finished/results/part-00000-of-00001.parquet"
    table, signed = pq.read_table(io.BytesIO(file.read())), f"{web}/z.jpg?sv=2024-11-04&se=x"
    paths = {"k11": f"{web}/get", "k12": f"{web}/get~2", "k13": signed}
    (template,) = (row for row in table.to_pylist() if row["path"] == "a.jpg")
    template |= {"input_size": 0, "input_version": "", "mask": None, "cutout": None}
    template |= {"crops": [], "products": "{}"}
    rows = [template | {"path": path, "key": key} for key, path in paths.items()]
    pq.write_table(table.from_pylist(rows, table.schema), file.path)
    lines = ["id,url", f"k12,{web}/get?token=12", f"k11,{web}/get?token=11", f"k13,{signed}&sig=13"]
    (root / "list.csv").write("\n".join(lines).encode())
    record = root / "finished/run.json"
    record.write_json(record.read_json() | {"source": str(root / "list.csv")})

    assert run(root / "list.csv", root / "finished").vanished == 0

    found = {row["key"]: (path, row["width"]) for path, row in results(root / "finished").items()}
    assert found == {key: (path, 320 + int(key[1:])) for key, path in paths.items()}
