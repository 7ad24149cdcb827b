import numpy as np
import pytest
from PIL import Image

from popout.ops.masks import read_correction, read_grey
from tests.support.photos import encode, photo

LABELS = np.zeros((20, 30), np.uint8)
LABELS[5:15, 3:10], LABELS[8:12, 15:25] = 1, 2
OBJECTS = (LABELS > 0) * np.uint8(255)


def with_palette(*colours):
    image = Image.fromarray(LABELS).convert("P")
    image.putpalette(np.ravel(colours).tolist())
    return image


@pytest.mark.parametrize("read", [read_grey, read_correction])
@pytest.mark.parametrize(
    "image",
    [
        with_palette((0, 0, 0), (128, 0, 0), (0, 128, 0)),
        with_palette((0, 0, 0), (128, 0, 0), (0, 128, 0)).convert("RGB"),
        with_palette((255, 255, 255), (255, 0, 0), (0, 0, 255)),
        with_palette((0, 0, 0), (1, 1, 1), (2, 2, 2)),
        Image.fromarray(OBJECTS.astype(np.uint16)),
    ],
    ids=["palette", "colours", "on white", "numbered", "8 bits in 16"],
)
def test_every_labelled_object_is_salient(read, image):
    np.testing.assert_array_equal(read(encode(image, "PNG")), OBJECTS)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "LA", "P"])
def test_soft_levels_survive_any_mode(mode):
    levels = Image.linear_gradient("L")
    np.testing.assert_array_equal(read_correction(encode(levels.convert(mode), "PNG")), levels)


def test_what_an_eraser_removed_from_a_mask_is_background():
    erased = np.dstack([OBJECTS] * 3 + [np.where(LABELS == 2, 0, 255).astype(np.uint8)])
    found = read_correction(encode(Image.fromarray(erased), "PNG"))
    np.testing.assert_array_equal(found, (LABELS == 1) * 255)


@pytest.mark.parametrize("colours", [photo().resize((30, 20)), Image.new("RGB", (30, 20))])
def test_a_cutout_or_a_painted_layer_is_read_from_its_alpha(colours):
    layer = Image.fromarray(np.dstack([colours, OBJECTS]))
    np.testing.assert_array_equal(read_correction(encode(layer, "PNG")), OBJECTS)
