"""How much of the true object crops keep, how many lose a face, and if `confidence` follows IoU.

python -m benchmarks.crops SET OUT --yunet yunet_n_320_320.onnx [--model NAME]

SET has images/ and masks/. OUT is a run on its images, which is made or completed.
It needs the peers: pip install 'pyvips[binary]' smartcrop
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pyvips
from PIL import Image
from scipy.stats import spearmanr
from smartcrop import SmartCrop

import popout
from benchmarks.harness import figure, print_markdown
from popout.ops.arrays import Array, Pixels
from popout.ops.masks import read_grey
from popout.ops.net.faces import FaceDetector
from popout.ops.photo import Photo

ASPECTS = ("16:9", "3:1", "1:1", "4:5", "9:16")
SURE = 0.8
"""YuNet's least score for a face."""
WHOLE = 0.95
"""A crop with less of a face's box has lost it."""
EVERY = 10
"""The peers are slow, so they get each photo with a face, and one in so many of all."""


def main_face(detector: FaceDetector, pixels: Pixels) -> Array | None:
    """Find the corners of the largest face, inside the photo."""
    if not len(boxes := detector.boxes(pixels)):
        return None
    box = boxes[boxes[:, 2:].prod(1).argmax()]
    return np.r_[box[:2], box[:2] + box[2:]].clip(0, pixels.shape[1::-1] * 2)


def loses(face: Array, start: tuple[int, int], size: tuple[int, int]) -> bool:
    inside = np.minimum(face[2:], np.add(start, size)) - np.maximum(face[:2], start)
    return bool(inside.clip(0).prod() < WHOLE * (face[2:] - face[:2]).prod())


def peers(pixels: Pixels, width: int, height: int) -> dict[str, tuple[int, int]]:
    """Find the corner of each peer's window of this size."""
    room = pixels.shape[1] - width, pixels.shape[0] - height
    attention = pyvips.Image.new_from_array(pixels, interpretation="srgb").smartcrop(width, height)
    found = SmartCrop().crop(Image.fromarray(pixels), 100 * width // height, 100, min_scale=1)
    corner = np.clip([found["top_crop"]["x"], found["top_crop"]["y"]], 0, room).tolist()
    return {
        "smartcrop": tuple(corner),
        "libvips": (-attention.xoffset, -attention.yoffset),
        "The centre": (room[0] // 2, room[1] // 2),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--yunet", type=Path, required=True)
    parser.add_argument("--model", default="default")
    options = parser.parse_args()
    images, detector = options.set / "images", FaceDetector(options.yunet.read_bytes(), SURE)
    popout.run(images, options.out, model=options.model, crop=ASPECTS, progress=False)

    kept, lost = (defaultdict(lambda: defaultdict(list)) for _ in range(2))
    ious, confidences = [], []
    rows = pq.read_table(options.out / "results").sort_by("path").to_pylist()
    for number, row in enumerate(rows):
        file = (options.set / "masks" / row["path"]).with_suffix(".png")
        if not (truth := read_grey(file.read_bytes()) > 128).any():
            continue
        mask = read_grey((options.out / row["mask"]).read_bytes()) >= 128
        ious.append((mask & truth).sum() / (mask | truth).sum())
        confidences.append(row["confidence"])
        pixels = Photo((images / row["path"]).read_bytes()).colours()[0]
        face, is_sampled = main_face(detector, pixels), number % EVERY == 0
        for crop in row["crops"] if is_sampled or face is not None else ():
            size = w, h = crop["x1"] - crop["x0"], crop["y1"] - crop["y0"]
            starts = {"popout": (crop["x0"], crop["y0"]), **peers(pixels, w, h)}
            if face is not None and (face[2:] - face[:2] <= size).all():
                for method, start in starts.items():
                    lost[method][crop["aspect"]].append(loses(face, start, size))
            if is_sampled:
                sums = np.pad(truth.cumsum(0).cumsum(1), ((1, 0), (1, 0))) / truth.sum()
                share = sums[h:, w:] - sums[:-h, w:] - sums[h:, :-w] + sums[:-h, :-w]
                kept["The best window"][crop["aspect"]].append(share.max())
                for method, (x, y) in starts.items():
                    kept[method][crop["aspect"]].append(share[y, x])

    for title, table in (("Faces lost", lost), ("The object kept", kept)):
        lines = [[f"{title}, of {len(table['popout']['1:1']):,}", *ASPECTS, "All"]]
        for method, values in table.items():
            columns = [*map(values.get, ASPECTS), np.concatenate(list(values.values()))]
            lines.append([method, *(f"{np.mean(it):.1%}" for it in columns)])
        print_markdown(lines)
    figure(
        f"Spearman correlation of confidence and IoU, {len(ious):,} images",
        f"{spearmanr(ious, confidences)[0]:.3f}",
    )


if __name__ == "__main__":
    main()
