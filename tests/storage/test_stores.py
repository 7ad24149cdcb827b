"""The same promises on S3, Google Cloud Storage and Azure, and for reading on the Hub."""

import io
import itertools
import logging
import pickle
import shutil
import tarfile
import uuid
from typing import NamedTuple

import fsspec.asyn
import pyarrow.parquet as pq
import pytest
import requests

import popout
from popout import PopoutError, StorageError
from popout.storage import patience
from popout.storage.location import Location
from tests.support import emulators
from tests.support.photos import jpeg
from tests.support.runs import fill, names
from tests.support.s3 import DROP

pytestmark = pytest.mark.usefixtures("warm")


class Cloud(NamedTuple):
    server: object
    root: Location
    options: dict

    def run(self, source, out, **more):
        both = {"source_options": self.options, "out_options": self.options}
        return popout.run(str(source), str(out), progress=False, workers=1, **both, **more)


@pytest.fixture(scope="module")
def gcs():
    with emulators.gcs() as server:
        yield server


@pytest.fixture(scope="module")
def azurite():
    if not shutil.which("azurite-blob"):
        pytest.skip("Azurite is not installed")
    with emulators.azurite() as server:
        yield server


@pytest.fixture(params=["s3", "gcs", "azurite"])
def cloud(request):
    server, name = request.getfixturevalue(request.param), f"test-{uuid.uuid4().hex[:12]}"
    options = {"endpoint": server.url}
    if request.param == "s3":
        (root := Location.of(f"s3://{name}", options)).fs.mkdir(name)
    elif request.param == "gcs":
        root = Location.of(f"gs://{name}", options := options | {"anonymous": True})
        requests.post(f"{server.url}/storage/v1/b", json={"name": name}).raise_for_status()
    else:
        account = {"account": emulators.AZURE_ACCOUNT, "account_key": emulators.AZURE_KEY}
        options = {"endpoint": f"{server.url}/{emulators.AZURE_ACCOUNT}", **account}
        root = Location.of(f"az://{name}", options)
        fsspec.asyn.sync(root.fs.loop, root.fs.service_client.create_container, name)
    yield Cloud(server, root, options)
    server.fault = None
    root.store.patience.__init__()
    patience._told.clear()


def tar_of(count):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as archive:
        for number in range(count):
            info = tarfile.TarInfo(f"{number}.jpg")
            info.size = len(data := jpeg(number))
            archive.addfile(info, io.BytesIO(data))
    return file.getvalue()


def test_objects_are_written_listed_read_and_removed_by_their_literal_names(cloud):
    odd = {"plain.txt", "a b+c.txt", "deep/er/é#1?x=[*].txt", "100%41.txt"}
    for name in odd:
        version = (place := cloud.root / "top" / name).write(name.encode())
        assert (place.read(), place.read(2)) == (name.encode(), name.encode()[:2])
        assert version == place.stat().version
    (cloud.root / "topmost").write(b"")
    assert (cloud.root / "topmost").read(1) == b""
    listed = {file.path: file for file in (cloud.root / "top").files()}
    assert listed.keys() == odd
    assert listed["plain.txt"] == (cloud.root / "top/plain.txt").stat()
    assert {it.path for it in cloud.root.files(recursive=False)} == {"topmost"}
    assert (cloud.root / "top").details()["type"] == "directory"
    assert not (cloud.root / "to").exists()
    with pytest.raises(FileNotFoundError):
        (cloud.root / "to").read()
    (cloud.root / "top").remove_files()
    (cloud.root / "top/plain.txt").remove()
    assert names(pickle.loads(pickle.dumps(cloud.root))) == {"topmost"}


def test_a_run_sets_content_types_resumes_and_exports(cloud):
    source, out = fill(cloud.root / "in", 2), cloud.root / "out"
    (source / "more.tar").write(tar_of(2))
    assert cloud.run(source, out).ok == 4
    assert cloud.run(source, out).computed == 0
    (source / "0000.jpg").write(jpeg(7))
    assert cloud.run(source, out).computed == 1
    (part,) = names(out / "results")
    assert 327 in pq.read_table(io.BytesIO((out / "results" / part).read()))["width"].to_pylist()
    assert popout.export(str(out), str(out / "rows.csv"), out_options=cloud.options) == 4
    assert popout.status(str(out), out_options=cloud.options).ok == 4

    def content_type(name):
        details = out.fs.info((out / name).path)
        settings = details.get("content_settings") or {}
        return details.get("ContentType") or details.get("contentType") or settings["content_type"]

    assert content_type("masks/0000.jpg.png") == "image/png"
    assert content_type("run.json") == "application/json"
    assert content_type("rows.csv").startswith("text/csv")


