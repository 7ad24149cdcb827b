"""The pictures of the manual's pages, from the shipped models.

python -m benchmarks.pictures docs
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import skimage.data
from matplotlib.figure import Figure
from PIL import Image, ImageDraw
from pycocotools.coco import COCO
from skimage.segmentation import mark_boundaries

import popout
from popout.ops.arrays import Array, Pixels
from popout.ops.image import to_levels, working_copy
from popout.ops.rst.patterns import unpack
from popout.ops.rst.windows import binary, proposal_boxes
from popout.ops.ssd.hierarchy import Hierarchy
from popout.ops.ssd.settings import WORKING_SIDE


def outlined(pixels: Pixels, boxes: Array) -> Pixels:
    image = Image.fromarray(pixels).convert("RGB")
    for box in boxes.tolist():
        ImageDraw.Draw(image).rectangle(box, outline="red", width=2)
    return np.asarray(image)


def tiled(shapes: Array, columns: int) -> Array:
    framed = np.pad(shapes.astype(float), ((0, 0), (1, 1), (1, 1)), constant_values=0.5)
    rows = framed.reshape(-1, columns, *framed.shape[1:])
    return np.block([list(row) for row in rows])


def save(panels: dict[str, Array], file: Path, paper: str = "white") -> None:
    rows = 1 + (len(panels) > 5)
    figure = Figure(figsize=(12, 2.5 * rows), layout="constrained", facecolor=paper)
    grid = figure.subplots(rows, len(panels) // rows)
    for axes, (title, panel) in zip(grid.flat, panels.items(), strict=True):
        axes.imshow(panel, cmap="gray", vmin=0, vmax=1, interpolation="antialiased")
        axes.set_title(title, fontsize=11)
        axes.set_axis_off()
    figure.savefig(file, dpi=100, pil_kwargs={"quality": 88})


def rst(image: Pixels) -> dict[str, Array]:
    model = popout.load("rst")
    found, patterns = model.detect(image), model.forest.patterns
    pixels, proposal = found.scene.pixels, binary(found.network_map, 1)
    return {
        "The photo": pixels,
        "Proposal map and boxes": outlined(
            to_levels(proposal.astype(np.float32)), proposal_boxes(proposal)
        ),
        "Learned patterns, at random": tiled(
            unpack(np.random.default_rng(0).choice(patterns, 54)), 9
        ),
        "Patterns, unranked": found.unranked(),
        "Patterns, ranked": found.ranked,
        "Superpixels": mark_boundaries(pixels, found.graph.labels, mode="inner"),
        "Propagated": found.propagated(found.settings.beta),
        "Mixed with the network's map": found.final(),
    }


def ssd(image: Pixels) -> dict[str, Array]:
    model, pixels = popout.load("ssd-hs"), working_copy(image, WORKING_SIDE)
    boxes, hierarchy = model.proposals(pixels), Hierarchy(pixels)
    saliency = model.averaged(image, pixels, boxes)
    contours = np.mean(
        [
            mark_boundaries(0 * pixels, level[hierarchy.basins], (1, 1, 1), mode="inner")[..., 0]
            for level in hierarchy.levels
        ],
        axis=0,
    )
    levels = hierarchy.level_maps(saliency)
    return {
        "The photo": pixels,
        f"The first 24 of {len(boxes):,} proposals": outlined(pixels, boxes[:24]),
        "Their predicted shapes": tiled(model.shapes(model.tokens(image), pixels, boxes[:24]), 6),
        "Averaged: ssd": saliency,
        "The contour map's 16 levels": 1 - contours**3,
        "Level 8": levels[7][hierarchy.basins],
        "Level 16": levels[15][hierarchy.basins],
        "Fused: ssd-hs": hierarchy.refine(saliency, model.fusion),
    }


def finished(image: Pixels, scratch: Path) -> dict[str, Array]:
    Image.fromarray(skimage.data.brick()).save(wall := scratch / "wall.png")
    panels = {"The photo": image}
    for title, options in {
        "--trim": {"trim": True},
        "--canvas, white": {"canvas": "600x600", "background": "white"},
        "--background blur": {"background": "blur"},
        "--canvas, a picture": {"canvas": "600x600", "fill": "70%", "background": str(wall)},
    }.items():
        popout.predict(image, cutout=scratch / "cutout.png", model="best", **options)
        panels[title] = np.asarray(Image.open(scratch / "cutout.png"))
    return panels


def exported(scratch: Path) -> dict[str, Array]:
    (photos := scratch / "photos").mkdir()
    samples = skimage.data.astronaut(), skimage.data.coffee(), skimage.data.stereo_motorcycle()[0]
    for name, pixels in zip(("astronaut", "coffee", "motorcycle"), samples, strict=True):
        Image.fromarray(pixels).save(photos / f"{name}.png")
    popout.run(photos, scratch / "out", model="best", progress=False)
    popout.export(scratch / "out", scratch / "objects.json")
    coco, panels = COCO(scratch / "objects.json"), {}
    for number, image in coco.imgs.items():
        objects = coco.imgToAnns[number]
        boxes = np.array([it["bbox"] for it in objects])
        boxes[:, 2:] += boxes[:, :2]
        pixels = outlined(np.asarray(Image.open(photos / image["file_name"])), boxes)
        labels = sum(map(coco.annToMask, objects))
        panels[image["file_name"]] = mark_boundaries(pixels, labels, mode="thick")
    return panels


if __name__ == "__main__":
    for name, draw in (("rst", rst), ("ssd", ssd)):
        save(draw(skimage.data.stereo_motorcycle()[0]), Path(sys.argv[1], f"{name}.jpg"))
    with tempfile.TemporaryDirectory() as folder:
        motorcycle = skimage.data.stereo_motorcycle()[0]
        save(finished(motorcycle, Path(folder)), Path(sys.argv[1], "pictures.jpg"), "gainsboro")
        save(exported(Path(folder)), Path(sys.argv[1], "datasets.jpg"))
