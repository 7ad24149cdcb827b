"""Pictures that are already cut out, and photos that only have a transparent frame."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter

import popout
from tests.support.photos import decode, encode, iou, photo
from tests.support.runs import box, results, run

SIZE = (400, 320)


@pytest.fixture(scope="module")
def model():
    return popout.load("fast")


def drawn(*strokes, size=SIZE):
    draw = ImageDraw.Draw(alpha := Image.new("L", size))
    for name, place, options in strokes:
        getattr(draw, name)(place, **{"fill": 255} | options)
    return alpha


def text(size=SIZE):
    return drawn(
        ("text", (30, 100), {"text": "A logo, in thin letters", "font_size": 30}), size=size
    )


def frame(radius=0, margin=0):
    corners = (margin, margin, SIZE[0] - 1 - margin, SIZE[1] - 1 - margin)
    return drawn(("rounded_rectangle", corners, {"radius": radius}))


def shown(alpha, colour=None):
    picture = Image.new("RGB", alpha.size, colour) if colour else photo().resize(alpha.size)
    picture.putalpha(alpha)
    return picture


CUT_OUT = {
    "white letters": lambda: shown(text(), "white"),
    "tiny letters": lambda: shown(text((3000, 3000)), "black"),
    "a white tile": lambda: shown(frame(20, 40), "white"),
    "a disc": lambda: shown(drawn(("ellipse", (40, 0, 359, 319), {}))),
    "a bottle": lambda: shown(
        drawn(("rectangle", (150, 60, 250, 300), {}), ("rectangle", (180, 30, 220, 60), {}))
    ),
    "a soft figure": lambda: shown(
        drawn(("regular_polygon", (200, 200, 150), {"n_sides": 3})).filter(ImageFilter.BoxBlur(4))
    ),
}
FRAMED = {
    "round corners": lambda: frame(40),
    "a margin": lambda: frame(0, 50),
    "both": lambda: frame(60, 30),
    "a shadow": lambda: frame(12, 30).filter(ImageFilter.GaussianBlur(5)),
    "straightened": lambda: frame(0, 40).rotate(7, Image.Resampling.BILINEAR),
    "a hole": lambda: drawn(
        ("rectangle", (0, 0, *SIZE), {}), ("ellipse", (9, 9, 90, 90), {"fill": 0})
    ),
    "translucent": lambda: Image.new("L", SIZE, 200),
}


@pytest.mark.parametrize("name", CUT_OUT)
def test_a_cut_out_keeps_all_that_is_opaque(model, name):
    picture = np.array(CUT_OUT[name]())
    found = model.predict(encode(Image.fromarray(picture), "PNG", compress_level=1))
    np.testing.assert_array_equal(found.mask, picture[..., 3])
    assert found.box
    picture[picture[..., 3] == 0] = 0
    np.testing.assert_array_equal(found.cutout(), picture)


@pytest.mark.parametrize("name", FRAMED)
def test_a_photo_in_a_transparent_frame_goes_to_the_model(model, name):
    alpha = FRAMED[name]()
    mask = model.predict(shown(alpha)).mask
    assert (mask <= alpha).all()
    assert 0.2 < iou(mask, alpha) < 0.8


def test_a_faint_logo_is_an_object_and_stays_faint(model):
    found = model.predict(shown(text().point(lambda level: level // 3), "white"))
    assert iou(found.mask, text()) > 0.98
    assert np.asarray(found.cutout())[..., 3].max() == 85


def test_nothing_opaque_is_no_object(model):
    assert model.predict(Image.new("RGBA", SIZE)).box is None


def test_logos_that_were_lost(model, cases):
    files = list((cases / "scenes").glob("*-transparent.png"))
    assert files
    for file in files:
        np.testing.assert_array_equal(model.predict(file).mask, Image.open(file).getchannel("A"))


@pytest.mark.usefixtures("warm")
def test_a_later_run_makes_the_same_of_the_stored_mask(disk):
    picture = CUT_OUT["tiny letters"]()
    (disk / "in/a.png").write(encode(picture, "PNG", compress_level=1))
    run(disk / "in", disk / "out")
    first = results(disk / "out")["a.png"]
    run(disk / "in", disk / "out", crop="1:1")
    run(disk / "in", disk / "out", write="cutout")
    later = results(disk / "out")["a.png"]
    assert (box(later), later["confidence"]) == (box(first), 1)
    np.testing.assert_array_equal(decode((disk / "out" / later["cutout"]).read()), picture)