def test_a_forbidden_object_or_archive_is_a_row_that_says_so(cloud, disk):
    source = fill(cloud.root / "in", 3)
    (source / "more.tar").write(tar_of(1))
    cloud.server.fault = lambda method, path: (
        (403, "AccessDenied") if path.endswith(("0001.jpg", "more.tar")) else None
    )
    summary = cloud.run(source, disk)
    assert (summary.ok, summary.failures) == (2, {"forbidden": 2})


def test_nothing_is_asked_of_the_bucket_itself(cloud):
    def roles_for_objects(method, path):
        is_listing = method == "GET" and cloud.root.store.protocol != "gs"
        is_of_bucket = path.rstrip("/").endswith((cloud.root.path, "/b")) and not is_listing
        refused.extend([path] * is_of_bucket)
        return (403, "AccessDenied") if is_of_bucket else None

    refused, cloud.server.fault = [], roles_for_objects
    assert cloud.run(fill(cloud.root / "in", 1), cloud.root / "out").ok == 1
    assert not refused


@pytest.mark.parametrize("fault", [DROP, (500, "InternalError"), (503, "SlowDown")])
def test_an_outage_is_ridden_out_with_one_line(cloud, fault, monkeypatch, caplog):
    monkeypatch.setattr(patience, "_QUIET_S", 0)
    monkeypatch.setattr(patience, "_LONGEST_PAUSE_S", 0.01)
    source, seen = fill(cloud.root / "in", 2), itertools.count()
    (source / "more.tar").write(tar_of(2))
    cloud.server.fault = lambda *_: fault if next(seen) % 30 >= 18 else None
    with caplog.at_level(logging.INFO):
        assert cloud.run(source, cloud.root / "out").ok == 4
    ours = [it.getMessage() for it in caplog.records if it.name == patience.__name__]
    gist = "Slowing down" if fault[0] == 503 else "Trying again for up to 5 minutes"
    assert sum(line.endswith(gist) for line in ours) == 1
    warned = {it.name for it in caplog.records if it.levelno >= logging.WARNING}
    assert warned <= {"asyncio"}  # It reports the garbage of earlier tests, too.


def test_a_long_outage_is_an_error_and_blames_no_archive(cloud, disk, monkeypatch):
    monkeypatch.setattr(patience, "OUTAGE_S", 0.2)
    (cloud.root / "in/more.tar").write(tar_of(1))
    cloud.server.fault = lambda _, path: (500, "InternalError") if path.endswith(".tar") else None
    with pytest.raises(StorageError, match="cannot read"):
        cloud.run(cloud.root / "in", disk)


def test_a_dataset_on_the_hub_has_versions_and_rows_for_what_is_forbidden(disk, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    files = {"in/a #1.jpg": jpeg(0), "in/b.jpg": jpeg(1), "in/c.tar": tar_of(2), "in/d.tar": b"."}
    with emulators.hub(files) as server:
        hub = Cloud(server, None, {"endpoint": server.url, "anonymous": True})
        seen = itertools.count()

        def faults(method, path):
            if path.endswith(("b.jpg", "d.tar")):
                return 403, "Forbidden"
            return (500, "Down") if "/resolve/" in path and next(seen) % 2 else None

        server.fault = faults
        summary = hub.run("hf://datasets/ann/photos/in", disk)
        assert (summary.ok, summary.failures) == (3, {"forbidden": 2})
        files["in/a #1.jpg"] = jpeg(0)[:-2] + b"\xff\xd9"[::-1]  # Of the same size.
        assert hub.run("hf://datasets/ann/photos/in", disk).computed == 1
        assert hub.run("hf://datasets/ann/photos/in/c.tar", disk / "one").ok == 2
        with pytest.raises(PopoutError, match="does not exist"):
            hub.run("hf://datasets/ann/absent", disk / "none")
