import subprocess
import sys

import pytest

TWO_SESSIONS = """
import faulthandler, os, ray, signal
from popout.executors.cluster import ray_session

def own_threads():
    names = [open(f"/proc/self/task/{task}/comm").read() for task in os.listdir("/proc/self/task")]
    return names.count(open("/proc/self/comm").read())  # Those that no library has named.

faulthandler.enable()
signal.signal(signal.SIGTERM, lambda *_: print("handled", flush=True))
counts = []
for _ in range(2):
    with ray_session():
        assert ray.get(ray.remote(lambda: 7).remote()) == 7
    counts.append(own_threads())
print("more threads:", counts[1] - counts[0], flush=True)
signal.raise_signal(signal.SIGTERM)
os.abort()
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_private_ray_leaves_no_exporter_running_and_the_callers_handlers_in_place(tmp_path):
    line = [sys.executable, "-c", TWO_SESSIONS]
    ended = subprocess.run(line, capture_output=True, text=True, cwd=tmp_path, timeout=300)
    assert ended.stdout.splitlines() == ["more threads: 0", "handled"]
    assert "Fatal Python error: Aborted" in ended.stderr
