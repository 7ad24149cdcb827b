import functools
import socket

import pyarrow as pa
import pytest

from popout import PopoutError, StorageError
from popout.storage.tables import write_table
from tests.support.archives import tar, zipped
from tests.support.photos import jpeg
from tests.support.runs import fill, names, results, run

pytestmark = pytest.mark.usefixtures("warm")


def numbers(out):
    """Which photo each row is of, or else its cause of failure."""
    return {
        path: row["width"] - 320 if row["width"] else row["error"].split(":")[0]
        for path, row in results(out).items()
    }


ARCHIVES = {"a.tar": tar, "a.tar.gz": functools.partial(tar, mode="w:gz"), "a.ZIP": zipped}


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize("name", ARCHIVES)
def test_an_archive_cannot_write_outside_out(place, name):
    members = ["x/1.jpg", "../../up.jpg", "/root.jpg", "x/1.jpg", "plain"]
    others = [("x/1.json", b"{}"), ("__MACOSX/x/._1.jpg", b"?"), ("blob", bytes(99))]
    (place / name).write(
        ARCHIVES[name]([(member, jpeg(n)) for n, member in enumerate(members)] + others)
    )
    summary = run(place / name, place / "deep/out")
    assert numbers(place / "deep/out") == {
        "x/1.jpg": 0,
        "../../up.jpg": 1,
        "/root.jpg": 2,
        "x/1.jpg~2": 3,
        "plain": 4,
    }
    assert summary.passed_over == 3
    assert len(names(place / "deep/out/masks")) == 5
    assert {path for path in names(place) if not path.startswith("deep/out/")} == {name}


def test_webdataset_shards_by_folder_and_by_pattern(place):
    for shard in range(3):
        (place / f"in/{shard:02}.tar").write(
            tar([(f"s{shard}.jpg", jpeg(shard)), (f"s{shard}.txt", b"a caption")])
        )
    write_table(place / "in/00.parquet", pa.table({"url": ["http://127.0.0.1:9/not-fetched.jpg"]}))
    run(place / "in", place / "all")
    assert numbers(place / "all") == {f"{shard:02}.tar/s{shard}.jpg": shard for shard in range(3)}
    assert results(place / "all")["01.tar/s1.jpg"]["key"] == "s1"
    run(place / "in/{01..02}.tar", place / "some")
    assert numbers(place / "some") == {"01.tar/s1.jpg": 1, "02.tar/s2.jpg": 2}


def test_only_the_changed_members_of_an_archive_are_done_again(place):
    (place / "a.tar").write(tar([("a.jpg", jpeg(0)), ("b.jpg", jpeg(1))]))
    run(place / "a.tar", place / "out")
    (place / "a.tar").write(tar([("new.jpg", jpeg(2)), ("a.jpg", jpeg(0)), ("b.jpg", jpeg(3))]))
    assert run(place / "a.tar", place / "out").computed == 2
    assert numbers(place / "out") == {"a.jpg": 0, "b.jpg": 3, "new.jpg": 2}


@pytest.mark.parametrize("inside_header", [False, True])
def test_a_cut_archive_gives_its_whole_members_and_one_failed_row(disk, inside_header):
    whole = tar([("a.jpg", jpeg(0)), ("b.jpg", jpeg(1))])
    (disk / "in/cut.tar").write(whole[: whole.index(b"b.jpg") + (100 if inside_header else 2000)])
    (disk / "in/cut.zip").write(zipped([("c.jpg", jpeg())])[:3000])
    run(disk / "in", disk / "out")
    assert numbers(disk / "out") == {
        "cut.tar/a.jpg": 0,
        "cut.tar": "damaged archive",
        "cut.zip": "damaged archive",
    }
    with pytest.raises(PopoutError, match="cannot be listed"):
        run(disk / "in", disk / "out", prune=True)
    (disk / "in/cut.tar").write(whole)
    run(disk / "in", disk / "out")
    assert numbers(disk / "out") == {
        "cut.tar/a.jpg": 0,
        "cut.tar/b.jpg": 1,
        "cut.zip": "damaged archive",
    }


