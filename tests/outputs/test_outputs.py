import posixpath

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from popout.errors import PopoutError
from popout.ops.image import encode_jpeg
from popout.ops.png import encode_png
from popout.outputs.registry import output_named, requested_outputs
from popout.outputs.style import Settings
from tests.support.photos import encode, photo
from tests.support.profiles import SWAPPED

pieces = st.sampled_from(
    ["..", ".", "/", "//", "\\", "a", "é", "_", "\0", "x" * 130, "s3:", ".jpg", ".png", "?"]
)


def file_name(output, path, suffix=".png"):
    return next(output_named(output).file_names(path, suffix))


paths = st.lists(pieces, min_size=1, max_size=8).map("".join)


@given(paths, paths)
def test_a_name_stays_in_its_folder_and_clear_of_any_other(path, other):
    name = file_name("mask", path)
    assert name.startswith("masks/")
    assert posixpath.normpath(name) == name
    assert not set(name) & set('<>:"|?*\\'), "exFAT cannot hold these"
    assert max(len(part.encode()) for part in name.split("/")) <= 255
    assert path == other or not f"{file_name('mask', other)}/".startswith(f"{name}/")


@pytest.mark.parametrize("path", ["a.jpg", "trips/2026 é/100% [a]#1.JPG", "shard.tar/.hidden.png"])
def test_an_ordinary_path_is_kept(path):
    assert file_name("mask", path) == f"masks/{path}.png"
    assert file_name("crop 16:9", path, ".jpg") == f"crops/16x9/{path}.jpg"


@pytest.mark.parametrize("path", ["a.jpg", "a"])
def test_a_folder_never_takes_the_name_of_a_neighbours_mask(path):
    assert not file_name("mask", f"{path}.png/b.jpg").startswith(file_name("mask", path))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"write": "masks"}, "--write takes"),
        ({"write": "none,mask"}, "--write takes"),
        ({"write": "crop"}, "needs a shape"),
        ({"crop_size": 100}, "--crop-size needs"),
        ({"background": "white"}, "--background needs"),
        ({"write": "cutout", "background": "whiteish"}, "CSS colour"),
    ],
)
def test_options_that_cannot_be_met_are_refused(options, message):
    with pytest.raises(PopoutError, match=message):
        requested_outputs(options.pop("write", "mask"), (), Settings(**options))


@pytest.mark.parametrize("profile", [None, SWAPPED])
def test_popouts_files_are_told_from_the_same_pixels_as_others_save_them(profile):
    image, crop = photo(), output_named("crop 1:1")
    image.info["icc_profile"] = profile
    for pixels in (np.asarray(image), np.asarray(image)[..., 0], np.zeros((9, 9, 4), np.uint8)):
        own = encode_png(pixels, profile)
        assert crop.has_own_form(own)
        others = [encode(Image.fromarray(pixels), "PNG", compress_level=n) for n in (1, 6)]
        others += [cv2.imencode(".png", pixels)[1].tobytes(), own[:-1], own + b"more", b""]
        assert not any(map(crop.has_own_form, others))
    own = encode_jpeg(image)
    assert crop.has_own_form(own)
    others = [encode(image), encode(image, quality=92), own[:-9], encode_jpeg(image, 91)]
    assert not any(map(crop.has_own_form, others))
