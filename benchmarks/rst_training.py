"""The cost of training RST: the whole run, and one tree beside scikit-learn's.

python -m benchmarks.rst_training run DUTS-TR OUT --recipe recipes/default.toml
python -m benchmarks.rst_training tree OUT

`run` passes its arguments to `popout train rst`. `tree` reads the patches that it left in OUT.
"""

import contextlib
import math
import statistics
import sys
import time
from pathlib import Path

import numpy as np
import psutil
from sklearn.tree import DecisionTreeClassifier

from benchmarks.harness import POPOUT, figure, machine
from popout.ops.rst.settings import ForestConfig
from popout.ops.rst.tree import binary_labels, draw_rows, fit_tree
from popout.storage.location import Location
from popout.training.rst.trees import read_patches


def run(arguments: list[str]) -> None:
    peak, began = 0, time.perf_counter()
    with psutil.Popen([*POPOUT, "train", "rst", *arguments]) as driver:
        while driver.poll() is None:
            with contextlib.suppress(psutil.Error):
                # Proportional sizes, so that the shared pool of patches counts once.
                family = [driver, *driver.children(recursive=True)]
                peak = max(peak, sum(process.memory_full_info().pss for process in family))
                driver.wait(2)
    if driver.returncode:
        raise SystemExit(driver.returncode)
    figure("The whole run", f"{(time.perf_counter() - began) / 60:.1f} min")
    figure("Peak memory of all its processes", f"{peak / 1e9:.1f} GB")


def tree(out: Path) -> None:
    stage = Location.of(min(out.glob("stages/patches-*"), key=lambda path: path.stat().st_mtime))
    result = (stage / "_done.json").read_json()["result"]
    pool = [read_patches(stage / file, result["features"]) for file in result["files"]]
    growth, ours, theirs = ForestConfig(), [], []
    for number in range(6):
        rng = np.random.default_rng(number)
        _, columns, patterns = draw_rows(pool, growth, rng)
        began = time.perf_counter()
        grown = fit_tree(columns, patterns, growth, rng)
        ours.append(time.perf_counter() - began)

        # It cannot label each node anew, so it gets the root's labels, ready made.
        labels = binary_labels(patterns, np.arange(len(patterns), dtype=np.uint32))
        rows = np.asfortranarray(columns.T, np.float32)
        peer = DecisionTreeClassifier(
            max_depth=growth.depth,
            min_samples_leaf=growth.smallest_child,
            max_features=math.isqrt(len(columns)),
            random_state=number,
        )
        began = time.perf_counter()
        peer.fit(rows, labels)
        theirs.append(time.perf_counter() - began)
    first, second = statistics.median(ours[1:]), statistics.median(theirs[1:])
    figure(
        f"popout, {len(patterns):,} rows, median of 5",
        f"{first:.3f} s, {len(grown.patterns):,} leaves",
    )
    figure("scikit-learn, the same rows", f"{second:.3f} s, {peer.get_n_leaves():,} leaves")
    figure("Ratio", f"{second / first:.1f}x")


if __name__ == "__main__":
    figure("Machine", machine())
    match sys.argv[1:]:
        case ["run", *arguments]:
            run(arguments)
        case ["tree", out]:
            tree(Path(out))
        case _:
            raise SystemExit(__doc__)
