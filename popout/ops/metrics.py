"""The measures of salient object detection.

As in the field's evaluators, each map is min-max scaled and each mask is cut at > 128. A map has
only 256 levels, so every measure but weighted F comes from histograms, not from pixels.
"""

from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from popout.ops.arrays import Floats, Grey

BETA_SQUARED = 0.3
"""Precision counts for more than recall in F (Achanta et al. 2009)."""
_EPS = float(np.spacing(1))


@dataclass(frozen=True)
class MetricAccumulator:
    """Sums of per-image measures and curves. Tallies add, so any split of a set gives the same."""

    images: int = 0
    sums: dict[str, Floats | float] = field(default_factory=dict)

    def __add__(self, other: "MetricAccumulator") -> "MetricAccumulator":
        names = self.sums | other.sums
        sums = {name: self.sums.get(name, 0.0) + other.sums.get(name, 0.0) for name in names}
        return MetricAccumulator(self.images + other.images, sums)

    def curve(self, name: str) -> Floats:
        """Average `precision`, `recall`, `fallout`, `f` or `e` at each threshold, 0 to 255."""
        return np.asarray(self.sums[name], dtype=np.float64) / self.images

    def scores(self) -> dict[str, float]:
        precision, recall, fallout = (
            self.curve(name)[::-1] for name in ("precision", "recall", "fallout")
        )
        means = {
            name: float(total) / self.images
            for name, total in self.sums.items()
            if np.ndim(total) == 0
        }
        return {
            "max_f": float(self.curve("f").max()),
            "max_f_pr": float(f_measure(precision, recall).max()),
            # The curve is carried level from its strictest threshold to zero recall.
            "auc": float(np.trapezoid(np.r_[precision[0], precision], np.r_[0, recall])),
            "roc_auc": float(np.trapezoid(np.r_[0, recall], np.r_[0, fallout])),
            **means,
            "e_measure": float(self.curve("e").mean()),
            "max_e": float(self.curve("e").max()),
        }


def measure(saliency: Grey, mask: Grey) -> MetricAccumulator:
    """Compute every measure of one map against its true mask, which has the same shape."""
    truth = (mask > 128).view(np.uint8)
    quadrants = _quadrant_histograms(saliency, truth)
    background, foreground = histograms = quadrants.sum(axis=0)
    values = _scaled_levels(background + foreground)
    positives, negatives = foreground.sum(), background.sum()

    # Thresholds apply to the scaled map, cut back to whole levels.
    levels = (values * 255).astype(np.intp)
    false, true = (np.bincount(levels, counts, 256)[::-1].cumsum()[::-1] for counts in histograms)
    precision, recall = _ratio(true, true + false), _ratio(true, positives)

    # Twice the mean saliency (Achanta et al. 2009; Zhu et al. 2017, section 4.4).
    chosen = values >= min(2 * (values @ (background + foreground)) / truth.size, 1)
    false_alarms, hits = histograms @ chosen
    adaptive_precision, adaptive_recall = _ratio(hits, hits + false_alarms), _ratio(hits, positives)

    sums: dict[str, Floats | float] = {
        "precision": precision,
        "recall": recall,
        "fallout": _ratio(false, negatives),
        "f": f_measure(precision, recall),
        "e": _e_measure(true, false, positives, negatives),
        "adaptive_precision": adaptive_precision,
        "adaptive_recall": adaptive_recall,
        "adaptive_f": f_measure(adaptive_precision, adaptive_recall),
        "mcc": _matthews(hits, false_alarms, positives - hits, negatives - false_alarms),
        "mae": (values @ background + (1 - values) @ foreground) / truth.size,
        "s_measure": _s_measure(values, quadrants),
        "weighted_f": _weighted_f(cv2.LUT(saliency, values.astype(np.float32)), truth),
    }
    return MetricAccumulator(1, sums)


def f_measure(precision: Floats, recall: Floats) -> Floats:
    return _ratio((1 + BETA_SQUARED) * precision * recall, BETA_SQUARED * precision + recall)


def _ratio(part: Floats | float, whole: Floats | float) -> Floats:
    """Divide, with zero where the whole is zero."""
    return np.asarray(part / np.where(whole == 0, 1, whole), dtype=np.float64)


def _scaled_levels(counts: Floats) -> Floats:
    """Compute what each of the 256 levels stands for, once the map is min-max scaled."""
    values = np.arange(256) / 255
    low, high = values[np.flatnonzero(counts)[[0, -1]]]
    return values if low == high else ((values - low) / (high - low)).clip(0, 1)


def _quadrant_histograms(saliency: Grey, truth: Grey) -> Floats:
    """Count pixels by (quadrant round the object's centroid, truth, level)."""
    moments = cv2.moments(truth)
    x, y = (round(moments[axis] / max(moments["m00"], 1)) + 1 for axis in ("m10", "m01"))
    cells = truth.astype(np.uint16) << 8 | saliency
    parts = cells[:y, :x], cells[:y, x:], cells[y:, :x], cells[y:, x:]
    counts = [np.bincount(part.ravel(), minlength=512) for part in parts]
    return np.array(counts, dtype=np.float64).reshape(4, 2, 256)


