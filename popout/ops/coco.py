"""A mask's objects as COCO spells them: run lengths or polygons, with boxes that agree."""

from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np
from scipy.spatial import KDTree

from popout.ops.arrays import Array, Grey
from popout.ops.geometry import SALIENT


def annotations(mask: Grey, count: int, polygons: bool) -> Iterator[dict[str, Any]]:
    """Describe the `count` largest connected regions, the largest first."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats((mask >= SALIENT).view(np.uint8))
    for label in 1 + np.argsort(-stats[1:, cv2.CC_STAT_AREA], kind="stable")[:count]:
        x, y, width, height, area = stats[label].tolist()
        part = labels[y : y + height, x : x + width] == label
        segmentation: Any
        if polygons:
            segmentation = [(outline(part) + np.array([x, y])).ravel().tolist()]
        else:
            runs = run_lengths(part, x, y, mask.shape)
            segmentation = {"size": list(mask.shape), "counts": compressed(runs)}
        yield {"segmentation": segmentation, "area": area, "bbox": [x, y, width, height]}


def run_lengths(part: Array, x: int, y: int, shape: tuple[int, ...]) -> list[int]:
    """Count runs down the columns of an image that has `part` at (x, y), from one of zeros."""
    columns, rows = np.nonzero(np.diff(part.T, axis=1, prepend=False, append=False))
    changes, times = np.unique((x + columns) * shape[0] + y + rows, return_counts=True)
    # A run that ends with its column may go on in the next.
    ends = np.union1d(changes[times == 1], [shape[0] * shape[1]])
    return list(np.diff(ends, prepend=0).tolist())


def compressed(runs: list[int]) -> str:
    """Spell each run, less the one two before it, in signed groups of five bits."""
    codes = bytearray()
    for number, run in enumerate(runs):
        rest, has_more = run - (runs[number - 2] if number > 2 else 0), True
        while has_more:
            group, rest = rest & 31, rest >> 5
            has_more = rest != (-1 if group & 16 else 0)
            codes.append(48 + group + 32 * has_more)
    return codes.decode()


def outline(region: Array) -> Array:
    """Trace a connected region along its pixels' edges, as one polygon.

    COCO's polygons have no holes, so a seam of no width joins each hole to the outside.
    """
    doubled = region.view(np.uint8).repeat(2, 0).repeat(2, 1)
    contours, _ = cv2.findContours(doubled, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    # At twice the size, each pixel on a contour lies beside one corner of the real pixels.
    outer, *holes = (_without_repeats((contour[:, 0] + 1) // 2) for contour in contours)
    pieces, corners = [[corner[None]] for corner in outer], KDTree(outer)
    for hole in holes:
        distances, nearest = corners.query(hole)
        start = int(distances.argmin())
        pieces[nearest[start]] += [hole[start:], hole[: start + 1], outer[nearest[start], None]]
    return np.concatenate([part for piece in pieces for part in piece])


def _without_repeats(points: Array) -> Array:
    return np.asarray(points[(points != np.roll(points, 1, axis=0)).any(1)])
