"""Each row stays the row of its own input, whatever becomes of the source or of OUT's records."""

import unicodedata

import pyarrow as pa
import pytest

import popout
from popout import PopoutError
from popout.storage.tables import write_table
from tests.support.archives import tar
from tests.support.photos import encode, jpeg, painted
from tests.support.runs import contents, fill, names, results, run

pytestmark = pytest.mark.usefixtures("warm")


def by_key(out, column="width"):
    rows = results(out).values()
    assert len({row["key"] for row in rows}) == len(rows)
    return {row["key"]: row[column] for row in rows}


def write_list(file, entries):
    file.write("\n".join(["id,url", *(f"{key},{url}" for key, url in entries.items())]).encode())
    return file


@pytest.mark.parametrize("secret", ["token", "sig"])
@pytest.mark.parametrize("first", [[11], [11, 12]])
def test_urls_that_differ_only_in_a_secret_keep_their_own_rows(disk, web, secret, first):
    def listed(numbers):
        urls = {f"k{number}": f"{web}/get?{secret}={number}" for number in numbers}
        return write_list(disk / "list.csv", urls)

    run(listed(first), disk / "out")
    paths = by_key(disk / "out", "path")
    summary = run(listed([13, *first]), disk / "out")
    assert (summary.computed, summary.vanished) == (1, 0)
    assert by_key(disk / "out") == {f"k{number}": 320 + number for number in [13, *first]}
    assert paths.items() <= by_key(disk / "out", "path").items()
    assert f"{secret}=" not in str(results(disk / "out"))

    assert run(listed([13]), disk / "out").computed == 0
    assert by_key(disk / "out")["k13"] == 333


@pytest.mark.parametrize(
    ("query", "fetched_again"),
    [("X-Amz-Signature={}", 0), ("sv=2024-11-04&se={0}&sig={0}", 0), ("token={}", 1)],
)
def test_a_renewed_signature_is_the_same_object(disk, web, query, fetched_again):
    for secret in (1, 2):
        manifest = write_list(disk / "list.csv", {"a": f"{web}/a.jpg?{query.format(secret)}"})
        summary = run(manifest, disk / "out")
    assert (summary.computed, list(results(disk / "out"))) == (fetched_again, [f"{web}/a.jpg"])


def test_members_with_one_name_keep_their_rows_in_any_order(disk):
    def widths(*numbers):
        members = [("a.jpg", jpeg(number)) for number in numbers]
        (disk / "a.tar").write(tar([*members, ("a.jpg~3", jpeg(9))]))
        computed = run(disk / "a.tar", disk / "out").computed
        return computed, {path: row["width"] - 320 for path, row in results(disk / "out").items()}

    assert widths(0, 1) == (3, {"a.jpg": 0, "a.jpg~4": 1, "a.jpg~3": 9})
    assert widths(2, 1, 0) == (1, {"a.jpg": 0, "a.jpg~4": 1, "a.jpg~5": 2, "a.jpg~3": 9})
    assert widths(2, 1, 5) == (1, {"a.jpg": 5, "a.jpg~4": 1, "a.jpg~5": 2, "a.jpg~3": 9})


@pytest.mark.parametrize("lost", [None, "run.json"])
def test_a_later_run_remembers_the_key_column(disk, lost):
    (fill(disk / "in", 1) / "list.csv").write(b"id,sku,path\n1,A-1,0000.jpg")
    run(disk / "in/list.csv", disk / "out", key_column="sku")
    if lost:
        (disk / "out" / lost).remove()
    assert run(disk / "in/list.csv", disk / "out").computed == 0
    assert by_key(disk / "out") == {"A-1": 320}
    run(disk / "in/list.csv", disk / "out", key_column="id")
    assert by_key(disk / "out") == {"1": 320}


