"""Objects, their centre of mass and confidence, from a mask."""

from typing import NamedTuple

import cv2
import numpy as np

from popout.ops.arrays import Array, Grey

SALIENT = 128
"""The lowest level that belongs to an object."""
_GRID = 512
"""Larger masks are sampled at this size: they are enlarged maps, and hold no finer detail."""
_SPECK_OF_IMAGE = 0.0005
_SPECK_OF_LARGEST = 0.03


class Box(NamedTuple):
    """A half-open box of pixels, in the order that `PIL.Image.crop` takes.

    Attributes:
        x0, y0: The first column and row inside the box.
        x1, y1: The first column and row past it.
    """

    x0: int
    y0: int
    x1: int
    y1: int

    @property
    def slices(self) -> tuple[slice, slice]:
        """`array[box.slices]` is the part of the array inside the box."""
        return slice(self.y0, self.y1), slice(self.x0, self.x1)


class Layout:
    """Where the salient objects of a mask are. A part under the share `speck` is not one."""

    def __init__(self, mask: Grey, speck: float = _SPECK_OF_IMAGE) -> None:
        self.height, self.width = mask.shape
        grid = cv2.resize(mask, (min(self.width, _GRID), min(self.height, _GRID)))
        self._scale = self.width / grid.shape[1], self.height / grid.shape[0]
        self.weights: Grey = grid
        """The mask, sampled at a bounded size."""
        salient = (grid >= SALIENT).view(np.uint8)
        # Labelling is the slow step, so it sees only the part that has anything to label.
        left, top, width, height = cv2.boundingRect(salient)
        part = np.s_[top : top + max(height, 1), left : left + max(width, 1)]
        labels, stats = _parts(salient[part])
        stats[:, :2] += (left, top)
        areas = stats[:, cv2.CC_STAT_AREA]
        least = max(speck * grid.size, _SPECK_OF_LARGEST * areas.max(initial=0))
        kept = [index for index in np.argsort(-areas, kind="stable") if areas[index] >= least]

        self.objects: list[Box] = [
            self._tighten(mask, *stats[index, :4].tolist()) for index in kept
        ]
        """A box for each object, largest first. Specks are not objects."""
        self.areas: list[float] = (areas[kept] / grid.size).tolist()
        """The share of the image that each object takes."""
        self.area = float(areas.sum() / grid.size)
        """The share of the image that is salient."""
        self.focal_point: tuple[float, float] | None = None
        """The objects' centre of mass."""
        if kept:
            if len(kept) == len(areas):
                inside = labels > 0
            elif len(kept) == 1:
                inside = labels == int(kept[0]) + 1
            else:
                inside = np.isin(np.arange(-1, len(areas)), kept).take(labels)
            moments = cv2.moments(grid[part] * inside)
            x, y = (moments[axis] / moments["m00"] + 0.5 for axis in ("m10", "m01"))
            self.focal_point = (left + x) * self._scale[0], (top + y) * self._scale[1]

    def _tighten(self, mask: Grey, x: int, y: int, width: int, height: int) -> Box:
        """Turn a box of grid cells into the exact box of the mask's pixels in and next to them."""
        (sx, sy), (mx, my) = self._scale, (int(scale > 1) for scale in self._scale)
        left, top = max(0, int((x - mx) * sx)), max(0, int((y - my) * sy))
        part = mask[top : round((y + height + my) * sy), left : round((x + width + mx) * sx)]
        columns, rows = (np.flatnonzero(part.max(axis=axis) >= SALIENT).tolist() for axis in (0, 1))
        return Box(left + columns[0], top + rows[0], left + columns[-1] + 1, top + rows[-1] + 1)

    @property
    def box(self) -> Box | None:
        """One box round all the objects."""
        if not self.objects:
            return None
        x0, y0, x1, y1 = zip(*self.objects, strict=True)
        return Box(min(x0), min(y0), max(x1), max(y1))


def _parts(salient: Grey) -> tuple[Array, Array]:
    """Label the connected regions from 1, and measure each one's box and area."""
    count, labels = cv2.connectedComponents(salient)
    if 1 < count <= 6:  # As is usual. OpenCV's statistics take seven times as long as its labels.
        parts = [salient] if count == 2 else [(labels == n).view(np.uint8) for n in range(1, count)]
        return labels, np.array([[*cv2.boundingRect(it), cv2.countNonZero(it)] for it in parts])
    _, labels, stats, _ = cv2.connectedComponentsWithStats(salient)
    return labels, stats[1:]


def confidence(saliency: Grey) -> float:
    """Estimate the thresholded map's IoU with the truth, taking its levels for probabilities.

    For a map with nothing salient, it is the probability that its strongest point is background.
    """
    counts = cv2.calcHist([saliency], [0], None, [256], [0, 256]).ravel().astype(float)
    mass = counts * np.arange(256) / 255
    if not counts[SALIENT:].any():
        return 1 - int(saliency.max()) / 255
    return float(mass[SALIENT:].sum() / (counts[SALIENT:].sum() + mass[:SALIENT].sum()))
