"""A run that is killed at random moments, and what it leaves.

python -m benchmarks.endurance IMAGES [--count 10000]
"""

import argparse
import contextlib
import os
import random
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pyarrow.parquet as pq
from PIL import Image

from benchmarks.harness import POPOUT, figure, machine, timed

KILLS = 20


def kills(source: Path, out: Path, count: int) -> None:
    """SIGKILL for the whole process group: a quarter during start-up, and the rest during work."""

    def newest_mask() -> int:
        return max((folder.stat().st_mtime_ns for folder in out.glob("masks/*")), default=0)

    rng, landed, quiet = random.Random(0), 0, subprocess.DEVNULL
    for number in range(KILLS):
        line, before = [*POPOUT, "run", source, out], newest_mask()
        with subprocess.Popen(line, stdout=quiet, stderr=quiet, start_new_session=True) as process:
            while number % 4 and process.poll() is None and newest_mask() == before:
                time.sleep(0.1)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(rng.uniform(0.2, 5))
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                landed += 1
    stored = len(list(out.glob("masks/*/*")))
    timed("run", source, out)
    rows = pq.read_table(out / "results").to_pylist()
    paths, broken = {row["path"] for row in rows}, 0
    for row in rows:
        try:
            with Image.open(out / row["mask"]) as mask:
                broken += mask.copy().size != (row["width"], row["height"])
        except (OSError, TypeError):
            broken += 1
    figure("Kills that landed", f"{landed}, with {stored:,} of {count:,} masks stored by then")
    figure(
        "Rows lost; rows doubled; broken files",
        f"{count - len(paths)}; {len(rows) - len(paths)}; {broken}",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, help="linked to as often as it takes")
    parser.add_argument("--count", type=int, default=10_000)
    options = parser.parse_args()
    count, files = options.count, sorted(options.images.resolve().iterdir())
    figure("Machine", machine())
    with tempfile.TemporaryDirectory() as scratch:
        for number in range(count):
            turn, index = divmod(number, len(files))
            link = Path(scratch, "in", str(turn), files[index].name)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(files[index])
        kills(Path(scratch, "in"), Path(scratch, "out"), count)


if __name__ == "__main__":
    main()
