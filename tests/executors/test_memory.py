import os
import subprocess
import sys

import pytest

from popout.errors import UnreadableImageError
from popout.executors import memory
from popout.ops.photo import Photo
from popout.processor.limits import within_limits
from tests.support.photos import png_that_claims

GB = 2**30
HOLDER = """
import sys
from popout.executors import memory

memory.memory_limit = lambda: 8 * 2**30
sleep, memory.time.sleep = memory.time.sleep, lambda s: print("waits", flush=True) or sleep(s)
with memory.reserved(float(sys.argv[1]) * 2**30):
    print("works", flush=True)
    input()
"""


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/a/b", {"a/b/memory.max": "max", "a/memory.max": 1000, "memory.max": 2000}, 1000),
        ("0::/outside", {"memory.max": 2000}, 2000),
        ("3:cpu:/x\n2:memory:/job", {"memory/job/memory.limit_in_bytes": 3000}, 3000),
        ("2:memory:/", {"memory/memory.limit_in_bytes": 2**63 - 4096}, None),
        (None, {}, None),
    ],
)
def test_the_limit_is_the_lowest_of_the_cgroups_and_the_machine(tmp_path, groups, files, expected):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | ({"proc/self/cgroup": groups} if groups else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    machine = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    assert memory.memory_limit(tmp_path) == (expected or machine)


def test_images_wait_until_they_fit_and_a_crash_frees_its_share(tmp_path, request):
    def start(gigabytes):
        line, env = [sys.executable, "-c", HOLDER, str(gigabytes)], {"TMPDIR": str(tmp_path)}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        process = subprocess.Popen(line, env=os.environ | env, **pipes)
        request.addfinalizer(lambda: process.kill() or process.communicate())
        return process, process.stdout.readline().strip()

    (first, one), (second, two), (large, three) = start(1.5), start(2), start(6)
    assert (one, two, three) == ("works", "works", "waits")
    assert start(0.01)[1] == "works", "a small image waits for nothing"
    first.kill()
    second.kill()
    assert "works\n" in large.stdout


def test_an_image_that_can_never_fit_is_refused_from_its_header(monkeypatch):
    monkeypatch.setattr(memory, "memory_limit", lambda: 4 * GB)
    scan = Photo(png_that_claims(20_000, 20_000))
    with (
        pytest.raises(UnreadableImageError, match=r"too large: it needs about \d\.\d GB"),
        within_limits(scan, 30, needs_pixels=True),
    ):
        pass