def test_globs(place):
    for number, name in enumerate(["a.jpg", "b.png", "sub/c.jpg", "sub/deep/d.jpg"]):
        (place / "in [1]" / name).write(jpeg(number))
    run(place / "in [1]/*.jpg", place / "flat")
    run(place / "in [1]/**/*.jpg", place / "deep")
    assert numbers(place / "flat") == {"a.jpg": 0}
    assert numbers(place / "deep") == {"a.jpg": 0, "sub/c.jpg": 2, "sub/deep/d.jpg": 3}


def test_parquet_as_img2dataset_and_hugging_face_write_it(place):
    keys = ["007", "008", "007", "009"]
    write_table(
        place / "in/a.parquet",
        pa.table({"key": keys, "url": keys, "jpg": [jpeg(0), None, jpeg(1), jpeg(2)]}),
    )
    images = [{"bytes": jpeg(3), "path": "cat.jpg"}, {"bytes": jpeg(4), "path": None}]
    sink = pa.BufferOutputStream()
    pa.parquet.write_table(pa.table({"image": images, "mask": images}), sink, row_group_size=1)
    (place / "in/b.parquet").write(sink.getvalue().to_pybytes())
    run(place / "in", place / "out")
    assert numbers(place / "out") == {
        "a.parquet/007": 0,
        "a.parquet/008": "empty file",
        "a.parquet/007~2": 1,
        "a.parquet/009": 2,
        "b.parquet/cat.jpg": 3,
        "b.parquet/1": 4,
    }
    assert results(place / "out")["a.parquet/007~2"]["key"] == "007"


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_manifest_carries_its_keys(place, kind):
    fill(place / "lists/near", 1)
    far = str(fill(place / "far", 2) / "0001.jpg")
    table = {
        "sku": ["01", "02", "03", "04"],
        "path": ["near/0000.jpg", far, "absent.jpg", "./near/0000.jpg"],
    }
    write_table(place / "lists/m.parquet", pa.table(table))
    (place / "lists/m.csv").write(
        "\n".join(["sku;path", *map(";".join, zip(*table.values(), strict=True))]).encode()
    )
    manifest = place / f"lists/m.{kind}"
    run(manifest, place / "out", key_column="sku")
    assert numbers(place / "out") == {
        "near/0000.jpg": 0,
        far: 1,
        "absent.jpg": "missing",
        "near/0000.jpg~2": 0,
    }
    assert [
        results(place / "out")[path]["key"]
        for path in ("near/0000.jpg", far, "absent.jpg", "near/0000.jpg~2")
    ] == table["sku"]

    (place / "lists/absent.jpg").write(jpeg(5))
    (place / "far/0001.jpg").remove()
    summary = run(manifest, place / "out", key_column="sku")
    assert (summary.computed, summary.vanished) == (1, 1)
    assert numbers(place / "out") == {
        "near/0000.jpg": 0,
        far: 1,
        "absent.jpg": 5,
        "near/0000.jpg~2": 0,
    }


def test_a_list_may_start_with_a_title(disk):
    (fill(disk, 1) / "list.txt").write(b"Holiday photos\n\n0000.jpg\n")
    run(disk / "list.txt", disk / "out")
    assert numbers(disk / "out") == {"0000.jpg": 0}


@pytest.fixture
def dead_host():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unheard.getsockname()[1]}"


def test_a_list_of_urls(disk, web, dead_host):
    expected = {
        f"{web}/get?id=1": 1,
        f"{web}/busy.jpg": 1,
        f"{web}/gone.jpg": "missing",
        f"{web}/private.jpg": "forbidden",
        f"{dead_host}/a.jpg": "unreachable",
    }
    (disk / "urls.txt").write(
        "\n".join([*expected, f"{web}/signed.jpg?X-Amz-Signature=hush"]).encode()
    )
    run(disk / "urls.txt", disk / "out")
    assert numbers(disk / "out") == expected | {f"{web}/signed.jpg": 1}
    assert "hush" not in str(results(disk / "out")) + str(names(disk / "out"))
    assert run(disk / "urls.txt", disk / "out").computed == 0


def test_urls_that_all_fail_are_an_outage(disk, dead_host):
    (disk / "urls.txt").write(f"{dead_host}/a.jpg\n{dead_host}/b.jpg\n".encode())
    with pytest.raises(StorageError, match="none of its inputs"):
        run(disk / "urls.txt", disk / "out")
    assert not names(disk / "out/results") | names(disk / "out/.state/journal")
