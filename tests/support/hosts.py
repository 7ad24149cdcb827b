"""A head, two workers and S3, each with a network and files of its own. None has a way out."""

import contextlib
import functools
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support.runs import COMMAND, wait_for

ADDRESSES = {"head": "10.77.0.1", "one": "10.77.0.2", "two": "10.77.0.3", "storage": "10.77.0.4"}
WORKERS = "one", "two"
RAY = f"{ADDRESSES['head']}:6379"
_APART = ["unshare", "--net", "--mount", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]


def problem():
    """Say why no such hosts can be made here, if so."""
    if missing := [name for name in ("unshare", "nsenter", "ip") if not shutil.which(name)]:
        return f"{missing[0]} is not installed"
    line = [
        *_APART,
        "sh",
        "-c",
        "ip link add one type veth peer two && ip link add six type bridge",
    ]
    made = subprocess.run(line, capture_output=True, text=True)
    return made.returncode and f"namespaces cannot be made: {made.stderr.strip()}"


class Hosts:
    """`own` is an empty folder with a short name. Each host has a different disk there."""

    def __init__(self, stack, own, s3):
        self._stack, self._own = stack, own
        self._pids = {name: self._make() for name in ("switch", *ADDRESSES)}
        self._shell("switch", "ip link add switch type bridge && ip link set switch up")
        for name, address in ADDRESSES.items():
            self._plug_in(name, address)
        with ThreadPoolExecutor(1) as thread, thread.submit(self._listen).result() as listening:
            endpoint = stack.enter_context(s3.also_on(listening))
        self._environment = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "HF_HOME": os.environ.get("HF_HOME", os.path.expanduser("~/.cache/huggingface")),
            **dict.fromkeys(("HOME", "TMPDIR", "RAY_TMPDIR", "XDG_CACHE_HOME"), own),
            "AWS_ENDPOINT_URL": endpoint,
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1",
            "GLOO_SOCKET_IFNAME": "eth0",
        }
        self._start_ray()

    def _make(self):
        line = [*_APART, "sh", "-c", "echo; exec sleep infinity"]
        holder = self._stack.enter_context(subprocess.Popen(line, stdout=subprocess.PIPE))
        self._stack.callback(holder.kill)  # That ends every process of the host.
        holder.stdout.readline()
        return Path(f"/proc/{holder.pid}/task/{holder.pid}/children").read_text().strip()

    def _on(self, name):
        return ["nsenter", "--target", self._pids[name], "--net", "--mount", "--uts", "--pid"]

    def _shell(self, name, script):
        subprocess.run([*self._on(name), "sh", "-ec", script], check=True)

    def _plug_in(self, name, address):
        in_switch = ["nsenter", "--target", self._pids["switch"], "--net", "ip", "link"]
        cable = "add", "name", name, "up", "type", "veth", "peer", "eth0", "netns", self._pids[name]
        subprocess.run([*in_switch, *cable], check=True)
        self._shell("switch", f"ip link set dev {name} master switch")
        names = "".join(f"{it} {host}\n" for host, it in ADDRESSES.items())
        self._shell(
            name,
            f"""
            hostname {name}; ip link set lo up
            ip address add {address}/24 dev eth0; ip link set eth0 up
            mount -t tmpfs own {self._own}; mount -t tmpfs own /dev/shm
            printf '127.0.0.1 localhost\n{names}' > {self._own}/hosts
            mount --bind {self._own}/hosts /etc/hosts
            # With this file, Ray asks no cloud about the machine.
            echo '{{}}' > {self._own}/ray_bootstrap_config.yaml
            """,
        )

    def _listen(self):
        """Move this thread into the storage's network, and open a socket there."""
        with open(f"/proc/{self._pids['storage']}/ns/net") as network:
            os.setns(network, os.CLONE_NEWNET)
        return socket.create_server((ADDRESSES["storage"], 9000), backlog=256)

    def start(self, name, *line, **pipes):
        """Start a command on a host."""
        pipes = pipes or {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        line = [*self._on(name), *map(str, line)]
        return subprocess.Popen(line, env=self._environment, text=True, **pipes)

    def _start_ray(self):
        common = "ray start --block --object-store-memory=200000000 --node-ip-address"
        head = f"{common} {ADDRESSES['head']} --head --num-cpus=0 --include-dashboard=false"
        self.start("head", "sh", "-c", head)
        for name in WORKERS:  # A node that Ray has given up comes back as a new one, as a pod does.
            worker = f"{common} {ADDRESSES[name]} --address {RAY} --num-cpus=1"
            self.start(name, "sh", "-c", f"while :; do {worker}; sleep 1; done")
        self.wait_for_workers()

    def wait_for_workers(self):
        def status():
            line, pipes = ("ray", "status", "--address", RAY), {"stderr": subprocess.DEVNULL}
            return self.start("head", *line, stdout=subprocess.PIPE, **pipes).communicate()[0]

        wait_for(lambda: "/2.0 CPU" in status())

    def popout(self, *arguments):
        """Start a command on the head. Returns a function that waits for its status and log.

        Its `reach` waits for a condition, which must hold before the command ends.
        """
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        process = self.start("head", *COMMAND, *arguments, "--address", RAY, **pipes)

        @functools.cache
        def finish():
            log = process.communicate(timeout=900)[0]
            return process.returncode, log

        def reach(condition):
            wait_for(lambda: condition() or process.poll() is not None, 500)
            assert condition(), finish()[1]

        finish.reach = reach
        return finish

    @contextlib.contextmanager
    def cut_off(self, name, seconds=60):
        """Drop a host's packets, for this block and for at least so long."""
        self._shell("switch", f"ip link set dev {name} nomaster")
        end = time.monotonic() + seconds
        try:
            yield
            time.sleep(max(0, end - time.monotonic()))
        finally:
            self._shell("switch", f"ip link set dev {name} master switch")
