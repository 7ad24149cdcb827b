"""Real processes, killed, interrupted and poisoned."""

import contextlib
import os
import random
import signal
import time
from pathlib import Path

import psutil
import pytest

import popout
from tests.support.photos import encode, photo
from tests.support.runs import command, fill, names, results, run, started, wait_for

ENGINES = pytest.mark.parametrize("engine", ["local", "ray"])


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


def test_kills_at_random_moments(place):
    source, out, rng = fill(place / "in", 120), place / "out", random.Random(0)
    for _ in range(6):
        with started("run", source, out):
            time.sleep(rng.uniform(0.3, 3.5))
    run(source, out, workers=2)
    assert_complete(out, 120)


@ENGINES
def test_a_killed_run_keeps_its_rows_and_leaves_no_worker(disk, engine):
    source, out = fill(disk / "in", 400), disk / "out"
    with started("run", source, out, "--engine", engine, "--workers", 1) as process:
        wait_for(lambda: names(out / ".state/journal"))
        assert popout.status(str(out)).state == "running"
        refused = command("run", source, out)
        assert (refused.returncode, "in use by another run" in refused.stderr) == (1, True)
        workers = descendants(process, "popout.executors.sandbox")
        process.kill()
        process.wait()
        assert workers
        wait_for(lambda: not descendants_alive(workers))
    state = popout.status(str(out))
    assert (state.state, state.ok + state.remaining) == ("interrupted", 400)
    assert 0 < state.ok < 400
    assert run(source, out, workers=2, engine="local").computed == state.remaining
    assert_complete(out, 400)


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
def test_ctrl_c_stops_with_results_and_blames_no_image(disk, engine, send, number):
    source, out = fill(disk / "in", 250), disk / "out"
    with started("run", source, out, "--engine", engine, "--workers", 1) as process:
        wait_for(lambda: len(names(out / "masks")) > 30)
        send(process.pid, number)
        errors = process.communicate(timeout=120)[1]
    assert process.returncode == 130
    assert [line for line in errors.splitlines() if "images" not in line] == [
        "device: cpu",
        "interrupted. The same command continues.",
    ]
    assert {row["status"] for row in results(out).values()} == {"ok"}

    (disk / "other/a.jpg").write(encode(photo()))
    run(disk / "other", out, overwrite=True)
    assert names(out / "masks") == {"a.jpg.png"}, "files that had no row yet go too"


@pytest.mark.parametrize(
    ("engine", "victims"), [("local", ["sandbox"]), ("ray", ["sandbox", "ray::MapWorker"])]
)
def test_killed_workers_lose_nothing(disk, engine, victims):
    source, out = fill(disk / "in", 150), disk / "out"
    with started("run", source, out, "--engine", engine) as process:
        for number, victim in enumerate(victims, 1):
            wait_for(lambda least=15 * number: len(names(out / "masks")) > least)
            descendants(process, victim)[0].kill()
        printed, errors = process.communicate(timeout=300)
    assert process.returncode == 0
    assert printed.startswith("150 ok, 0 failed")
    assert all("images" in line for line in errors.splitlines()[1:])
    assert_complete(out, 150)


@ENGINES
def test_an_image_that_crashes_or_hangs_the_decoder_is_one_failed_row(disk, engine):
    source, out = fill(disk / "in", 10), disk / "out"
    for poison in ("crash", "hang"):
        (source / f"{poison}.jpg").write(encode(photo(), comment=f"poison: {poison}"))
    poisoned = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2] / "support" / "poison")}
    ended = command("run", source, out, "--engine", engine, "--timeout", 3, env=poisoned)
    assert ended.returncode == 0
    errors = {
        path: row["error"].split(":")[0] for path, row in results(out).items() if row["error"]
    }
    assert errors == {"crash.jpg": "crashed", "hang.jpg": "timed out"}
    assert len(names(out / "masks")) == 10
