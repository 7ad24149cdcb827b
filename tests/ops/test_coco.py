import numpy as np
import pycocotools.mask
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter, label

from popout.ops.coco import annotations

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation")


@given(st.integers(0, 999), st.integers(1, 70), st.integers(1, 70), st.sampled_from([0, 1, 4, 99]))
def test_pycocotools_reads_each_region_back_to_the_pixel(seed, height, width, smoothing):
    noise = gaussian_filter(np.random.default_rng(seed).normal(size=(height, width)), smoothing)
    labels, count = label(noise > 0, np.ones((3, 3)))
    mask, left = np.uint8(255) * (noise > 0), set(range(1, count + 1))
    both = [annotations(mask, count, polygons) for polygons in (False, True)]
    for runs, polygon in zip(*both, strict=True):
        region = pycocotools.mask.decode(runs["segmentation"])
        left.remove(number := labels[region > 0][0])
        np.testing.assert_array_equal(region, labels == number)
        expected = pycocotools.mask.encode(region)
        assert runs["segmentation"]["counts"].encode() == expected["counts"]
        assert pycocotools.mask.frPyObjects(polygon["segmentation"], height, width) == [expected]
        assert runs["bbox"] == polygon["bbox"] == pycocotools.mask.toBbox(expected).tolist()
        assert runs["area"] == polygon["area"] == region.sum()
    assert not left