def _matthews(hits: float, false_alarms: float, misses: float, rejections: float) -> Floats:
    """Compute the Matthews correlation (Zhu et al. 2017, section 4.4).

    It is zero when undefined.
    """
    margins = (
        (hits + false_alarms)
        * (hits + misses)
        * (rejections + false_alarms)
        * (rejections + misses)
    )
    return _ratio(hits * rejections - false_alarms * misses, np.sqrt(margins))


def _e_measure(true: Floats, false: Floats, positives: float, negatives: float) -> Floats:
    """Compute the enhanced alignment at each threshold (Fan et al., IJCAI 2018)."""
    size = positives + negatives
    if not positives or not negatives:
        return (true + negatives - false) / max(size - 1, 1)
    chosen, wanted = (true + false) / size, positives / size
    predicted = np.array([1 - chosen, 1 - chosen, -chosen, -chosen])
    actual = np.array([[1 - wanted], [-wanted], [1 - wanted], [-wanted]])
    alignment = 2 * predicted * actual / (predicted**2 + actual**2 + _EPS)
    pixels = np.array([true, false, positives - true, negatives - false])
    return np.asarray((pixels * (alignment + 1) ** 2 / 4).sum(axis=0) / (size - 1))


def _s_measure(values: Floats, quadrants: Floats) -> float:
    """Compute the structure measure (Fan et al., ICCV 2017), from an object and a region term."""
    background, foreground = quadrants.sum(axis=0)
    size = quadrants.sum()
    if not foreground.any() or not background.any():
        return float((values @ foreground + (1 - values) @ background) / size)
    objects = _object_score(values, foreground) + _object_score(1 - values, background)
    regions = sum(part.sum() * _similarity(values, part) for part in quadrants if part.any())
    return max(0.0, float(objects + regions) / size / 2)


def _mean_and_variance(values: Floats, counts: Floats) -> tuple[float, float]:
    mean = float(values @ (counts / counts.sum()))
    return mean, float((values - mean) ** 2 @ counts / max(counts.sum() - 1, 1))


def _object_score(values: Floats, counts: Floats) -> float:
    """Score how high and how even the values are, times their number."""
    mean, variance = _mean_and_variance(values, counts)
    return float(counts.sum() * 2 * mean / (mean**2 + 1 + np.sqrt(variance)))


def _similarity(values: Floats, counts: Floats) -> float:
    """Compute SSIM without its constants, from a quadrant's (truth, level) counts."""
    labels = np.array([0.0, 1.0])
    x, variance_x = _mean_and_variance(values, counts.sum(axis=0))
    y, variance_y = _mean_and_variance(labels, counts.sum(axis=1))
    covariance = (labels - y) @ counts @ (values - x) / max(counts.sum() - 1, 1)
    agreement, spread = 4 * x * y * covariance, (x**2 + y**2) * (variance_x + variance_y)
    return float(agreement / (spread + _EPS) if agreement else spread == 0)


# Steps of at most 3 * sqrt(2), nearest first, with ties broken as a distance transform breaks them.
_STEPS = np.array(
    sorted(
        (y * y + x * x, x, y) for y in range(-4, 5) for x in range(-4, 5) if 0 < y * y + x * x <= 18
    )
)


def _weighted_f(scaled: NDArray[Any], truth: Grey) -> float:
    """Compute weighted F with beta = 1 (Margolin et al., CVPR 2014)."""
    positives = cv2.countNonZero(truth)
    if not positives:
        return 0.0
    outside = 1 - truth
    distance = cv2.distanceTransform(outside, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    importance = 2 - np.exp(distance * np.float32(np.log(0.5) / 5))
    false_alarms = cv2.sumElems(scaled * importance * outside)[0]

    # A background pixel lends the blur its nearest object pixel's error. The 7x7 kernel reaches
    # only a thin band of them, so only those are searched.
    left, top, width, height = cv2.boundingRect(truth)
    window = np.s_[max(top - 3, 0) : top + height + 3, max(left - 3, 0) : left + width + 3]
    inside = np.pad(truth[window], 4)
    errors = np.pad(1 - scaled[window], 4) * inside
    band = np.flatnonzero(np.pad(cv2.dilate(truth[window], np.ones((7, 7), np.uint8)), 4) > inside)
    steps = _STEPS[:, 2] * inside.shape[1] + _STEPS[:, 1]
    nearest = band + steps[inside.ravel()[band[:, None] + steps].argmax(axis=1)]
    errors.ravel()[band] = errors.ravel()[nearest]
    misses = cv2.sumElems(np.minimum(errors, cv2.GaussianBlur(errors, (7, 7), 5)) * inside)[0]

    hits = positives - misses
    precision, recall = hits / (hits + false_alarms + _EPS), hits / positives
    return 2 * precision * recall / (precision + recall + _EPS)
