"""An ultrametric contour map, and saliency averaged over its levels (section 3.3)."""

import heapq

import cv2
import numpy as np

from popout.ops.arrays import Array, Floats, Pixels
from popout.ops.image import to_lab
from popout.ops.jit import compiled
from popout.ops.regions import borders, region_means, touching
from popout.ops.ssd.segments import numbered

QUANTILES = np.linspace(0.2, 0.95, 16)


class Hierarchy:
    """Watershed basins of the colour gradient, merged in order of their mean boundary strength."""

    def __init__(self, pixels: Pixels) -> None:
        strength = colour_gradient(pixels)
        self.basins = basins(strength)
        """Each pixel's finest region."""
        self.sizes = np.bincount(self.basins.ravel())
        pairs, members = touching(self.basins)
        across = np.maximum(*(strength.ravel()[side] for side in borders(self.basins)))
        sums, lengths = np.bincount(members, across), np.bincount(members)
        merges, heights, closed = merge(pairs, sums, lengths, len(self.sizes))
        self.levels = _cut(merges, np.searchsorted(heights, thresholds(heights, closed), "right"))
        """(level, basin): its region at each level, finest first."""

    def level_maps(self, saliency: Array) -> Floats:
        """Average saliency over each basin's region at each level, as (level, basin) (Eq. 4-5)."""
        sums = region_means(self.basins, saliency) * self.sizes
        return np.array(
            [
                (np.bincount(level, sums) / np.bincount(level, self.sizes))[level]
                for level in self.levels
            ]
        )

    def refine(self, saliency: Array, weights: Floats) -> Array:
        """Compute the weighted sum of the levels' maps."""
        return np.asarray((weights @ self.level_maps(saliency)).astype(np.float32)[self.basins])


def colour_gradient(pixels: Pixels) -> Array:
    lab = cv2.GaussianBlur(to_lab(pixels), (0, 0), 1)
    squares = sum(cv2.Sobel(lab, cv2.CV_32F, dx, 1 - dx, scale=1 / 8) ** 2 for dx in (1, 0))
    return np.sqrt(cv2.transform(np.asarray(squares), np.ones((1, 3))))


def thresholds(heights: Floats, lengths: Array) -> Floats:
    """Take the QUANTILES of the contour map, over the boundary pixels at which it is not zero."""
    if not (contours := heights > 0).any():
        return np.zeros_like(QUANTILES)
    return np.asarray(
        np.quantile(heights[contours], QUANTILES, method="inverted_cdf", weights=lengths[contours])
    )


@compiled
def basins(strength: Array) -> Array:
    """Drain each pixel to its lowest neighbour. On level ground it drains left or up."""
    height, width = strength.shape
    drains = np.empty(height * width, np.uint32)
    for y in range(height):
        for x in range(width):
            lowest, drain = np.inf, 0
            for down, right in ((-1, 0), (0, -1), (0, 0), (0, 1), (1, 0)):
                row, column = y + down, x + right
                if 0 <= row < height and 0 <= column < width and strength[row, column] < lowest:
                    lowest, drain = strength[row, column], row * width + column
            drains[y * width + x] = drain
    return numbered(drains).reshape(height, width)


@compiled
def merge(pairs: Array, sums: Array, lengths: Array, count: int) -> tuple[Array, Floats, Array]:
    """Close the weakest boundary until none is left (Arbelaez, 2006).

    Returns the two regions of each merge, its mean strength and its length. A joined boundary's
    mean lies between those of its parts, so the strengths never fall: they are an ultrametric.
    """
    ends, sums, lengths = pairs.copy(), sums.copy(), lengths.copy()
    # numba takes the type of a list or a dictionary from a first item.
    around = [[0][:0] for _ in range(count)]
    between = {-1: -1}
    for boundary in range(len(ends)):
        a, b = ends[boundary]
        around[a].append(boundary)
        around[b].append(boundary)
        between[a * count + b] = boundary
    queue = [
        (sums[boundary] / lengths[boundary], boundary, lengths[boundary])
        for boundary in range(len(ends))
    ]
    heapq.heapify(queue)
    merges = np.empty((count - 1, 2), np.int64)
    heights = np.empty(count - 1)
    closed = np.empty(count - 1, np.int64)
    for step in range(count - 1):
        height, boundary, length = heapq.heappop(queue)
        while lengths[boundary] != length:  # It has since grown, or been closed.
            height, boundary, length = heapq.heappop(queue)
        kept, gone = ends[boundary]
        if len(around[kept]) < len(around[gone]):
            kept, gone = gone, kept
        merges[step, 0], merges[step, 1] = kept, gone
        heights[step], closed[step] = max(height, heights[step - 1] if step else 0), length
        lengths[boundary] = 0
        for moved in around[gone]:
            if not lengths[moved]:
                continue
            other = ends[moved, 0] + ends[moved, 1] - gone
            key = min(kept, other) * count + max(kept, other)
            if key in between:
                joined = between[key]
                sums[joined] += sums[moved]
                lengths[joined] += lengths[moved]
                lengths[moved] = 0
                heapq.heappush(queue, (sums[joined] / lengths[joined], joined, lengths[joined]))
            else:
                between[key], ends[moved, 0], ends[moved, 1] = moved, kept, other
                around[kept].append(moved)
    return merges, heights, closed


@compiled
def _cut(merges: Array, counts: Array) -> Array:
    """Label the regions after each of these rising numbers of merges."""
    parents = np.arange(len(merges) + 1, dtype=np.uint32)
    levels, done = np.empty((len(counts), len(parents)), np.int32), 0
    for level in range(len(counts)):
        for kept, gone in merges[done : counts[level]]:
            parents[gone] = kept
        levels[level], done = numbered(parents), counts[level]
    return levels
