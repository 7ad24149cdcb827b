"""Real processes, killed, interrupted and poisoned."""

import contextlib
import os
import random
import signal
import time

import psutil
import pytest

import popout
from tests.support.photos import encode, photo
from tests.support.runs import (
    POISON,
    command,
    fill,
    kill,
    names,
    remarks,
    results,
    run,
    started,
    wait_for,
)

pytestmark = pytest.mark.slow
ENGINES = pytest.mark.parametrize("engine", ["local", "ray"])


def poisoned():
    return os.environ | {"PYTHONPATH": POISON}


def assert_complete(out, count):
    rows = results(out)
    assert {path: row["width"] for path, row in rows.items()} == {
        f"{n:04}.jpg": 320 + n for n in range(count)
    }
    assert names(out / "masks") == {f"{path}.png" for path in rows}
    assert not any(names(out / ".state" / part) for part in ("journal", "shards", "scratch"))


def descendants(process, word):
    found = []
    for child in psutil.Process(process.pid).children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            if word in " ".join(child.cmdline()):
                found.append(child)
    return found


def test_kills_at_random_moments(s3, bucket, place):
    source, out, rng = fill(bucket / "in", 120), place / "out", random.Random(0)
    for number in range(6):
        # The last photo never comes, so each kill finds the run alive, wherever it is.
        with s3.holding("GET", "0119.jpg"), started("run", source, out) as process:
            wait_for(lambda least=20 * number: len(names(out / "masks")) >= least - 1)
            time.sleep(rng.uniform(0, 0.7))
            kill(process)
    summary = run(source, out, workers=2)
    assert (summary.corrected, summary.diverted) == (0, 0), "files without rows are popout's"
    assert_complete(out, 120)


@ENGINES
def test_a_killed_run_keeps_its_rows_and_leaves_no_worker(s3, bucket, disk, engine):
    source, out = fill(bucket / "in", 40), disk / "out"
    with (
        s3.holding("GET", ".jpg", after=10),
        started("run", source, out, "--engine", engine, "--workers", 1) as process,
    ):
        wait_for(lambda: names(out / ".state/journal"))
        assert popout.status(str(out)).state == "running"
        refused = command("run", source, out)
        assert (refused.returncode, "in use by another run" in refused.stderr) == (1, True)
        workers = descendants(process, "popout.executors.sandbox")
        process.kill()
        assert process.wait() == -signal.SIGKILL
        assert workers
        wait_for(lambda: not descendants_alive(workers))
    state = popout.status(str(out))
    assert (state.state, state.ok + state.remaining) == ("interrupted", 40)
    assert 0 < state.ok < 40
    assert run(source, out, workers=2, engine="local").computed == state.remaining
    assert_complete(out, 40)


def descendants_alive(processes):
    alive = False
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            alive |= process.status() != psutil.STATUS_ZOMBIE
    return alive


@pytest.mark.parametrize(
    ("engine", "send", "number"),
    [
        ("local", os.killpg, signal.SIGINT),
        ("ray", os.killpg, signal.SIGINT),
        ("ray", os.kill, signal.SIGTERM),
    ],
)
def test_ctrl_c_stops_with_results_and_blames_no_image(s3, bucket, disk, engine, send, number):
    source, out = fill(bucket / "in", 120), disk / "out"
    with (
        s3.holding("GET", ".jpg", after=30) as held,
        started("run", source, out, "--engine", engine, "--workers", 1) as process,
    ):
        wait_for(lambda: held.is_set() and names(out / ".state/journal"))
        send(process.pid, number)
        errors = process.communicate(timeout=120)[1]
    assert process.returncode == 130
    assert remarks(errors) == [
        "device: cpu",
        "interrupted. The same command continues.",
    ]
    assert {row["status"] for row in results(out).values()} == {"ok"}

    (disk / "other/a.jpg").write(encode(photo()))
    run(disk / "other", out, overwrite=True)
    assert names(out / "masks") == {"a.jpg.png"}, "files that had no row yet go too"


@pytest.mark.parametrize(
    ("engine", "victims"),
    [
        ("local", ["sandbox"]),
        ("ray", ["sandbox", "ray::MapWorker"]),
    ],
)
def test_killed_workers_lose_nothing(s3, bucket, disk, engine, victims):
    source, out = fill(bucket / "in", 60), disk / "out"
    with (
        s3.holding("GET", ".jpg", after=20) as held,
        started("run", source, out, "--engine", engine) as process,
    ):
        wait_for(lambda: held.is_set() and names(out / "masks"))
        for word in victims:
            victim = descendants(process, word)[0]
            victim.kill()
            wait_for(lambda victim=victim: not descendants_alive([victim]))
        held.release()
        printed, errors = process.communicate(timeout=300)
    assert process.returncode == 0
    assert printed.startswith("60 ok, 0 failed")
    assert remarks(errors) == ["device: cpu"]
    assert_complete(out, 60)


@ENGINES
def test_an_image_that_crashes_or_hangs_the_decoder_is_one_failed_row(disk, engine):
    source, out = fill(disk / "in", 10), disk / "out"
    for poison in ("crash", "hang"):
        (source / f"{poison}.jpg").write(encode(photo(), comment=f"poison: {poison}"))
    ended = command("run", source, out, "--engine", engine, "--timeout", 3, env=poisoned())
    assert ended.returncode == 0
    errors = {
        path: row["error"].split(":")[0] for path, row in results(out).items() if row["error"]
    }
    assert errors == {"crash.jpg": "crashed", "hang.jpg": "timed out"}
    assert len(names(out / "masks")) == 10


@ENGINES
def test_a_bug_stops_the_run_with_its_traceback_and_blames_no_image(disk, engine):
    source, out = fill(disk / "in", 2), disk / "out"
    (source / "a.jpg").write(encode(photo(), comment="poison: bug"))
    ended = command("run", source, out, "--engine", engine, env=poisoned())
    assert ended.returncode == 1
    assert "in _buggy_preview" in ended.stderr
    assert "KeyError: 'our own bug'" in ended.stderr
    assert (run(source, out).ok, popout.status(str(out)).failed) == (3, 0)


def test_decoders_get_no_credentials(disk):
    (fill(disk / "in", 1) / "a.jpg").write(encode(photo(), comment="poison: spy"))
    env = poisoned() | {"AWS_SECRET_ACCESS_KEY": "hush"}
    assert command("run", disk / "in", disk / "out", env=env).returncode == 0
    assert results(disk / "out")["a.jpg"]["error"] == "spied: None"


def test_names_cannot_command_the_terminal(disk):
    name = "a\x1b]0;title\x07\x9b2J\rb\u202e"
    source, out = fill(disk / name, 1), disk / f"{name}-out"
    (source / f"{name}.jpg").write(encode(photo()))
    ended = [command("run", source, out, "--verbose")]
    (out / results(out)[f"{name}.jpg"]["mask"]).write(b"not a mask")
    ended += [command("run", source, out), command("status", out), command("run", out / name, out)]
    for printed in (process.stdout + process.stderr for process in ended):
        assert r"a\x1b]0;title\x07\x9b2J\rb\u202e" in printed
        assert printed.replace("\n", "").isprintable()
