"""A real S3 server on loopback, started as users start it."""

import contextlib
import os
import socket
import subprocess
import time
from pathlib import Path

KEYS = {
    "AWS_ACCESS_KEY_ID": "popout-test",
    "AWS_SECRET_ACCESS_KEY": "popout-test-secret",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}


def is_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _is_free(port):
    with socket.socket() as probe, contextlib.suppress(OSError):
        probe.bind(("127.0.0.1", port))
        return True
    return False


@contextlib.contextmanager
def seaweedfs(folder):
    """Yields the server's URL."""
    offsets = (0, 1, 2, 3, 10_000, 10_001, 10_002, 10_003)
    port = next(
        port
        for port in range(12_000, 20_000, 4)
        if all(_is_free(port + offset) for offset in offsets)
    )
    line = [Path(__file__).parents[2] / "infra" / "local-s3", folder, str(port)]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(line, env=os.environ | KEYS, stdout=quiet, stderr=quiet) as server:
        try:
            while not is_open(port):
                assert server.poll() is None, "SeaweedFS did not start"
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()
