"""Timing whole commands, watching their memory, and printing figures."""

import contextlib
import platform
import re
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from popout.executors.cores import available_cores

POPOUT = [sys.executable, "-m", "popout"]


def machine() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    fields = {
        name.strip(): value.strip() for name, _, value in (line.partition(":") for line in lines)
    }
    name = fields.get("model name") or platform.processor()
    family = f" (family {fields['cpu family']})" if "cpu family" in fields else ""
    vnni = " with VNNI" if "vnni" in fields.get("flags", "") else ""
    return f"{available_cores()} cores of {name}{family}{vnni}"


def figure(name: str, value: str) -> None:
    print(f"{name:<58}{value}", flush=True)


def print_markdown(rows: list[list[str]]) -> None:
    for row in [rows[0], ["---"] * len(rows[0]), *rows[1:]]:
        print("| " + " | ".join(row) + " |")


@dataclass(frozen=True)
class Timing:
    seconds: float
    worker_megabytes: list[float]
    """Twice a second, the peak memory so far of the largest worker: a sandbox and its parent."""
    driver_megabytes: list[float]


def timed(*arguments: object, program: list[str] = POPOUT, watch: bool = False) -> Timing:
    """Run a command to its end, start-up included."""
    workers, driver, ended = [], [], threading.Event()

    def look(process: psutil.Process) -> None:
        while not ended.wait(0.5):
            with contextlib.suppress(psutil.Error, OSError):
                if memory := _worker_memory(process):
                    workers.append(memory)
                    driver.append(process.memory_info().rss / 1e6)

    line, began = [*program, *map(str, arguments)], time.perf_counter()
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(line, stdout=log, stderr=log) as process,
    ):
        if watch:
            threading.Thread(target=look, args=[psutil.Process(process.pid)]).start()
        try:
            if process.wait():
                log.seek(0)
                raise SystemExit(f"failed: {' '.join(line)}\n{log.read()}")
        finally:
            ended.set()
    return Timing(time.perf_counter() - began, workers, driver)


def _worker_memory(driver: psutil.Process) -> float:
    """The kernel keeps each process's peak, so that one between two looks counts too."""
    sandboxes = [
        child
        for child in driver.children(recursive=True)
        if "popout.executors.sandbox" in child.cmdline()
    ]
    return max(
        (peak_megabytes(child.pid) + peak_megabytes(child.ppid()) for child in sandboxes), default=0
    )


def peak_megabytes(pid: int) -> float:
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 / 1e6 if found else 0


def by_fifths(samples: list[float]) -> str:
    """The peak in each fifth of a run."""
    step = len(samples) / 5
    return (
        ", ".join(f"{max(samples[int(n * step) : int((n + 1) * step) + 1]):.0f}" for n in range(5))
        + " MB"
    )
