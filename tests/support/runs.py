"""Starting popout as a user does, and reading what it wrote as a user would."""

import contextlib
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pyarrow.parquet as pq

import popout
from tests.support.photos import decode, jpeg

POISON = str(Path(__file__).parent / "poison")
COMMAND = [sys.executable, "-m", "popout"]


def run(source, out, **options):
    return popout.run(str(source), str(out), **{"progress": False, "workers": 1} | options)


def command(*arguments, **options):
    line = [*COMMAND, *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, timeout=600, **options)


def _hear_ctrl_c():
    """A shell has its background jobs ignore SIGINT, and so would their children."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@contextlib.contextmanager
def started(*arguments, **options):
    """A command in a process group of its own, which is killed afterwards."""
    line, pipe = [*COMMAND, *map(str, arguments)], subprocess.PIPE
    with subprocess.Popen(
        line,
        stdout=pipe,
        stderr=pipe,
        text=True,
        start_new_session=True,
        preexec_fn=_hear_ctrl_c,
        **options,
    ) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)


def remarks(errors):
    """A run's lines, less its progress, and less what it says of a request that a test holds."""
    routine = r"images|^s3://\S+ (is busy|is not answering|answers again)"
    return [line for line in errors.splitlines() if not re.search(routine, line)]


def kill(process):
    """Kill a started command and all its processes, and check that it was still running."""
    descendants = psutil.Process(process.pid).children(recursive=True)
    os.killpg(process.pid, signal.SIGKILL)
    for child in descendants:  # Ray's workers have process groups of their own.
        with contextlib.suppress(psutil.NoSuchProcess):
            child.kill()
    assert process.wait() == -signal.SIGKILL, "it had ended before the kill"


def wait_for(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(0.05)
    return value


def fill(folder, count):
    """Photos whose widths are 320 plus their number."""
    for number in range(count):
        (folder / f"{number:04}.jpg").write(jpeg(number))
    return folder


def results(out, whole=True):
    """The rows by path, after checking that no path has two and that every named file is whole.

    Unless it is `whole`, a cut-out may have any size.
    """
    folder = out / "results"
    table = pq.read_table(folder.path, filesystem=folder.fs).to_pylist()
    rows = {row["path"]: row for row in table}
    assert len(rows) == len(table)
    for row in table:
        for name in filter(None, [row["mask"], whole and row["cutout"]]):
            assert decode((out / name).read()).copy().size == (row["width"], row["height"])
        for crop in row["crops"] or []:
            if crop["file"]:
                decode((out / crop["file"]).read()).load()
    return rows


def numbers(out):
    """Which photo each row is of, or else its cause of failure."""
    return {
        path: row["width"] - 320 if row["width"] else row["error"].split(":")[0]
        for path, row in results(out).items()
    }


def contents(folder):
    """Every file's bytes, by name."""
    return {name: (folder / name).read() for name in names(folder)}


def copy(folder, target):
    """Copy a folder as `cp -r` does, so that every file has a new time."""
    for name, data in contents(folder).items():
        (target / name).write(data)
    return target


def touch(file):
    """Give a file on disk a later time, or one in a bucket nothing new: its ETag is its bytes'."""
    if file.is_local:
        os.utime(file.path, (0, os.stat(file.path).st_mtime + 10))


def box(row):
    return tuple(row[corner] for corner in ("x0", "y0", "x1", "y1"))


def names(folder):
    return {file.path for file in folder.files()}
