import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from popout.errors import PopoutError
from popout.store import lease
from popout.store.lease import Lease, is_held
from tests.support.runs import names, wait_for

ELSEWHERE = {"host": "other", "pid": 1, "held": True, "renewed": 0}


def test_a_second_holder_is_refused_until_the_first_leaves(place):
    with Lease(place, "out"):
        assert is_held(place)
        with pytest.raises(PopoutError, match="in use by another run"), Lease(place, "out"):
            pass
    assert not is_held(place)
    with Lease(place, "out"):
        assert len(names(place)) == 1


def test_exactly_one_of_several_simultaneous_contenders_wins(place):
    start, end = threading.Barrier(4), threading.Barrier(4)

    def contend(_):
        start.wait()
        try:
            with Lease(place, "out"):
                end.wait(60)
                return True
        except PopoutError:
            end.wait(60)
            return False

    assert sum(ThreadPoolExecutor(4).map(contend, range(4))) == 1


def test_a_silent_owner_elsewhere_is_replaced(place, monkeypatch):
    monkeypatch.setattr(lease, "LEASE_TTL_S", 0.3)
    (place / "theirs.json").write_json(ELSEWHERE)
    with Lease(place, "out"):
        assert "theirs.json" not in names(place)


def test_an_owner_elsewhere_that_renews_is_respected(place):
    (place / "theirs.json").write_json(ELSEWHERE)
    attempt = ThreadPoolExecutor(1).submit(Lease(place, "out").__enter__)
    while not attempt.done():
        (place / "theirs.json").write_json(ELSEWHERE | {"renewed": time.time()})
    with pytest.raises(PopoutError, match="on other"):
        attempt.result()


def test_an_owner_notices_that_it_was_replaced(disk, monkeypatch):
    monkeypatch.setattr(lease, "HEARTBEAT_S", 0.2)
    with Lease(disk, "out") as held:
        disk.remove_files()
        with pytest.raises(PopoutError, match="took over"):
            wait_for(held.check, 30)


def test_a_namesake_machine_is_not_taken_for_this_one(disk, tmp_path, monkeypatch):
    """The owner has this host's name and an id that no process here has, but another disk."""
    monkeypatch.setattr(lease, "HEARTBEAT_S", 0.1)
    with monkeypatch.context() as patch:
        patch.setattr("tempfile.tempdir", str(tmp_path))
        owner = Lease(disk / "leases", "out")
    monkeypatch.setattr("os.getpid", lambda: 2**30)
    with owner:
        assert is_held(disk / "leases")
        with pytest.raises(PopoutError, match="in use"), Lease(disk / "leases", "out"):
            pass
        owner.check()


@pytest.mark.parametrize("damage", [b"", b"{}", b"\0\0"])
def test_a_damaged_claim_holds_nothing(place, damage):
    (place / "theirs.json").write(damage)
    assert not is_held(place)
    with Lease(place, "out"):
        assert "theirs.json" not in names(place)
