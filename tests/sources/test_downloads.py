import asyncio
import email.utils
import errno
import socket
import time
from contextlib import ExitStack, closing

import pytest
from yarl import URL

from popout.errors import StorageError, UnreadableImageError
from popout.sources.base import BytesInFlight, HostError
from popout.sources.http import downloader, failures
from popout.sources.http.host import Host
from popout.sources.http.network import NetworkCheck
from popout.sources.http.options import DownloadOptions
from tests.support.photos import jpeg
from tests.support.runs import wait_for


@pytest.fixture
def client(monkeypatch):
    monkeypatch.setattr(downloader, "_FIRST_BACKOFF_S", 0.001)
    monkeypatch.setattr("popout.sources.http.network._GRACE_S", 0)

    def make(in_flight=None, samples=(), **options):
        in_flight = in_flight or BytesInFlight(2**27)
        made = downloader.Downloader(DownloadOptions(**options), in_flight, samples, False)
        return stack.enter_context(closing(made))

    with ExitStack() as stack:
        yield make


def error_of(download):
    with pytest.raises(UnreadableImageError) as caught:
        download.result()
    return str(caught.value)


@pytest.mark.parametrize("path", ["/held", "/drip"])
def test_a_download_that_would_never_end_has_a_deadline(client, web, path):
    assert error_of(client(timeout=0.6).begin(web + path)).startswith("timed out")


def test_streams_are_cut_off_without_waiting(client, web, monkeypatch):
    monkeypatch.setattr("popout.sources.http.bodies._MAX_UNSTATED", 10**7)
    patient = client(timeout=10**6)
    assert "live stream" in error_of(patient.begin(f"{web}/webcam"))
    assert "too large" in error_of(patient.begin(f"{web}/endless"))
    assert patient.begin(f"{web}/page").result().startswith(b"<html>")


def test_a_body_that_is_cut_short_is_tried_again_and_then_fails(client, site):
    assert error_of(client().begin(f"{site.url}/cut")) == "unreachable: the connection was dropped"
    assert len(site.requests) == 3


def test_a_url_is_sent_as_it_is_spelled(client, site):
    client().begin(f"{site.url}/é b%2Fc.jpg?s=a%2Fb%3D+~#part").result()
    assert site.requests[0][0] == "/%C3%A9%20b%2Fc.jpg?s=a%2Fb%3D+~"


def test_redirects(client, site):
    site.answers = {
        "/moved": [(302, {"Location": "/get?id=2"})],
        "/local": [(302, {"Location": "file:///etc/hostname"})],
        "/loop": [(302, {"Location": "/loop"})] * 99,
    }
    assert client().begin(f"{site.url}/moved").result() == jpeg(2)
    assert error_of(client().begin(f"{site.url}/local")).startswith("forbidden")
    assert "too often" in error_of(client().begin(f"{site.url}/loop"))


def test_the_target_of_a_redirect_is_judged_as_named_by_its_host(client, site, monkeypatch):
    judged = []
    monkeypatch.setattr("popout.storage.web.check_addresses", lambda *it: not judged.append(it))
    site.answers = {"/moved": [(302, {"Location": "/a.jpg"})]}
    client().begin(f"{site.url}/moved").result()
    assert judged == [(["127.0.0.1"], False), (["127.0.0.1"], True)]


def test_a_host_gets_no_more_than_its_limit_and_holds_up_no_other(client, site):
    limited = client(host_requests=3, timeout=10**6)
    held = [limited.begin(f"{site.url}/held") for _ in range(10)]
    wait_for(lambda: len(site.requests) == 3)
    limited.begin(f"{site.url.replace('127.0.0.1', 'localhost')}/other.jpg").result()
    assert len(site.requests) == 4
    site.released.set()
    assert {download.result() for download in held} == {jpeg(1)}


def test_nothing_is_asked_for_while_too_many_bytes_are_held(client, site):
    (in_flight := BytesInFlight(100)).add(100)
    waiting = [(limited := client(in_flight)).begin(f"{site.url}/a.jpg")]
    waiting += [limited.begin(f"{site.url}/a.jpg") for _ in range(4)]
    client().begin(f"{site.url}/other.jpg").result()
    assert [path for path, _ in site.requests] == ["/other.jpg"]
    in_flight.add(-100)
    assert all(download.result() == jpeg(1) for download in waiting), "each is over the limit"


@pytest.mark.parametrize("status", [429, 503])
def test_throttling_is_waited_out(client, site, status):
    site.answers["/a.jpg"] = [(status, {})] * 4 + [(status, {"Retry-After": 1})]
    began = time.monotonic()
    assert client().begin(f"{site.url}/a.jpg").result() == jpeg(1)
    assert time.monotonic() - began >= 1


