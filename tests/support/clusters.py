"""Driving a local cluster from outside, as its users do."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import requests

from tests.support.runs import wait_for

ROOT = Path(__file__).parents[2]


class Cluster:
    def __init__(self, reach):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self.address = reach["RAY_ADDRESS"]
        self.environment = os.environ | reach | {"PATH": path}
        del self.environment["RAY_ADDRESS"]
        token = Path(reach["RAY_AUTH_TOKEN_PATH"]).read_text()
        self._web, self._headers = (
            reach["RAY_API_SERVER_ADDRESS"],
            {"Authorization": f"Bearer {token}"},
        )

    def get(self, path, token=True):
        return requests.get(
            f"{self._web}{path}", headers=self._headers if token else {}, timeout=60
        )

    def nodes(self):
        """Every node that it has ever had."""
        return self.get("/api/v0/nodes").json()["data"]["result"]["result"]

    def workers(self, kind="cpu"):
        """The raylets of the nodes of one type that are up."""
        found = []
        for process in psutil.process_iter(["name"]):
            with contextlib.suppress(psutil.Error):
                if (
                    process.info["name"] == "raylet"
                    and f"--gcs-address={self.address}" in process.cmdline()
                    and process.environ().get("RAY_NODE_TYPE_NAME") == kind
                ):
                    found.append(process)
        return found

    def busy_workers(self, title, kind="cpu"):
        """Those with a process of this title, which Ray takes from its task or actor."""
        found = []
        for raylet in self.workers(kind):
            with contextlib.suppress(psutil.Error):
                if any(title in " ".join(child.cmdline()) for child in raylet.children(True)):
                    found.append(raylet)
        return found

    def lose_a_node(self, title):
        """End one busy node and all that runs on it, without notice."""
        raylet = wait_for(lambda: self.busy_workers(title))[0]
        for process in [raylet, *raylet.children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        wait_for(lambda: raylet not in self.workers())

    @contextlib.contextmanager
    def job(self, name, *arguments):
        """Submit one of the job files. Yields a function that waits for its status and log."""
        line = [ROOT / "cluster/jobs" / name, *map(str, arguments)]
        with subprocess.Popen(
            line,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        ) as process:

            def finish():
                log = process.communicate(timeout=600)[0]
                return process.returncode, log

            try:
                yield finish
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
