"""One bad object is a failed row. A failing SOURCE or OUT stops the run, and blames no image."""

import itertools
import os
import resource
import shutil
from collections import Counter
from unittest.mock import Mock

import pytest

from popout import PopoutError, StorageError
from popout.storage.location import Location
from popout.storage.stores.base import ObjectStore
from tests.support.runs import command, fill, results, run
from tests.support.s3 import DROP
from tests.support.seaweed import KEYS, seaweedfs

pytestmark = pytest.mark.usefixtures("warm")


def test_throttling_and_dropped_connections_are_retried(s3, bucket):
    source, seen = fill(bucket / "in", 4), Counter()

    def first_attempt_fails(method, path):
        seen[method, path] += 1
        if seen[method, path] == 1 and ".jpg" in path:
            return DROP if "0001" in path or "0002" in path else (503, "SlowDown")
        return None

    s3.fault = first_attempt_fails
    assert run(source, bucket / "out").ok == 4
    assert len(results(bucket / "out")) == 4


def test_single_bad_objects_become_rows_and_can_be_retried(s3, bucket, disk):
    source = fill(bucket / "in", 4)
    faults = {
        "0000.jpg": (403, "AccessDenied"),
        "0001.jpg": (403, "InvalidObjectState"),
        "0002.jpg": (404, "NoSuchKey"),
    }
    s3.fault = lambda method, path: faults.get(path[-8:])
    assert run(source, disk).failures == {"forbidden": 1, "archived": 1, "missing": 1}
    s3.fault = None
    assert run(source, disk, retry_failed=True).ok == 4


def test_a_good_row_outlives_a_failure_to_add_to_it(s3, bucket, disk):
    source = fill(bucket / "in", 2)
    run(source, disk)
    s3.fault = lambda method, path: (403, "AccessDenied") if path.endswith("0000.jpg") else None
    assert run(source, disk, write="cutout").failures == {"forbidden": 1}
    assert results(disk)["0000.jpg"]["mask"] == "masks/0000.jpg.png"


@pytest.mark.parametrize("fault", [(500, "InternalError"), (403, "ExpiredToken")])
@pytest.mark.parametrize("side", ["in", "out"])
def test_a_long_outage_stops_the_run_and_blames_no_image(s3, bucket, side, fault, monkeypatch):
    monkeypatch.setattr("popout.storage.patience.OUTAGE_S", 0.2)
    source, out, count = fill(bucket / "in", 30), bucket / "out", itertools.count()
    s3.fault = lambda method, path: (
        fault if f"/{side}/" in path and ".jpg" in path and next(count) >= 10 else None
    )
    with pytest.raises(StorageError, match=f"cannot (read|write to) {bucket / side}"):
        run(source, out)
    s3.fault = None
    summary = run(source, out)
    assert (summary.ok, summary.failed) == (30, 0)


def test_prune_does_not_take_forbidden_for_vanished(s3, bucket, disk):
    (disk / "list.txt").write(str(fill(bucket, 1) / "0000.jpg").encode())
    run(disk / "list.txt", disk / "out")
    s3.fault = lambda method, path: (403, "ExpiredToken")
    assert run(disk / "list.txt", disk / "out", prune=True).vanished == 0
    assert len(results(disk / "out")) == 1


def test_a_missing_bucket_is_not_created(disk, s3):
    with pytest.raises(StorageError, match="cannot write to s3://mistyped/out"):
        run(fill(disk, 1), "s3://mistyped/out")
    assert not Location.of("s3://mistyped").exists()


def test_a_full_disk_stops_the_run(disk):
    source, out = fill(disk / "in", 3), disk / "out"

    def files_cannot_grow():
        resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))

    uncompiled = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}  # Python would store them cut short.
    arguments = "run", source, out, "--write", "cutout"
    ended = command(*arguments, preexec_fn=files_cannot_grow, env=uncompiled)
    assert ended.returncode == 1
    assert ended.stderr.startswith(f"device: cpu\nerror: cannot write to {out}")
    assert run(source, out, write="cutout").failed == 0
    assert len(results(out)) == 3


@pytest.mark.slow
@pytest.mark.seaweedfs
@pytest.mark.skipif(not shutil.which("weed"), reason="SeaweedFS is not installed")
def test_on_a_real_s3_server(tmp_path, monkeypatch, request):
    with seaweedfs(tmp_path) as url:
        for name, value in (KEYS | {"AWS_ENDPOINT_URL": url}).items():
            monkeypatch.setenv(name, value)
        forget = ObjectStore.shared.cache_clear
        forget()
        request.addfinalizer(forget)
        bucket = Location.of("s3://photos")
        bucket.fs.mkdir(bucket.path)
        source, out = fill(bucket / "in", 12), bucket / "out"

        refused = command("run", source, out, env=os.environ | {"AWS_SECRET_ACCESS_KEY": "wrong"})
        assert refused.returncode == 1
        assert refused.stderr.startswith("error: cannot read s3://photos/in")

        assert command("run", source, out, "--engine", "ray").returncode == 0
        assert [row["width"] for row in results(out).values()] == list(range(320, 332))
        assert run(source, out).computed == 0


@pytest.mark.parametrize("full", ["mkdir", "spill"])
def test_a_full_tmpdir_is_named(disk, monkeypatch, full):
    if full == "mkdir":
        monkeypatch.setattr("pathlib.Path.mkdir", Mock(side_effect=OSError(28, "No space left")))
    else:
        monkeypatch.setattr("tempfile.TemporaryFile", lambda: open("/dev/full", "r+b"))  # noqa: SIM115
    with pytest.raises(PopoutError, match=r"(?s)^cannot write temporary files.*No space.*TMPDIR"):
        run(fill(disk / "in", 1), disk / "out")


@pytest.mark.parametrize("side", ["in", "out"])
def test_a_policy_that_ends_at_the_folders_slash_is_enough(s3, bucket, disk, side):
    folder = bucket / "team/ann"
    source, out = (folder, disk / "out") if side == "in" else (disk / "in", folder)
    fill(source, 2)

    def outside(method, path):
        is_listing = method == "GET" and path.strip("/") == bucket.path
        return None if is_listing or "/team/ann/" in path else (403, "AccessDenied")

    s3.fault = outside
    assert run(source, out).ok == 2
    assert run(source, out).computed == 0
