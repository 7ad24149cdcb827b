import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.ndimage import gaussian_filter
from sklearn.metrics import matthews_corrcoef, roc_auc_score

from popout.ops.metrics import MetricAccumulator, measure

pytestmark = pytest.mark.filterwarnings("ignore:This class will be removed")


def reference_scores(pairs):
    reference = pytest.importorskip("py_sod_metrics")
    kinds = ("Fmeasure", "Smeasure", "Emeasure", "WeightedFmeasure", "MAE")
    meters = [getattr(reference, kind)() for kind in kinds]
    adaptive = reference.FmeasureV2(
        {
            "precision": reference.PrecisionHandler(with_dynamic=False, with_adaptive=True),
            "recall": reference.RecallHandler(with_dynamic=False, with_adaptive=True),
        }
    )
    found = {}
    for meter in (*meters, adaptive):
        for saliency, mask in pairs:
            meter.step(saliency, mask)
        found |= meter.get_results()
    precision, recall = found["pr"]["p"], found["pr"]["r"]
    scores = {
        "max_f": found["fm"]["curve"].max(),
        "max_f_pr": (1.3 * precision * recall / (0.3 * precision + recall + 1e-12)).max(),
        "adaptive_f": found["fm"]["adp"],
        "adaptive_precision": found["precision"]["adaptive"],
        "adaptive_recall": found["recall"]["adaptive"],
        "mae": found["mae"],
        "s_measure": found["sm"],
        "e_measure": found["em"]["curve"].mean(),
        "max_e": found["em"]["curve"].max(),
        "weighted_f": found["wfm"],
    }
    return scores, precision[::-1], recall[::-1]


def assert_agrees(pairs):
    tally = sum((measure(*pair) for pair in pairs), MetricAccumulator())
    expected, precision, recall = reference_scores(pairs)
    assert {name: tally.scores()[name] for name in expected} == pytest.approx(expected, abs=1e-5)
    np.testing.assert_allclose(tally.curve("precision"), precision, atol=1e-9)
    np.testing.assert_allclose(tally.curve("recall"), recall, atol=1e-9)


def blobs(seed, shape=(40, 56)):
    rng = np.random.default_rng(seed)
    field = gaussian_filter(rng.normal(size=shape), 3)
    field /= field.std()
    saliency = rng.uniform(30, 120) * (field + rng.normal(0, 0.5, shape)) + rng.uniform(40, 160)
    mask = field > np.quantile(field, rng.uniform(0.3, 0.95))
    return saliency.clip(rng.integers(40), 255).astype(np.uint8), mask * np.uint8(255)


@given(st.integers(0, 10**6), st.integers(16, 60), st.integers(16, 60))
def test_each_image_agrees_with_pysodmetrics(seed, height, width):
    assert_agrees([blobs(seed, (height, width))])


@pytest.mark.parametrize("mask", ["empty", "full", "blobs", "one pixel"])
@pytest.mark.parametrize("saliency", ["empty", "full", "blobs", "one pixel"])
def test_empty_and_full_images_agree(saliency, mask):
    def make(kind, layer):
        image = np.full((40, 56), 255 * (kind == "full"), np.uint8)
        image[20, 20] |= 255 * (kind == "one pixel")
        return blobs(1)[layer] if kind == "blobs" else image

    assert_agrees([(make(saliency, 0), make(mask, 1))])


def test_real_masks_agree(data):
    pairs = []
    for file in sorted((data / "ecssd-100" / "masks").iterdir())[:20]:
        image = Image.open(next((data / "ecssd-100" / "images").glob(file.stem + ".*")))
        mask = np.asarray(Image.open(file).convert("L"))
        blurred = gaussian_filter(mask.astype(float), 6)
        pairs.append(
            ((0.7 * blurred + 0.3 * np.asarray(image.convert("L"))).astype(np.uint8), mask)
        )
    assert_agrees(pairs)


@pytest.mark.parametrize("seed", range(5))
def test_mcc_and_areas_agree_with_their_definitions(seed):
    saliency, mask = blobs(seed)
    scores, truth = measure(saliency, mask).scores(), mask.ravel() > 128
    scaled = saliency.ravel() / 255
    scaled = (scaled - scaled.min()) / np.ptp(scaled)
    levels = (scaled * 255).astype(int)
    assert scores["mcc"] == pytest.approx(
        matthews_corrcoef(truth, scaled >= min(2 * scaled.mean(), 1))
    )
    assert scores["roc_auc"] == pytest.approx(roc_auc_score(truth, levels))

    area, last_recall, last_precision = 0, 0, truth[levels >= 255].mean()
    for threshold in range(255, -1, -1):
        precision, recall = truth[levels >= threshold].mean(), (levels[truth] >= threshold).mean()
        area += (recall - last_recall) * (precision + last_precision) / 2
        last_recall, last_precision = recall, precision
    assert scores["auc"] == pytest.approx(area)


def test_a_perfect_map_scores_perfectly():
    mask = blobs(0)[1]
    scores = measure(mask, mask).scores()
    assert scores.pop("mae") == 0
    assert scores == pytest.approx(dict.fromkeys(scores, 1), abs=0.005)


def test_an_object_in_the_last_corner_has_finite_scores():
    mask = np.zeros((8, 8), np.uint8)
    mask[-1, -1] = 255
    assert measure(mask, mask).scores()["s_measure"] == pytest.approx(1)
