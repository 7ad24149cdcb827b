"""Our selective search beside OpenCV's fast mode: time, and recall of the objects' boxes.

pip install --target contrib --no-deps opencv-contrib-python-headless
python -m benchmarks.selective_search DATA/ECSSD contrib

OpenCV's is in another build of `cv2`, so it runs in a process that imports that one.
"""

import argparse
import os
import pickle
import subprocess
import sys
import time
from pathlib import Path

import cv2
import numpy as np

from benchmarks.harness import figure, machine, print_markdown
from benchmarks.sets import Samples, on_every_core
from popout.ops.arrays import Array, Grey
from popout.ops.image import working_copy
from popout.ops.ssd.search import selective_search
from popout.ops.ssd.settings import WORKING_SIDE, Search

PEER = """
import pickle, sys, time, cv2
cv2.setNumThreads(1)
results = []
for pixels in pickle.load(sys.stdin.buffer):
    began = time.process_time()
    search = cv2.ximgproc.segmentation.createSelectiveSearchSegmentation()
    search.setBaseImage(cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))
    search.switchToSelectiveSearchFast()
    results.append((search.process(), time.process_time() - began))
pickle.dump(results, sys.stdout.buffer)
"""
COUNTS = (50, 200, 500, None)
"""None is as many as the method with fewer boxes has, image by image."""


def object_boxes(mask: Grey) -> Array:
    stats = cv2.connectedComponentsWithStats((mask > 127).view(np.uint8))[2][1:]
    return corners(stats[stats[:, 2:4].min(axis=1) >= Search().smallest_box, :4])


def corners(sized: Array) -> Array:
    return np.hstack([sized[:, :2], sized[:, :2] + sized[:, 2:]])


def best_overlaps(objects: Array, boxes: Array) -> Array:
    a, b = objects[:, None].astype(float), boxes[None].astype(float)
    shared = (
        (np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])).clip(0).prod(2)
    )
    areas = (a[..., 2:] - a[..., :2]).prod(2) + (b[..., 2:] - b[..., :2]).prod(2)
    return (shared / (areas - shared)).max(axis=1)


def compare(samples: Samples, contrib: Path) -> list[dict[str, Array]]:
    images, masks = zip(
        *([working_copy(layer, WORKING_SIDE) for layer in pair] for pair in samples), strict=True
    )
    peer = subprocess.run(
        [sys.executable, "-c", PEER],
        input=pickle.dumps(images),
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": str(contrib)},
        check=True,
    )
    selective_search(images[0], Search())
    results = []
    for pixels, mask, (sized, seconds) in zip(
        images, masks, pickle.loads(peer.stdout), strict=True
    ):
        began = time.process_time()
        ours = selective_search(pixels, Search())
        times = time.process_time() - began, seconds
        both = ours, corners(sized[sized[:, 2:].min(axis=1) >= Search().smallest_box])
        fewer, objects = min(map(len, both)), object_boxes(mask)
        overlaps = [
            [best_overlaps(objects, boxes[: min(count or fewer, fewer)]) for boxes in both]
            for count in COUNTS
        ]
        results.append({"times": times, "boxes": [*map(len, both)], "overlaps": np.array(overlaps)})
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with images/ and masks/")
    parser.add_argument("contrib", type=Path, help="a folder that holds opencv-contrib's cv2")
    parser.add_argument("--images", type=int, default=250)
    options = parser.parse_args()
    parts = on_every_core(
        lambda samples: compare(samples, options.contrib), options.data, options.images
    )
    results = [result for part in parts for result in part]
    overlaps = np.concatenate([result["overlaps"] for result in results], axis=2)
    figure("Machine", machine())
    figure("Images; objects", f"{len(results)}; {overlaps.shape[2]}")
    for name, label, scale in (
        ("times", "ms on one core", 1000),
        ("boxes", "Boxes of 20 px or more", 1),
    ):
        ours, theirs = scale * np.mean([result[name] for result in results], axis=0)
        figure(f"{label}: popout; OpenCV", f"{ours:.0f}; {theirs:.0f}")
    rows = [["Boxes; popout / OpenCV", "Recall at IoU 0.5", "At 0.7", "Mean best IoU"]]
    for count, pair in zip(COUNTS, overlaps, strict=True):
        cells = [
            "{:.3f} / {:.3f}".format(*values.mean(axis=1))
            for values in (pair >= 0.5, pair >= 0.7, pair)
        ]
        rows.append([str(count or "As many as both have"), *cells])
    print_markdown(rows)


if __name__ == "__main__":
    main()
