import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import skimage.data
from PIL import Image

import popout
from popout.models import registry
from popout.models.card import render_card
from popout.ops.masks import read_grey
from popout.ops.metrics import MetricAccumulator, measure
from tests.support.models import MODELS
from tests.support.photos import decode, encode, photo
from tests.support.profiles import SWAPPED, swap_red_and_blue


@pytest.fixture(scope="module", params=MODELS)
def model(request):
    return popout.load(request.param)


def test_every_kind_of_input_gives_the_same_result(model, tmp_path):
    photo().save(file := tmp_path / "a.png")
    first, *others = map(
        model.predict, [file, str(file), file.read_bytes(), photo(), np.asarray(photo())]
    )
    assert first.mask.shape == (240, 320)
    assert first.mask[80, 140] > 200, "the face"
    assert first.mask[40, 300] < 50, "the wall"
    assert first.box.x0 < first.focal_point[0] < first.box.x1
    for other in others:
        np.testing.assert_array_equal(other.mask, first.mask)


def test_a_map_does_not_depend_on_the_images_before_it(model):
    first = model.predict(photo()).mask
    model.predict(skimage.data.coffee())
    np.testing.assert_array_equal(model.predict(photo()).mask, first)


@pytest.mark.parametrize(
    "scene",
    [
        Image.new("RGB", (400, 300), "white"),
        Image.new("RGB", (400, 300), "black"),
        Image.new("RGB", (1, 1), "skyblue"),
        Image.new("RGBA", (50, 50)),
        Image.linear_gradient("L"),
        skimage.data.grass(),
    ],
)
def test_an_empty_scene_gives_an_empty_mask(model, scene):
    found = model.predict(scene)
    assert (found.box, found.focal_point, found.objects, found.area) == (None, None, [], 0)
    assert not found.mask.any()
    assert not np.asarray(found.cutout()).any()


@pytest.mark.parametrize("name", MODELS)
def test_it_is_accurate_on_real_photos(name, data):
    model, tally = popout.load(name), MetricAccumulator()
    for file in (data / "ecssd-100" / "images").iterdir():
        mask = read_grey((data / "ecssd-100" / "masks" / f"{file.stem}.png").read_bytes())
        tally += measure(model.predict(file).mask, mask)
    # An average of many shapes has wide edges, and so has a map of 192 px.
    least_s, most_mae = {"ssd": (0.89, 0.07), "fast": (0.91, 0.045), "best": (0.935, 0.03)}.get(
        name.removesuffix("-hs"), (0.91, 0.04)
    )
    assert tally.scores()["s_measure"] > least_s
    assert tally.scores()["mae"] < most_mae


def test_transparent_pixels_are_never_salient(model):
    pixels = np.array(photo().convert("RGBA"))
    pixels[150:190, 120:150, 3] = 0
    found = model.predict(pixels)
    assert found.mask.any()
    assert not found.mask[150:190, 120:150].any()
    assert not np.asarray(found.cutout())[150:190, 120:150, 3].any()
    assert found.cropped("1:1").mode == "RGBA"


def test_a_cutout_keeps_its_profile_and_a_background_looks_as_asked(model):
    found = model.predict(encode(swap_red_and_blue(photo()), "PNG", icc_profile=SWAPPED))
    clear, red = found.cutout(), found.cutout("red")
    assert (clear.mode, clear.size) == ("RGBA", (320, 240))
    assert clear.info["icc_profile"] == red.info["icc_profile"] == SWAPPED
    assert clear.getpixel((300, 40)) == (0, 0, 0, 0)
    assert red.getpixel((300, 40)) == pytest.approx((0, 0, 255, 255), abs=2)
    saved = decode(found.cutout_png("red"))
    assert (saved.tobytes(), saved.info["icc_profile"]) == (red.tobytes(), SWAPPED)


def test_a_crop_is_a_box_or_a_picture(model):
    found = model.predict(photo())
    assert found.cropped("1:1").tobytes() == photo().crop(found.crop("1:1")).tobytes()
    assert found.cropped("9:16", size=64).size == (36, 64)


@pytest.mark.parametrize(
    "array", [np.zeros((8, 8, 3)), np.zeros((3, 8, 8), np.uint8), np.zeros((0, 8, 3), np.uint8)]
)
def test_an_ambiguous_array_is_refused(model, array):
    with pytest.raises(ValueError, match="expected uint8"):
        model.predict(array)


def test_predicting_imports_neither_torch_nor_ray():
    code = (
        "import sys, numpy, popout; popout.load().predict(numpy.zeros((9, 9, 3), 'uint8'));"
        "sys.exit(bool({'torch', 'ray'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_bad_model_folder_is_refused(tmp_path):
    with pytest.raises(popout.PopoutError, match="Choose from best, default"):
        popout.load("defualt")
    folder = shutil.copytree(registry.find("default").path, tmp_path / "copy")
    (folder / "model.onnx").write_bytes(b"cut short")
    with pytest.raises(popout.PopoutError, match="damaged"):
        popout.load(folder)
    (folder / "model.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(popout.PopoutError, match="newer popout"):
        popout.load(folder)


@pytest.mark.parametrize("name", registry.shipped_names())
def test_a_shipped_card_matches_its_description(name):
    folder = registry.find(name)
    assert (folder.path / "CARD.md").read_text() == render_card(folder.config.document)
    assert "research use only" in render_card(folder.config.document)


def test_the_shipped_weights_keep_to_their_budgets():
    def megabytes(pattern):
        return (
            sum(file.stat().st_size for file in registry.find("default").path.parent.glob(pattern))
            / 1e6
        )

    assert 0 < megabytes("default/*") < 17
    assert 0 < megabytes("fast/*") < 10
    assert 0 < megabytes("*/forest.npz") < 15
    assert 0 < megabytes("*/head.onnx") + megabytes("best/*") < 8
    assert megabytes("*/*") < 50
