"""Timing whole commands, watching their memory, and printing figures."""

import contextlib
import platform
import subprocess
import sys
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import psutil

from popout.runtime.cores import available_cores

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


@dataclass(frozen=True)
class Timing:
    seconds: float
    worker_megabytes: list[float]
    """Once a second, the resident memory of the largest worker: its actor and its sandbox."""
    driver_megabytes: list[float]


def timed(*arguments: object, program: list[str] = POPOUT, watch: bool = False) -> Timing:
    """Run a command to its end, start-up included."""
    workers, driver, began = [], [], time.perf_counter()
    line = [*program, *map(str, arguments)]
    with psutil.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while watch and process.poll() is None:
            with contextlib.suppress(psutil.Error):
                if memory := _worker_memory(process):
                    workers.append(memory)
                    driver.append(process.memory_info().rss / 1e6)
                process.wait(1)
        if process.wait():
            raise SystemExit(f"failed: {' '.join(line)}")
    return Timing(time.perf_counter() - began, workers, driver)


def _worker_memory(driver: psutil.Process) -> float:
    workers: dict[int, float] = defaultdict(float)
    for child in driver.children(recursive=True):
        if "popout.runtime.sandbox" in child.cmdline():
            workers[child.ppid()] += child.memory_info().rss
    return (
        max(
            (size + psutil.Process(pid).memory_info().rss for pid, size in workers.items()),
            default=0,
        )
        / 1e6
    )


def by_fifths(samples: list[float]) -> str:
    """The peak in each fifth of a run."""
    step = len(samples) / 5
    return (
        ", ".join(f"{max(samples[int(n * step) : int((n + 1) * step) + 1]):.0f}" for n in range(5))
        + " MB"
    )
