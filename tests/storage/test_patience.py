"""How long a request is repeated, on a clock that only pauses move."""

from types import SimpleNamespace

import pytest

from popout.storage import patience
from popout.storage.patience import BusyError, Patience, UnavailableError, UnreachableError


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, requests=0)
    clock.monotonic = lambda: clock.now
    clock.sleep = lambda seconds: setattr(clock, "now", clock.now + seconds)
    monkeypatch.setattr(patience, "time", clock)
    monkeypatch.setattr(patience, "_told", {})
    monkeypatch.setattr(patience, "random", SimpleNamespace(uniform=lambda low, high: high / 2))
    return clock


def failing(clock, error, until, meanwhile=lambda: None):
    def request():
        clock.requests += 1
        meanwhile()
        if clock.now < until:
            raise error("down")
        return "answer"

    return request


def known():
    (ask := Patience())(lambda: None, "s3://a")
    return ask


@pytest.mark.parametrize("error", [UnreachableError, UnavailableError, BusyError])
def test_five_minutes_are_ridden_out_and_no_more(clock, error):
    ask = known()
    assert ask(failing(clock, error, 299), "s3://a") == "answer"
    assert clock.requests < 250
    with pytest.raises(error):
        ask(failing(clock, error, 10**6), "s3://a")
    assert 599 < clock.now < 610
    with pytest.raises(error):  # The run's tidying up does not wait all over again.
        ask(failing(clock, error, 10**6), "s3://a")
    assert clock.now < 620


def test_a_throttled_request_waits_for_as_long_as_others_get_through(clock):
    ask = known()
    request = failing(clock, BusyError, 2000, lambda: ask(lambda: None, "s3://a"))
    assert ask(request, "s3://a") == "answer"


def test_a_server_that_has_never_answered_is_given_up_soon(clock):
    with pytest.raises(UnreachableError):
        Patience()(failing(clock, UnreachableError, 100), "s3://a")
    with pytest.raises(UnreachableError), patience.as_first_contact():
        known()(failing(clock, UnreachableError, 100), "s3://a")
    assert clock.now < 10
    assert Patience()(failing(clock, BusyError, 100), "s3://a") == "answer"
