"""Runs and trainings across a network that fails: each host is cut off for a minute."""

import contextlib
import tempfile

import pytest

import popout
from popout.ops.png import encode_png
from popout.storage.location import prefetch
from tests.support import hosts as machines
from tests.support.photos import jpeg, photo
from tests.support.runs import command, contents, fill, names, numbers
from tests.support.training import draw_set

pytestmark = pytest.mark.hosts


@pytest.fixture(scope="module")
def hosts(s3_server):
    if reason := machines.problem():
        pytest.skip(reason)
    with tempfile.TemporaryDirectory(dir="/tmp") as own, contextlib.ExitStack() as stack:
        yield machines.Hosts(stack, own, s3_server)


def assert_each_photo_once(out, count):
    assert numbers(out) == {f"{number:04}.jpg": number for number in range(count)}
    assert len(names(out / "masks")) == count


@pytest.mark.parametrize("lost", ["one", "storage", "head"])
def test_a_run_outlasts_a_cut(hosts, s3, bucket, lost):
    hosts.wait_for_workers()
    source, out = fill(bucket / "in", 120), bucket / "out"
    with s3.holding("PUT", ".png", after=30) as held:
        finish = hosts.popout("run", source, out)
        finish.reach(held.is_set)
        with hosts.cut_off(lost):
            held.release()
    status, log = finish()
    assert status == 0, log
    assert "120 ok, 0 failed." in log
    assert "Traceback" not in log
    assert ("is not answering" in log) or lost == "one"
    assert_each_photo_once(out, 120)
    assert "Nothing to do" in hosts.popout("run", source, out)()[1]


def test_a_worker_that_returns_late_overwrites_nothing_newer(hosts, s3, bucket):
    hosts.wait_for_workers()
    source, out, writers = fill(bucket / "in", 60), bucket / "out", set()
    with s3.holding("PUT", ".png") as held:
        s3.watch = lambda method, path, client: ".png" in path and writers.add(client)
        finish = hosts.popout("run", source, out)
        finish.reach(lambda: machines.ADDRESSES["one"] in writers)
        with hosts.cut_off("one"):  # With masks in hand, which it keeps trying to store.
            held.release()
            assert finish()[0] == 0, finish()[1]
            for name in names(out / "masks"):
                (out / "masks" / name).write(b"newer")
            before = contents(out)
    hosts.wait_for_workers()
    assert contents(out) == before


def test_workers_help_to_list_a_bucket(hosts, s3, bucket):
    hosts.wait_for_workers()
    source, listers = fill(bucket / "in", 3), set()
    (source / "z.jpg").write(jpeg())
    list(prefetch(lambda number: (source / f"notes/{number}.txt").write(b""), range(1100)))
    s3.watch = lambda method, target, client: "continuation" in target and listers.add(client)
    finish = hosts.popout("run", source, bucket / "out")
    assert "4 ok, 0 failed." in finish()[1]
    assert "1,100 passed over" in finish()[1]
    assert listers - {machines.ADDRESSES["head"]}


_RECIPES = {
    "rst": "[features]\nscales = [0.5]\n[forest]\ntrees = 30\n[inference]\nstrides = [3]",
    "ssd": "[training]\nepochs = 5",
    "net": "[training]\nepochs = 4\nbatch = 2\ntuned_blocks = 1\n[mix]\nscenes = 0.2",
}


@pytest.mark.parametrize(
    ("kind", "options", "moment", "lost"),
    [
        ("rst", ("--preset", "quick"), "/trees-", "head"),
        ("ssd", ("--preset", "quick", "--workers", 2), "/scores.json", "one"),
        ("net", ("--init", "fast", "--workers", 2), "/scores.json", "storage"),
    ],
)
def test_a_training_outlasts_a_cut(hosts, s3, bucket, disk, kind, options, moment, lost):
    hosts.wait_for_workers()
    model = popout.load("fast")
    for place in (disk, bucket):
        (place / "recipe.toml").write(_RECIPES[kind].encode())
        if kind != "net":
            draw_set(place / "data", 60)
        for number in range(10 * (kind == "net")):
            (place / f"data/images/{number}.jpg").write(jpeg(number))
            (place / f"data/masks/{number}.png").write(
                encode_png(model.predict(photo(number)).mask)
            )

    def arguments(place):
        return "train", kind, place / "data", place / "out", "--recipe", place / "recipe.toml"

    with s3.holding("PUT", moment, after=2) as held:
        finish = hosts.popout(*arguments(bucket), *options)
        finish.reach(held.is_set)
        with hosts.cut_off(lost):
            held.release()
            alone = command(*arguments(disk), *options)
    status, log = finish()
    assert (status, alone.returncode) == (0, 0), log + alone.stderr
    ours, theirs = ((place / "out/model.json").read_json() for place in (bucket, disk))
    assert ours["files"] == theirs["files"]
