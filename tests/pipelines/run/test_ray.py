import contextlib
import ipaddress
import os
import shutil
import subprocess

import psutil
import pytest

from popout.storage.cache import cache_root
from tests.support.runs import COMMAND, fill, remarks, results, run, started, wait_for


@pytest.mark.slow
def test_ray_is_quiet_and_private_and_gives_the_masks_of_one_worker(
    s3, bucket, disk, tmp_path, monkeypatch
):
    source, home = fill(bucket / "in", 60), tmp_path / "home"
    home.mkdir()
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    run(source, disk / "alone", engine="local", workers=1)

    addresses = set()
    with (
        s3.holding("GET", ".jpg", after=20) as held,
        started(
            "run",
            source,
            disk / "ray",
            "--engine",
            "ray",
            env=os.environ | {"HOME": str(home), "XDG_CACHE_HOME": str(cache_root().parent)},
        ) as process,
    ):
        wait_for(held.is_set)
        driver = psutil.Process(process.pid)
        for member in [driver, *driver.children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                addresses |= {
                    end.ip
                    for link in member.net_connections()
                    for end in (link.laddr, link.raddr)
                    if end
                }
        held.release()
        printed, errors = process.communicate(timeout=300)

    assert addresses
    assert all(
        ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback for address in addresses
    )
    assert not list(home.iterdir()), "no token of Ray's, and no telemetry of a runtime's"
    assert printed.splitlines()[0] == "60 ok, 0 failed."
    assert len(printed.splitlines()) == 3
    assert remarks(errors) == ["device: cpu"]
    alone, together = results(disk / "alone"), results(disk / "ray")
    for path, row in alone.items():
        assert together[path] | {"finished_at": None} == row | {"finished_at": None}
        assert (disk / "ray" / row["mask"]).read() == (disk / "alone" / row["mask"]).read()


@pytest.mark.skipif(not shutil.which("strace"), reason="strace is not installed")
@pytest.mark.slow
def test_a_local_run_addresses_nothing_but_loopback(disk, tmp_path):
    trace = [
        "strace",
        "-f",
        "--seccomp-bpf",
        "-e",
        "trace=connect,bind,sendto",
        "-o",
        tmp_path / "trace",
    ]
    line = [*COMMAND, "run", str(fill(disk / "in", 4)), str(disk / "out"), "--engine", "ray"]
    subprocess.run([*trace, *line], check=True, capture_output=True, timeout=600)
    calls = [call for call in (tmp_path / "trace").read_text().splitlines() if "AF_INET" in call]
    assert calls
    assert [call for call in calls if "127.0.0.1" not in call and '"::1"' not in call] == []
