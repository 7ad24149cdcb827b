import itertools

import cv2
import numpy as np
import pytest

from popout.ops.regions import touching
from popout.ops.ssd.search import describe, group, pixel_bins, selective_search
from popout.ops.ssd.segments import segment
from popout.ops.ssd.settings import Search
from tests.support.photos import photo

SMALL = np.asarray(photo().resize((48, 36)))


def same_regions(first, second):
    return (
        len(set(zip(first.flat, second.flat, strict=True)))
        == len(set(first.flat))
        == len(set(second.flat))
    )


@pytest.mark.parametrize("k", [20, 100])
def test_segments_are_felzenszwalb_and_huttenlochers(k):
    smooth = cv2.GaussianBlur(SMALL.astype(np.float32), (0, 0), 0.8)
    edges = sorted(
        (int(np.linalg.norm(smooth[y, x] - smooth[other]) * 16 + 0.5) / 16, (y, x), other)
        for y, x in np.ndindex(36, 48)
        for other in ((y, x + 1), (y + 1, x))
        if other[0] < 36 and other[1] < 48
    )
    labels, internal = np.arange(36 * 48).reshape(36, 48), np.zeros(36 * 48)
    for tidying in (False, True):
        for weight, *ends in edges:
            a, b = (labels[end] for end in ends)
            sizes = np.array([(labels == a).sum(), (labels == b).sum()])
            if a != b and (
                sizes.min() < k if tidying else weight <= min(internal[[a, b]] + k / sizes)
            ):
                labels[labels == b], internal[a] = a, weight
    assert same_regions(segment(SMALL, [k])[0], labels)


@pytest.mark.parametrize("with_colour", [True, False])
def test_the_most_similar_neighbours_merge_first(with_colour):
    (labels,), bins = segment(SMALL, [30]), pixel_bins(SMALL)
    found = group(*describe(labels, bins), touching(labels)[0], 0 if with_colour else 75)

    def box(region):
        y, x = np.nonzero(region)
        return [x.min(), y.min(), x.max() + 1, y.max() + 1]

    def overlap(planes, a, b):
        shares = [
            [np.bincount(plane[region], minlength=25) / region.sum() for plane in planes]
            for region in (a, b)
        ]
        return np.minimum(*shares).sum() / len(planes)

    def similarity(a, b):
        x0, y0, x1, y1 = box(a | b)
        planes = list(np.moveaxis(bins, 3, 1).reshape(-1, 36, 48))
        size, fill = 1 - (a | b).mean(), 1 - ((x1 - x0) * (y1 - y0) - (a | b).sum()) / labels.size
        return with_colour * overlap(planes[:3], a, b) + overlap(planes[3:], a, b) + size + fill

    def touch(a, b):
        return (
            cv2.dilate(a.view(np.uint8), cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))) & b
        ).any()

    regions = [labels == number for number in range(labels.max() + 1)]
    expected = list(map(box, regions))
    while len(regions) > 1:
        a, b = max(
            (pair for pair in itertools.combinations(regions, 2) if touch(*pair)),
            key=lambda pair: similarity(*pair),
        )
        regions = [region for region in regions if region is not a and region is not b] + [a | b]
        expected.append(box(a | b))
    assert len(expected) > 20
    assert found.tolist() == expected


def test_boxes_repeat_exactly_and_hold_an_object():
    pixels = np.array(photo())
    pixels[150:200, 200:290] = (0, 255, 40)
    boxes = selective_search(pixels, Search())
    np.testing.assert_array_equal(boxes, selective_search(pixels.copy(), Search()))
    assert boxes[0].tolist() == [0, 0, 320, 240]
    assert len(np.unique(boxes, axis=0)) == len(boxes) > 500
    assert (boxes[:, 2:] - boxes[:, :2]).min() >= 20
    assert np.abs(boxes[:200] - [200, 150, 290, 200]).max(axis=1).min() <= 3


def test_a_plain_image_is_one_box():
    assert selective_search(np.zeros((40, 50, 3), np.uint8), Search()).tolist() == [[0, 0, 50, 40]]