def test_a_host_that_always_throttles_is_not_pressed(client, site):
    site.answers["/a.jpg"], asking = [(429, {})] * 99, client()
    errors = {error_of(asking.begin(f"{site.url}/a.jpg")) for _ in range(3)}
    assert (errors, len(site.requests)) == ({"throttled: HTTP 429"}, 7 + 1 + 1)


def test_a_host_that_asks_for_a_long_pause_gets_it(client, site):
    tomorrow = email.utils.formatdate(time.time() + 86400, usegmt=True)
    site.answers["/a.jpg"], asking = [(503, {"Retry-After": tomorrow})], client()
    errors = {error_of(asking.begin(f"{site.url}/a.jpg")) for _ in range(3)}
    assert (errors, len(site.requests)) == ({"unreachable: HTTP 503"}, 1)


def test_a_hosts_limit_grows_with_answers_and_is_halved_once_a_round():
    async def admitted(host, then=lambda: None):
        async def hold():
            async with host.turn():
                inside.append(None)
                await leave.wait()

        inside, leave = [], asyncio.Event()
        holders = asyncio.gather(*(hold() for _ in range(99)))
        await asyncio.sleep(0)
        count = len(inside)
        then()
        leave.set()
        await holders
        return count

    async def course():
        host, began = Host(20), time.monotonic()
        first = await admitted(host, lambda: [host.answered() for _ in range(50)])
        second = await admitted(host, lambda: [host.slow_down(began, 0) for _ in range(5)])
        return first, second, await admitted(host)

    assert asyncio.run(course()) == (8, 20, 10)


def test_a_host_that_cannot_be_found_is_soon_left_alone(client, monkeypatch):
    asked = []

    def resolve(host):
        asked.append(host)
        raise socket.gaierror(socket.EAI_NONAME, "not known")

    monkeypatch.setattr("popout.storage.web.resolve", resolve)
    asking = client()
    errors = {error_of(asking.begin("http://gone.invalid/a.jpg")) for _ in range(40)}
    assert (errors, len(asked)) == ({failures.NO_SUCH_HOST}, 16)


def test_a_proxy_is_used_and_its_loss_is_ours(client, site, dead_host, monkeypatch):
    def resolve(host):
        raise socket.gaierror(socket.EAI_NONAME, "only the proxy knows it")

    monkeypatch.setattr("popout.storage.web.resolve", resolve)
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("http_proxy", site.url)
    url = "http://far.invalid/get?id=3"
    assert client().begin(url).result() == jpeg(3)
    monkeypatch.setenv("http_proxy", dead_host)
    with pytest.raises(StorageError, match="proxy"):
        client(samples=[url]).begin(url).result()
    with pytest.raises(HostError):
        client().begin(url).result()


NO_NAME = failures.of_error(socket.gaierror(socket.EAI_NONAME, ""))
NO_DNS = failures.of_error(socket.gaierror(socket.EAI_AGAIN, ""))
NO_ROUTE = failures.of_error(OSError(errno.ENETUNREACH, ""))
SILENT = failures.of_error(TimeoutError())


@pytest.mark.parametrize(
    ("known", "others", "is_lost"),
    [
        ([], [NO_DNS, NO_ROUTE], True),
        ([], [NO_DNS] * 99 + [None], False),
        ([], [NO_DNS, NO_NAME], False),
        ([], [SILENT] * 9, False),
        ([SILENT], [NO_NAME], False),
        ([NO_NAME], [NO_NAME], True),
        ([NO_ROUTE], [None], False),
        ([SILENT] * 3, [SILENT], True),
        ([SILENT, SILENT, None], [SILENT], False),
    ],
)
def test_only_the_silence_of_all_hosts_is_our_networks(known, others, is_lost, monkeypatch):
    monkeypatch.setattr("popout.sources.http.network._GRACE_S", 0)
    outcomes = {URL(f"http://h{n}.invalid/"): it for n, it in enumerate(known + others)}

    async def ask(url):
        return outcomes[url]

    check = NetworkCheck(list(outcomes)[len(known) :], ask)
    for url in list(outcomes)[: len(known)]:
        check.heard(url)
    try:
        asyncio.run(check.confirm())
    except StorageError:
        assert is_lost
    else:
        assert not is_lost


def test_workers_share_a_hosts_limit():
    limits = [DownloadOptions().shared_by(workers).host_limit for workers in (1, 4, 100)]
    assert limits == [64, 16, 8]
    assert DownloadOptions(host_requests=10).shared_by(4).host_limit == 2
