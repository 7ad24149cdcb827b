"""Boundary IoU against faster-coco-eval, and the measures of matting against MMEval."""

import importlib.util
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from faster_coco_eval.core import mask as coco
from scipy.ndimage import gaussian_filter

from popout.ops import edge_metrics


def mattes(seed):
    """Two soft blobs that overlap and touch the frame. The first does not reach full opacity."""
    rng = np.random.default_rng(seed)
    shape = rng.integers(20, 200, 2)
    field, error = (gaussian_filter(rng.normal(size=shape), it) for it in (9, 3))
    levels = ((it / field.std() * 400 + 128).clip(0, 255) for it in (field + error / 9, field))
    return (next(levels) * 0.9).astype(np.uint8), next(levels).astype(np.uint8)


@pytest.mark.parametrize("seed", range(5))
def test_boundary_iou(seed):
    saliency, mask = mattes(seed)
    found, true = (
        coco.rleToBoundary(coco.encode(np.asfortranarray(it[..., None], np.uint8))[0])
        for it in (saliency > 127, mask > 128)
    )
    expected = coco.iou([found], [true], [0])[0][0]
    assert 0.1 < expected < 1
    assert edge_metrics.boundary_iou(saliency, mask) == pytest.approx(expected)


def test_two_empty_masks_agree():
    empty = np.zeros((9, 9), np.uint8)
    assert [it(empty, empty) for it in edge_metrics.EDGE_MEASURES.values()] == [1, 0, 0, 0]


class _Meter:
    def __init__(self):
        self._results = []


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("ours", "file", "theirs", "inputs"),
    [
        ("sad", "sad", "SumAbsoluteDifferences", 2),
        ("mse", "matting_mse", "MattingMeanSquaredError", 3),
        ("gradient_error", "gradient_error", "GradientError", 3),
    ],
)
def test_mattings_measures(ours, file, theirs, inputs, seed, monkeypatch):
    if not (package := importlib.util.find_spec("mmeval")):
        pytest.skip("mmeval is not installed")
    # Its core fails on this Python. The measures take only a list for their results from it.
    monkeypatch.setitem(sys.modules, "mmeval.core", SimpleNamespace(BaseMetric=_Meter))
    meter = runpy.run_path(str(Path(package.origin).parent / f"metrics/{file}.py"))[theirs]()
    saliency, mask = mattes(seed)
    all_unknown = np.full(mask.shape, 128)
    meter.add(*([it] for it in (saliency / 255, mask / 255, all_unknown)[:inputs]))
    assert edge_metrics.EDGE_MEASURES[ours](saliency, mask) == pytest.approx(meter._results[0])
