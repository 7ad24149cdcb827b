"""Each model's IoU on close views of toys and plants, which are unlike its training photos.

python -m benchmarks.mattes SET [--model NAME]

SET has images/, and their true alpha mattes in masks/.
"""

import argparse
from pathlib import Path

import numpy as np

import popout
from benchmarks.harness import print_markdown
from popout.ops.masks import read_grey
from popout.training.scoring import iou

GOOD = 0.85


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", type=Path)
    parser.add_argument("--model", action="append", help="may be repeated")
    options = parser.parse_args()
    files = sorted((options.set / "images").iterdir())
    truths = [read_grey((options.set / "masks" / f"{it.stem}.png").read_bytes()) for it in files]
    rows = [[f"{len(files)} mattes", "Mean IoU", f"Under {GOOD}"]]
    for name in options.model or ("fast", "default", "best"):
        model = popout.load(name)
        ious = {f.stem: iou(model.predict(f).mask, it) for f, it in zip(files, truths, strict=True)}
        poor = ", ".join(f"{stem} {value:.2f}" for stem, value in ious.items() if value < GOOD)
        rows.append([f"`{name}`", f"{np.mean(list(ious.values())):.3f}", poor or "None"])
    print_markdown(rows)


if __name__ == "__main__":
    main()
