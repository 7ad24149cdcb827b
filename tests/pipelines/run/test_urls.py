"""Lists of URLs, and lists at a URL."""

import gzip
import os
import signal
import socket

import pyarrow as pa
import pytest

import popout
from popout import PopoutError, StorageError
from popout.storage import addresses
from popout.storage.tables import encode_table
from tests.support.photos import jpeg
from tests.support.runs import fill, names, numbers, results, run, started, wait_for

pytestmark = pytest.mark.usefixtures("warm")


def listed(disk, urls):
    (disk / "urls.txt").write("\n".join(urls).encode())
    return disk / "urls.txt"


@pytest.fixture
def no_name_server(monkeypatch):
    """Names fail as they do without a network, and no look-up leaves the machine."""

    def resolve(host):
        if host.endswith(".invalid"):
            raise socket.gaierror(socket.EAI_AGAIN, "Temporary failure in name resolution")
        return addresses.resolve(host)

    monkeypatch.setattr("popout.storage.web.resolve", resolve)


def test_a_list_of_urls(disk, web, dead_host):
    expected = {
        f"{web}/get?id=1": 1,
        f"{web}/busy.jpg": 1,
        f"{web}/gone.jpg": "missing",
        f"{web}/private.jpg": "forbidden",
        f"{web}/page": "not a readable image",
        f"{dead_host}/a.jpg": "unreachable",
    }
    source = listed(disk, [*expected, f"{web}/signed.jpg?X-Amz-Signature=hush"])
    run(source, disk / "out")
    assert numbers(disk / "out") == expected | {f"{web}/signed.jpg": 1}
    assert "hush" not in str(results(disk / "out")) + str(names(disk / "out"))
    assert run(source, disk / "out").computed == 0


@pytest.mark.usefixtures("no_name_server")
def test_a_list_that_is_nearly_all_dead_finishes(disk, web, dead_host):
    dead = [f"http://h{n}.invalid/a.jpg" for n in range(400)]
    dead += [f"{host}/gone.jpg?{n}" for n in range(91) for host in [dead_host, web][n % 2 :][:1]]
    source = listed(disk, [*dead, *(f"{web}/get?id={n}" for n in range(15))])
    summary = run(source, disk / "out")
    assert (summary.ok, summary.failures) == (15, {"unreachable": 446, "missing": 45})
    assert run(source, disk / "out", retry_failed=True).computed == len(dead)


def test_dead_hosts_alone_are_failed_rows(disk, dead_host):
    with pytest.raises(PopoutError, match="every image failed: 2 unreachable"):
        run(listed(disk, [f"{dead_host}/a.jpg", f"{dead_host}/b.jpg"]), disk / "out")


@pytest.mark.usefixtures("no_name_server")
def test_the_loss_of_our_network_stops_the_run_and_blames_no_url(disk):
    with pytest.raises(StorageError, match="the network is down"):
        run(listed(disk, [f"http://h{n}.invalid/a.jpg" for n in range(40)]), disk / "out")
    assert not names(disk / "out/results") | names(disk / "out/.state/journal")


@pytest.mark.parametrize("agent", [None, "ourbot/2 (+https://example.org/bot)"])
def test_every_request_says_who_asks(disk, site, agent):
    site.files["/list.txt"] = b"a.jpg"
    run(f"{site.url}/list.txt", disk, user_agent=agent)
    assert {path for path, _ in site.requests} == {"/list.txt", "/a.jpg"}
    said = {headers["User-Agent"] for _, headers in site.requests}
    assert said == {agent or f"popout/{popout.__version__}"}
    with pytest.raises(PopoutError, match="one line"):
        run(f"{site.url}/list.txt", disk, user_agent="a\r\nCookie: b")


@pytest.mark.parametrize("name", ["list.csv.gz", "list.parquet"])
def test_a_list_behind_a_signed_url(disk, site, name):
    entries = [f"{site.url}/get?id=2", "../open/a b.jpg"]
    site.files = {
        "/signed/list.csv.gz": gzip.compress("\n".join(["url", *entries]).encode()),
        "/signed/list.parquet": encode_table(pa.table({"url": entries})),
        "/open/a b.jpg": jpeg(3),
    }
    source = f"{site.url}/signed/{name}?X-Amz-Credential=a/b/c.d&X-Amz-Signature="
    assert run(f"{source}hush", disk).ok == 2
    assert numbers(disk) == dict(zip(entries, [2, 3], strict=True))
    assert run(f"{source}hush-renewed", disk).computed == 0
    assert b"hush" not in (disk / "run.json").read()
    with pytest.raises(StorageError, match="403") as caught:
        run(f"{source}expired", disk)
    assert "expired" not in str(caught.value)


def test_a_list_from_the_web_cannot_name_local_files(disk, site):
    secret = (fill(disk / "private", 1) / "0000.jpg").path
    local = [f"file://{secret}", f"FILE://{secret}", f"ftp://a::file://{secret}"]
    site.files["/list.txt"] = "\n".join(["A title", *local, secret]).encode()
    run(f"{site.url}/list.txt", disk / "out")
    assert numbers(disk / "out") == dict.fromkeys(local, "forbidden") | {secret: 1}, "the site's"


def test_a_list_from_a_public_host_cannot_name_a_private_one(disk, site, monkeypatch):
    monkeypatch.setattr("popout.sources.manifest.resolve", lambda host: ["93.184.216.34"])
    site.files["/list.txt"] = f"{site.url}/a.jpg".encode()
    with pytest.raises(PopoutError, match="1 forbidden"):
        run(f"{site.url}/list.txt", disk)
    assert {path for path, _ in site.requests} == {"/list.txt"}


@pytest.mark.parametrize(
    ("engine", "number"),
    [
        ("local", signal.SIGTERM),
        pytest.param("local", signal.SIGINT, marks=pytest.mark.slow),
        pytest.param("ray", signal.SIGTERM, marks=pytest.mark.slow),
    ],
)
def test_a_signal_ends_a_run_that_hosts_are_holding(disk, site, engine, number):
    source = listed(disk, [f"{site.url}/{path}" for path in ("a.jpg", "drip", "held")])
    options = "--timeout", 10**6, "--engine", engine, "--workers", 1
    with started("run", source, disk / "out", *options) as process:
        wait_for(lambda: names(disk / "out/masks"))
        os.kill(process.pid, number)
        assert process.communicate(timeout=120)[1].endswith("The same command continues.\n")
    assert process.returncode == 130
    assert popout.status(str(disk / "out")).failed == 0
