#!/usr/bin/env python3
"""A Ray cluster on this machine, with the real job server and autoscaler. Ctrl-C stops it.

    cluster/local.py                    prints the variables that other shells need
    cluster/local.py -- COMMAND ...     runs one command with them, and stops

Its head has no CPUs. Everything listens on loopback, behind a token made for this cluster.
"""

import argparse
import contextlib
import json
import os
import secrets
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from popout.executors.cluster import LOCAL_SETTINGS
from popout.executors.cores import available_cores

HEAD_ID, HEAD_TYPE = "f" * 51 + "00000", "ray.head.default"
PROVIDER = """
import tempfile
from ray.autoscaler._private.fake_multi_node.node_provider import FakeMultiNodeProvider

tempfile.TMP_MAX = 10_000
"""
"""Ray numbers each new node's sockets and logs only up to `TMP_MAX`, which Python sets to 20."""


def configuration(address: str, nodes: int, gpus: int, idle: float) -> dict[str, object]:
    def node_type(count: int, **resources: int) -> dict[str, object]:
        return {"resources": resources, "node_config": {}, "min_workers": 0, "max_workers": count}

    types = {HEAD_TYPE: node_type(0, CPU=0, cpu_node=1), "cpu": node_type(nodes, CPU=1, cpu_node=1)}
    return {
        "cluster_name": "popout-local",
        "max_workers": nodes + gpus,
        "idle_timeout_minutes": idle / 60,
        "provider": {
            # Its nodes are processes. By its short name it needs a file that Ray's wheel lacks.
            "type": "external",
            "module": "local_nodes.FakeMultiNodeProvider",
            "gcs_address": address,
            "head_node_id": HEAD_ID,
            "use_node_id_as_ip": True,
            "disable_node_updaters": True,
            "disable_launch_config_check": True,
            "launch_multiple": True,
        },
        "available_node_types": types | ({"gpu": node_type(gpus, CPU=2, GPU=1)} if gpus else {}),
        "head_node_type": HEAD_TYPE,
        "auth": {},
        "file_mounts": {},
        "cluster_synced_files": [],
        **{
            f"{kind}_commands": []
            for kind in (
                "initialization",
                "setup",
                "head_setup",
                "worker_setup",
                "head_start_ray",
                "worker_start_ray",
            )
        },
    }


@contextlib.contextmanager
def local_cluster(
    nodes: int, gpus: int = 0, idle: float = 60, **variables: str
) -> Iterator[dict[str, str]]:
    """Yields the environment variables that reach it. Its nodes get `variables` too."""
    with tempfile.TemporaryDirectory(prefix="ray-", dir="/tmp", ignore_cleanup_errors=True) as name:
        folder, (port, web, client) = Path(name), _free_ports(3)
        (folder / "token").write_text(secrets.token_hex(32))
        reach = LOCAL_SETTINGS | {
            "RAY_ADDRESS": f"127.0.0.1:{port}",
            "RAY_API_SERVER_ADDRESS": f"http://127.0.0.1:{web}",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN_PATH": str(folder / "token"),
        }
        # A head asks cloud metadata addresses about the machine, unless this file is in its home.
        # So it gets a home of its own, and pointers to what jobs need from the real one.
        settings = folder / "ray_bootstrap_config.yaml"
        settings.write_text(json.dumps(configuration(reach["RAY_ADDRESS"], nodes, gpus, idle)))
        from_home = {
            "AWS_CONFIG_FILE": str(Path.home() / ".aws/config"),
            "AWS_SHARED_CREDENTIALS_FILE": str(Path.home() / ".aws/credentials"),
            "XDG_CACHE_HOME": str(Path.home() / ".cache"),
        }
        own = {
            "HOME": name,
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "RAY_FAKE_CLUSTER": "1",
            "RAY_CLOUD_INSTANCE_ID": HEAD_ID,
            "RAY_NODE_TYPE_NAME": HEAD_TYPE,
            "RAY_enable_autoscaler_v2": "1",
        }
        environment = from_home | os.environ | reach | own | variables
        (folder / "local_nodes.py").write_text(PROVIDER)
        paths = filter(None, (name, environment.get("PYTHONPATH")))
        environment["PYTHONPATH"] = os.pathsep.join(paths)
        for unwanted in ("RAY_ADDRESS", "RAY_AUTH_TOKEN"):
            environment.pop(unwanted, None)
        options = {
            "num-cpus": 0,
            "num-gpus": 0,
            "resources": json.dumps({"cpu_node": 1}),
            "port": port,
            "dashboard-port": web,
            "ray-client-server-port": client,
            "dashboard-agent-listen-port": 0,
            "min-worker-port": 0,
            "max-worker-port": 0,
            "temp-dir": folder,
            "autoscaling-config": settings,
        }
        start = [sys.executable, "-m", "ray.scripts.scripts", "start", "--head", "--block"]
        with (
            open(folder / "head.log", "wb") as log,
            subprocess.Popen(
                [*start, *(f"--{option}={value}" for option, value in options.items())],
                env=environment,
                cwd=folder,
                stdout=log,
                stderr=log,
                start_new_session=True,
            ) as head,
        ):
            try:
                while not (folder / "ray_current_cluster").exists():
                    if head.poll() is not None:
                        raise SystemExit(f"Ray did not start:\n{(folder / 'head.log').read_text()}")
                    time.sleep(0.2)
                yield reach
            finally:
                # Its own processes and no others, which `ray stop` would not tell apart.
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(head.pid, signal.SIGKILL)


def _free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [server.getsockname()[1] for server in servers]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument(
        "--nodes", type=int, default=available_cores(), help="the most one-core workers"
    )
    parser.add_argument("--gpus", type=int, default=0, help="the most workers that claim a GPU")
    parser.add_argument("--idle", type=float, default=60, help="seconds before an idle worker goes")
    parser.add_argument("command", nargs="*")
    options = parser.parse_args()
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    with (
        contextlib.suppress(KeyboardInterrupt),
        local_cluster(options.nodes, options.gpus, options.idle) as reach,
    ):
        if options.command:
            sys.exit(subprocess.run(options.command, env=os.environ | reach).returncode)
        for name, value in reach.items():
            print(f"export {name}={shlex.quote(value)}", flush=True)
        signal.pause()
    sys.exit(130 if options.command else 0)


if __name__ == "__main__":
    main()
