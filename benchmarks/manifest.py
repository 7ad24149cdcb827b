"""How long `popout run` plans a manifest of local files, and how soon SIGTERM then ends it.

python -m benchmarks.manifest PHOTO [FILES]
"""

import argparse
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.harness import POPOUT, figure, machine, peak_megabytes

_IN_A_FOLDER = 10_000


def write_manifest(root: Path, photo: Path, count: int) -> Path:
    """Make hard links, and a table that names them."""
    with open(manifest := root / "list.csv", "w") as table:
        table.write("id,path\n")
        for start in range(0, count, _IN_A_FOLDER):
            (root / str(start)).mkdir()
            copy = shutil.copy(photo, root / str(start))
            for number in range(start, min(start + _IN_A_FOLDER, count)):
                os.link(copy, f"{root}/{start}/IMG_{number:08}.jpg")
                table.write(f"A-{number},{start}/IMG_{number:08}.jpg\n")
    return manifest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", type=Path)
    parser.add_argument("files", type=int, nargs="?", default=1_000_000)
    options = parser.parse_args()
    figure("Machine", machine())
    with tempfile.TemporaryDirectory() as scratch:
        manifest = write_manifest(Path(scratch), options.photo, options.files)
        line = [*POPOUT, "run", manifest, Path(scratch, "out"), "--verbose"]
        began = time.perf_counter()
        with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as run:
            for said in run.stderr:
                figure(said.strip()[:56], f"at {time.perf_counter() - began:.1f} s")
                if " shards, for " in said:
                    break
            figure("The driver's peak", f"{peak_megabytes(run.pid):.0f} MB")
            began = time.perf_counter()
            run.terminate()
            run.communicate()
            figure("From SIGTERM to its end", f"{time.perf_counter() - began:.1f} s")


if __name__ == "__main__":
    main()
