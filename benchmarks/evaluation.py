"""`popout eval` beside PySODMetrics: on one core, with the same measures.

python -m benchmarks.evaluation MAPS MASKS

MAPS is the masks/ of a run. It needs the `dev` extra, Linux, and PySODMetrics:
pip install --no-deps pysodmetrics
"""

import argparse
import json
import os
import subprocess
import time
import warnings
from pathlib import Path

import cv2
import py_sod_metrics

from benchmarks.harness import POPOUT, figure, machine


def reference(maps: Path, masks: Path) -> dict[str, float]:
    with warnings.catch_warnings(action="ignore"):
        kinds = ("Fmeasure", "Smeasure", "Emeasure", "WeightedFmeasure", "MAE")
        meters = [getattr(py_sod_metrics, kind)() for kind in kinds]
    for file in maps.iterdir():
        saliency = cv2.imread(str(file), cv2.IMREAD_GRAYSCALE)
        mask = cv2.imread(str(masks / f"{Path(file.stem).stem}.png"), cv2.IMREAD_GRAYSCALE)
        for meter in meters:
            meter.step(saliency, mask)
    found = {name: value for meter in meters for name, value in meter.get_results().items()}
    return {
        "max_f": found["fm"]["curve"].max(),
        "adaptive_f": found["fm"]["adp"],
        "s_measure": found["sm"],
        "e_measure": found["em"]["curve"].mean(),
        "weighted_f": found["wfm"],
        "mae": found["mae"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("maps", type=Path)
    parser.add_argument("masks", type=Path)
    options = parser.parse_args()
    figure("Machine", machine())
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    cv2.setNumThreads(1)

    began = time.perf_counter()
    ours = json.loads(
        subprocess.check_output([*POPOUT, "eval", options.maps, "--masks", options.masks, "--json"])
    )[0]
    between = time.perf_counter()
    theirs = reference(options.maps, options.masks)
    ended = time.perf_counter()
    figure(f"popout eval, {ours['images']:,} images, start-up included", f"{between - began:.1f} s")
    figure("PySODMetrics, start-up aside", f"{ended - between:.1f} s")
    figure("Ratio", f"{(ended - between) / (between - began):.1f}x")
    figure(
        "Largest difference of any measure",
        f"{max(abs(ours[name] - theirs[name]) for name in theirs):.1e}",
    )


if __name__ == "__main__":
    main()
