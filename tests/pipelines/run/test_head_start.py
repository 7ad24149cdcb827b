"""Work on a bucket starts while it is still being listed."""

import threading

import pytest

import popout
from popout.pipelines.run import listing
from popout.storage.location import Location
from tests.support.runs import fill, names, numbers, results, run, wait_for

pytestmark = pytest.mark.usefixtures("warm")


@pytest.fixture
def stalling(monkeypatch):
    """The listing of `in` stops at its sixth file, until the function that is put here returns."""
    monkeypatch.setattr(listing, "SHORT_S", 0)
    monkeypatch.setattr(listing, "_PAUSE_S", 0.01)
    monkeypatch.setattr(listing, "HEAD_STARTS", (2, 5))
    files, waits = Location.files, []

    def stalled(place, *arguments, **options):
        for number, file in enumerate(files(place, *arguments, **options)):
            if place.name == "in" and number == 5:
                waits[0]()
            yield file

    monkeypatch.setattr(Location, "files", stalled)
    return waits


def test_masks_come_before_the_listing_ends_and_each_photo_is_done_once(s3, bucket, stalling):
    source, out, read = fill(bucket / "in", 8), bucket / "out", []
    (source / "0001.jpg").write(b"broken")
    stalling.append(lambda: wait_for(lambda: len(names(out / "masks")) >= 4))
    s3.watch = lambda method, path, _: path.endswith(".jpg") and read.append(path)
    summary = run(source, out, retry_failed=True)
    assert (summary.ok, summary.failed, summary.computed, len(read)) == (7, 1, 8, 8)
    assert {row["run"] for row in results(out).values()} == {1}
    assert (out / "run.json").read_json()["tasks"] == 8
    assert run(source, out).computed == 0


def test_a_listing_that_fails_keeps_the_work_and_the_next_run_goes_on(bucket, stalling):
    def fail():
        wait_for(lambda: len(names(out / "masks")) == 5)
        raise PermissionError("no more")

    source, out = fill(bucket / "in", 8), bucket / "out"
    stalling.append(fail)
    with pytest.raises(popout.StorageError, match=r"cannot read .*no more"):
        run(source, out)
    stalling[0] = lambda: None
    assert run(source, out).computed == 3
    assert sorted(numbers(out).values()) == list(range(8))


def test_names_from_a_template_wait_for_the_whole_listing(bucket, stalling):
    source, threads = fill(bucket / "in", 7), []
    (source / "z/0000.jpg").write((source / "0000.jpg").read())
    stalling.append(lambda: threads.append(threading.current_thread()))
    with pytest.raises(popout.PopoutError, match="would both be named"):
        run(source, bucket / "out", write="cutout", name="{stem}")
    assert threads == [threading.current_thread()]
    assert not names(bucket / "out/cutouts")
