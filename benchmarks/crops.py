"""How much of the true object crops keep, and whether `confidence` follows IoU.

python -m benchmarks.crops SET OUT

SET has images/ and masks/. OUT is a run on its images; its crops are added if they are missing.
It needs libvips: pip install 'pyvips[binary]'
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pyvips
from scipy.stats import spearmanr

import popout
from benchmarks.harness import figure
from popout.ops.masks import read_grey

ASPECTS = ("1:1", "9:16")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", type=Path)
    parser.add_argument("out", type=Path)
    options = parser.parse_args()
    popout.run(options.set / "images", options.out, crop=ASPECTS, progress=False)

    kept: dict[tuple[str, str], list[float]] = defaultdict(list)
    ious, confidences = [], []
    for row in pq.read_table(options.out / "results").to_pylist():
        truth = (
            read_grey((options.set / "masks" / row["path"]).with_suffix(".png").read_bytes()) > 128
        )
        if not truth.any():
            continue
        mask = read_grey((options.out / row["mask"]).read_bytes()) >= 128
        ious.append((mask & truth).sum() / (mask | truth).sum())
        confidences.append(row["confidence"])
        sums = np.pad(truth.cumsum(0).cumsum(1), ((1, 0), (1, 0))) / truth.sum()
        image = pyvips.Image.new_from_file(str(options.set / "images" / row["path"]))
        for crop in row["crops"]:
            w, h = crop["x1"] - crop["x0"], crop["y1"] - crop["y0"]
            share = sums[h:, w:] - sums[:-h, w:] - sums[h:, :-w] + sums[:-h, :-w]
            attention = image.smartcrop(w, h, interesting="attention")
            kept[crop["aspect"], "best possible"].append(share.max())
            kept[crop["aspect"], "popout"].append(share[crop["y0"], crop["x0"]])
            kept[crop["aspect"], "libvips"].append(share[-attention.yoffset, -attention.xoffset])
            kept[crop["aspect"], "centre"].append(share[len(share) // 2, share.shape[1] // 2])

    for aspect in ASPECTS:
        means = {
            method: np.mean(shares) for (shape, method), shares in kept.items() if shape == aspect
        }
        for method, mean in means.items():
            figure(f"{aspect}: share of the object kept, {method}", f"{mean:.2%}")
        best, peer = means["best possible"], max(means["libvips"], means["centre"])
        figure(
            f"{aspect}: popout's loss over the better peer's",
            f"{(best - means['popout']) / (best - peer):.2f}",
        )
    figure(
        f"Spearman correlation of confidence and IoU, {len(ious):,} images",
        f"{spearmanr(ious, confidences)[0]:.3f}",
    )


if __name__ == "__main__":
    main()