def test_a_key_column_added_to_a_parquet_source_adds_no_row(disk):
    write_table(disk / "a.parquet", pa.table({"sku": ["1", "2"], "image": [jpeg(0), jpeg(1)]}))
    run(disk / "a.parquet", disk / "out")
    summary = run(disk / "a.parquet", disk / "out", key_column="sku")
    assert (summary.computed, summary.vanished) == (0, 0)
    assert by_key(disk / "out") == {"1": 320, "2": 321}
    run(disk / "a.parquet", disk / "fresh", key_column="sku")
    assert by_key(disk / "fresh", "path") == {"1": "1", "2": "2"}


@pytest.mark.parametrize("with_state", [False, True])
def test_new_rows_beat_old_ones_after_the_record_is_lost(place, with_state):
    source, out = fill(place / "in", 1), place / "out"
    for number in range(3):
        (source / "0000.jpg").write(jpeg(number))
        run(source, out)
    (out / "run.json").remove()
    if with_state:
        (out / ".state").remove_files()
    (source / "0000.jpg").write(jpeg(30))
    with pytest.raises(PopoutError, match="--keep-old-rows"):
        run(source, out, model="fast")
    run(source, out)
    assert [(row["width"], row["run"]) for row in results(out).values()] == [(350, 4)]


def test_offsets_follow_a_rewritten_tar(disk):
    members = [("a.jpg", jpeg(0)), ("b.jpg", jpeg(1))]
    for order in (members, members[::-1]):
        (disk / "a.tar").write(archive := tar(order))
        summary = run(disk / "a.tar", disk / "out")
    assert summary.computed == 0
    for name, data in members:
        assert archive[results(disk / "out")[name]["origin_offset"] :].startswith(data)


@pytest.mark.parametrize("together", [True, False])
def test_no_two_files_are_one_on_a_volume_that_folds_names(disk, together):
    composed = "caf\u00e9.jpg"
    photos = [
        "IMG_1.JPG",
        composed,
        "img_1.jpg",
        unicodedata.normalize("NFD", composed),
        "1:2?.jpg",
    ]
    for count in [5] if together else [2, 5]:
        (disk / "a.tar").write(tar([(name, jpeg(n)) for n, name in enumerate(photos[:count])]))
        run(disk / "a.tar", disk / "out", write="mask,cutout")
    assert [results(disk / "out")[name]["width"] for name in photos] == list(range(320, 325))
    for folder in ("masks", "cutouts"):
        stored = names(disk / "out" / folder)
        assert len({unicodedata.normalize("NFC", name).casefold() for name in stored}) == 5
        assert not set("".join(stored)) & set(":?")


def test_eval_finds_a_mask_under_its_hashed_name(disk):
    (disk / "in/12:30.jpg").write(jpeg())
    (disk / "truth/12:30.png").write(encode(painted(), "PNG"))
    run(disk / "in", disk / "out")
    assert popout.evaluate((disk / "out").path, (disk / "truth").path)[0].as_dict()["images"] == 1


def test_a_model_that_made_no_row_is_not_the_folders_model(disk):
    run(fill(disk / "in", 1), disk / "out")
    run(disk / "in", disk / "out", model="fast", keep_old_rows=True)
    assert popout.status((disk / "out").path).model == "default"
    assert run(disk / "in", disk / "out").computed == 0


def test_any_empty_working_file_is_made_again(disk):
    (fill(disk / "in", 1) / "a.tar").write(tar([("a.jpg", jpeg())]))
    out = disk / "out"
    run(disk / "in", out)
    before = results(out)
    for name in [*contents(out / ".state"), "leases/abc.json", "journal/1-0/a.parquet"]:
        (out / ".state" / name).write(b"")
    assert popout.status(out.path).ok == 2
    assert (run(disk / "in", out).computed, results(out)) == (0, before)


def test_a_damaged_results_file_costs_only_computing(disk):
    source, out = fill(disk / "in", 2), disk / "out"
    run(source, out, write="mask,cutout")
    (file,) = (out / "results" / name for name in names(out / "results"))
    file.write(file.read()[:-20])
    with pytest.raises(PopoutError, match=r"is damaged\. Delete it"):
        run(source, out)
    file.remove()
    summary = run(source, out)
    assert (summary.computed, summary.corrected, summary.diverted) == (2, 0, 0)
    assert all(row["cutout"] for row in results(out).values())
