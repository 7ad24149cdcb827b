import functools
import os
import subprocess

import pyarrow as pa
import pytest

from popout import PopoutError
from popout.storage.tables import write_table
from tests.support.archives import tar, zipped
from tests.support.photos import jpeg
from tests.support.runs import fill, names, numbers, results, run

pytestmark = pytest.mark.usefixtures("warm")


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


@pytest.mark.parametrize("pack", [tar, zipped])
def test_the_member_that_is_the_image_can_be_chosen(disk, pack):
    members = {"x.jpg": 0, "x.mask.png": 1, "a.b/y.PNG": 2, "a.b/y.mask.png": 3}
    source = disk / ("s.tar" if pack is tar else "s.zip")
    source.write(pack([(name, jpeg(number)) for name, number in members.items()]))
    assert run(source, disk / "out", member="jpg, .png").passed_over == 2
    assert run(source, disk / "out").computed == 0, "it is remembered"
    assert numbers(disk / "out") == {"x.jpg": 0, "a.b/y.PNG": 2}
    assert run(source, disk / "out", member="").computed == 2
    with pytest.raises(PopoutError, match=r'no image in .* with --member "webp"'):
        run(source, disk / "other", member="webp")


def test_formats_that_are_not_read_are_named(disk):
    files = {"a.exr": b"v/1\x01 and so on", "b": b"gimp xcf v011", "c.tga": bytes(40)}
    for name, data in (files | {"d.pdf": b"%PDF-1.7", "e.jpg": jpeg()}).items():
        (disk / "in" / name).write(data)
    assert run(disk / "in", disk / "out").failures == {"unsupported format": 3}
    errors = [results(disk / "out")[name]["error"].split()[2] for name in files]
    assert errors == ["OpenEXR", "XCF", "TGA"]


def test_a_file_that_was_passed_over_is_read_once_its_format_is_known(disk, monkeypatch):
    (fill(disk / "in", 1) / "a.exr").write(b"unknown so far")
    with monkeypatch.context() as earlier:
        earlier.setattr("popout.ops.formats._IMAGE_SUFFIXES", {".jpg"})
        assert run(disk / "in", disk / "out").passed_over == 1
    assert run(disk / "in", disk / "out").failures == {"unsupported format": 1}


def test_one_bad_entry_is_one_failed_row(disk, dead_host):
    os.symlink("loop.jpg", (fill(disk, 1) / "loop.jpg").path)
    expected = {
        "loop.jpg": "missing: it is a loop of links",
        "n" * 300 + ".jpg": "missing: its name is too long",
        "data:image/png;base64," + "A" * 200_000: "missing: its name is too long",
        "nul\0.jpg": "missing: it is not a valid name",
        f"{dead_host.replace('http', 'ftp')}/a.jpg": "unreachable: Connection refused",
        "http://[bad/a.jpg": "missing: it is not a valid URL",
        "http://127.0.0.1:99999/a.jpg": "missing: it is not a valid URL",
        "0000.jpg": None,
    }
    (disk / "list.csv").write("\n".join(["id,path", *(f'1,"{it}"' for it in expected)]).encode())
    run(disk / "list.csv", disk / "out")
    assert {path: row["error"] for path, row in results(disk / "out").items()} == expected


def test_a_name_that_s3_cannot_have_is_one_failed_row(disk, bucket):
    good = fill(bucket, 1) / "0000.jpg"
    (disk / "list.txt").write(f"s3://no such bucket/a.jpg\ns3://absent/a.jpg\n{good}".encode())
    assert run(disk / "list.txt", disk / "out").failures == {"missing": 2}


def test_folders_of_any_depth(disk, request):
    request.addfinalizer(lambda: subprocess.run(["rm", "-rf", (disk / "in").path], check=True))
    folder = os.open(fill(disk / "in", 1).path, os.O_RDONLY)
    for depth in range(1, 2101):
        os.mkdir("d", dir_fd=folder)
        parent, folder = folder, os.open("d", os.O_RDONLY, dir_fd=folder)
        os.close(parent)
        if depth == 1100:
            with open(os.open("a.jpg", os.O_CREAT | os.O_WRONLY, dir_fd=folder), "wb") as file:
                file.write(jpeg(1))
    os.close(folder)
    run(disk / "in", disk / "out")
    found = numbers(disk / "out")
    assert (found.pop("0000.jpg"), found.pop("d/" * 1100 + "a.jpg")) == (0, 1)
    assert list(found.values()) == ["out of reach"], "no path can name the deepest"


def test_a_list_in_a_bucket_cannot_name_local_files(disk, bucket):
    secret = (fill(disk / "private", 1) / "0000.jpg").path
    local = [f"{way}://{secret}" for way in ("file", "local", "simplecache::file", "zip://a::file")]
    (fill(bucket, 1) / "list.txt").write("\n".join([*local, secret, "0000.jpg"]).encode())
    run(bucket / "list.txt", disk / "out")
    expected = dict.fromkeys(local, "forbidden") | {secret: "missing", "0000.jpg": 0}
    assert numbers(disk / "out") == expected


def test_a_cut_line_of_json_is_a_failed_row_until_it_is_whole(disk):
    lines = b'{"path": "0000.jpg"}\n{"path": "0001.jpg"}'
    (fill(disk, 2) / "list.jsonl").write(lines[:-4])
    run(disk / "list.jsonl", disk / "out")
    assert numbers(disk / "out") == {"0000.jpg": 0, "list.jsonl, line 2": "damaged list"}
    (disk / "list.jsonl").write(lines)
    run(disk / "list.jsonl", disk / "out")
    assert numbers(disk / "out") == {"0000.jpg": 0, "0001.jpg": 1}


@pytest.mark.parametrize("name", ["list.jsonl", "list.csv.gz", "sheet.xlsx"])
def test_lists_as_other_tools_write_them(disk, cases, name):
    assert not run(cases / "manifests" / name, disk).failed
    assert "img/café.jpg" in results(disk)
