import posixpath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from popout.errors import PopoutError
from popout.pipelines.run.products import file_name, wanted_products

pieces = st.sampled_from(
    ["..", ".", "/", "//", "\\", "a", "é", "_", "\0", "x" * 130, "s3:", ".jpg", ".png"]
)
paths = st.lists(pieces, min_size=1, max_size=8).map("".join)


@given(paths, paths)
def test_a_name_stays_in_its_folder_and_clear_of_any_other(path, other):
    name = file_name("mask", path)
    assert name.startswith("masks/")
    assert posixpath.normpath(name) == name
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
    defaults = {
        "write": "mask",
        "crops": (),
        "crop_size": None,
        "background": None,
        "masks_in_rows": False,
    }
    with pytest.raises(PopoutError, match=message):
        wanted_products(**defaults | options)
