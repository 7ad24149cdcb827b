"""A shard whose workers are lost, or come back after it has gone to another."""

import os

import pytest

from popout.storage import fencing
from popout.storage.fencing import ReplacedError
from popout.store.attempts import Attempt
from tests.support.photos import encode, photo
from tests.support.runs import POISON, command, fill, names, numbers, started, wait_for


def test_a_replaced_worker_writes_nothing_even_as_it_retries(s3, bucket, monkeypatch):
    monkeypatch.setattr(fencing, "FRESH_S", 0.5)
    out = bucket.fenced(Attempt(bucket / "claim").fence)
    (out / "early").write(b".")

    def replaced_during_an_outage(method, path):
        if path.endswith("late"):
            s3.fault = lambda _, path: (500, "Down") if path.endswith("late") else None
            Attempt(bucket / "claim")
            return 500, "Down"
        return None

    s3.fault = replaced_during_an_outage
    with pytest.raises(ReplacedError):
        (out / "late").write(b".")
    with pytest.raises(ReplacedError):
        (out / "early").remove()
    assert names(bucket) == {"claim", "early"}


def test_only_an_image_that_is_in_hand_at_three_losses_is_blamed(disk):
    def attempt(*paths):
        """Begin these images, and be lost on the last."""
        return list(map(Attempt(disk / "claim").may_begin, paths))

    assert attempt("a", "b") + attempt("a", "b") == [True] * 4  # With many in hand.
    assert (
        attempt("a") + attempt("a") + attempt("a", "b") + attempt("b") + attempt("b") == [True] * 6
    )
    last = Attempt(disk / "claim")
    assert (last.is_careful, last.may_begin("b"), last.is_careful) == (True, False, False)
    assert last.may_begin("a")


@pytest.mark.slow
def test_an_image_that_ends_its_actor_becomes_a_failed_row(disk):
    source = fill(disk / "in", 6)
    (source / "0003.jpg").write(encode(photo(3), comment="poison: whole pod"))
    line = "run", source, disk / "out", "--engine", "ray", "--workers", 1
    ended = command(*line, env=os.environ | {"PYTHONPATH": POISON})
    assert ended.returncode == 0, ended.stderr
    expected = {f"{number:04}.jpg": number for number in range(6)}
    assert numbers(disk / "out") == expected | {"0003.jpg": "crashed"}


@pytest.mark.slow
def test_an_outage_that_only_rays_workers_see_gets_its_line(s3, bucket, disk):
    source = fill(bucket / "in", 2)
    s3.fault = lambda _, path: (500, "InternalError") if path.endswith(".jpg") else None
    with started("run", source, disk / "out", "--engine", "ray", "--workers", 1) as process:
        wait_for(lambda: "is not answering" in process.stderr.readline())
        s3.fault = None
        assert process.wait(300) == 0
