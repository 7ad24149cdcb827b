import io
import struct

import numpy as np
import pillow_heif
import pytest
from PIL import Image, TiffImagePlugin

import popout
from popout.errors import UnreadableImageError
from popout.ops.masks import read_grey
from popout.ops.photo import Photo
from tests.support.photos import decode, encode, iou, jpeg, photo, png_that_claims
from tests.support.profiles import SWAPPED, swap_red_and_blue

T = Image.Transpose
# How a camera stores a picture for each orientation: the inverse of what a viewer does.
STORED = [
    None,
    T.FLIP_LEFT_RIGHT,
    T.ROTATE_180,
    T.FLIP_TOP_BOTTOM,
    T.TRANSPOSE,
    T.ROTATE_90,
    T.TRANSVERSE,
    T.ROTATE_270,
]


def save(image, kind, **options):
    if kind != "HEIF":
        return encode(image, kind, **options)
    file = io.BytesIO()
    pillow_heif.encode(image.mode, image.size, image.tobytes(), file, quality=90, **options)
    return file.getvalue()


def difference(data, image):
    pixels = Photo(data).preview(1000)
    assert pixels.shape == (image.height, image.width, 3)
    return np.abs(pixels.astype(int) - np.asarray(image.convert("RGB"))).mean()


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
def test_every_orientation_comes_out_upright(kind, orientation):
    exif, turn = Image.Exif(), STORED[orientation - 1]
    exif[0x0112] = orientation
    data = save(photo() if turn is None else photo().transpose(turn), kind, exif=exif.tobytes())
    assert Photo(data).size == photo().size
    assert difference(data, photo()) < 7


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_jpeg_that_was_previewed_small_has_the_same_colours(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    previewed = Photo(data := encode(photo(3), exif=exif.tobytes(), icc_profile=SWAPPED))
    assert max(previewed.preview(30).shape) < 60
    np.testing.assert_array_equal(previewed.colours()[0], Photo(data).colours()[0])
    assert previewed.colours()[1] == SWAPPED


@pytest.fixture(scope="module")
def model():
    return popout.load()


def sixteen_bits():
    return Image.fromarray(np.asarray(photo().convert("L")).astype(np.uint16) * 257)


def two_frames(kind):
    return encode(photo(), kind, save_all=True, append_images=[photo().rotate(180)])


VARIANTS = {
    "CMYK JPEG": (lambda: encode(photo().convert("CMYK"), quality=95), "RGB"),
    "CMYK TIFF": (lambda: encode(photo().convert("CMYK"), "TIFF"), "RGB"),
    "progressive": (lambda: encode(photo(), progressive=True, quality=95), "RGB"),
    "padded JPEG": (lambda: jpeg()[:-2] + bytes(40) + b"\xff\xd9 and a trailer", "RGB"),
    "grey": (lambda: encode(photo().convert("L"), quality=95), "L"),
    "palette": (lambda: encode(photo().quantize(), "PNG"), "RGB"),
    "opaque RGBA": (lambda: encode(photo().convert("RGBA"), "PNG"), "RGB"),
    "16-bit PNG": (lambda: encode(sixteen_bits(), "PNG"), "L"),
    "16-bit TIFF": (lambda: encode(sixteen_bits(), "TIFF"), "L"),
    "float TIFF": (
        lambda: encode(Image.fromarray(np.asarray(sixteen_bits(), np.float32) / 65535), "TIFF"),
        "L",
    ),
    "Lab TIFF": (lambda: encode(photo().convert("LAB"), "TIFF"), "RGB"),
    "BMP": (lambda: encode(photo(), "BMP"), "RGB"),
    "profile": (lambda: encode(swap_red_and_blue(photo()), "PNG", icc_profile=SWAPPED), "RGB"),
    "damaged profile": (lambda: encode(photo(), "PNG", icc_profile=b"not a profile"), "RGB"),
    "damaged EXIF": (lambda: encode(photo(), "PNG", exif=b"Exif\0\0nonsense here"), "RGB"),
    **{
        f"frames of {kind}": (lambda kind=kind: two_frames(kind), "RGB")
        for kind in ("GIF", "PNG", "WEBP", "MPO", "TIFF")
    },
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_file_as_people_save_it_gives_the_clean_mask(variant, model):
    make, mode = VARIANTS[variant]
    clean = photo().convert(mode)
    assert difference(make(), clean) < 7
    assert iou(model.predict(make()).mask, model.predict(clean).mask) > 0.9


def test_a_large_jpeg_is_decoded_small_and_keeps_its_size():
    exif = Image.Exif()
    exif[0x0112] = 6
    large = Photo(encode(photo().resize((4001, 3001)), exif=exif))
    assert large.preview(256).shape == (501, 376, 3)
    assert large.size == (3001, 4001)
    assert large.colours()[0].shape == (4001, 3001, 3)


@pytest.mark.parametrize("size", [(1, 1), (7, 3), (513, 519), (1027, 2051), (2049, 2055)])
def test_a_jpeg_has_its_exact_size_at_any_scale(size):
    data = encode(photo().resize(size))
    assert min(Photo(data).preview(256).shape[:2]) >= min(256, *size)
    assert Photo(data).size == size
    np.testing.assert_array_equal(Photo(data).colours()[0], decode(data))


def test_hidden_colours_of_transparent_pixels_do_not_show():
    pixels = np.array(photo().convert("RGBA"))
    pixels[:, :100, 3] = 0
    image = Photo(encode(Image.fromarray(pixels), "PNG"))
    assert (image.preview(256)[:, :100] == 255).all()
    np.testing.assert_array_equal(image.alpha, pixels[..., 3])


def dng():
    tags = TiffImagePlugin.ImageFileDirectory_v2()
    tags[50706] = b"\1\4\0\0"
    return encode(photo(), "TIFF", tiffinfo=tags)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("make", "name", "cause"),
    [
        (lambda: b"", "a.jpg", "empty file"),
        (lambda: b"<html>404</html>", "a.jpg", "not a readable image"),
        (lambda: jpeg()[:5000], "a.jpg", "truncated"),
        (lambda: jpeg()[:5000] + b"\xff\xd9", "a.jpg", "corrupt"),
        (lambda: jpeg()[:5000] + jpeg()[9000:], "a.jpg", "corrupt"),
        (lambda: encode(photo(), "PNG")[:5000], "a.png", "truncated"),
        (lambda: encode(photo(), "WEBP")[:2000], "a.webp", "corrupt|truncated"),
        (lambda: save(photo(), "HEIF")[:2000], "a.heic", "corrupt|truncated"),
        (lambda: encode(photo(), "PNG").replace(b"IDATx", b"IDAT?"), "a.png", "corrupt"),
        (lambda: encode(photo(), "EPS"), "a.jpg", "unsupported format: EPS"),
        (lambda: b'<?xml version="1.0"?>\n<svg/>', "a.png", "unsupported format: SVG"),
        (lambda: encode(photo(), "QOI"), "a.png", "unsupported format: QOI"),
        (lambda: png_that_claims(25_000, 25_000), "a.png", "too large"),
        (lambda: png_that_claims(100_000, 100_000), "a.png", "too large"),
        (lambda: encode(photo(), "TIFF"), "a.NEF", "camera RAW: NEF"),
        (dng, "a.tif", "camera RAW: DNG"),
        (lambda: b"II*\0\x10\0\0\0CR\x02\0" + jpeg(), "a.jpg", "camera RAW: CR2"),
    ],
)
def test_an_unusable_file_names_its_cause(make, name, cause):
    with pytest.raises(UnreadableImageError, match=f"^({cause})"):
        Photo(make(), name).preview(256)


def test_a_panorama_over_pillows_own_limit_is_read():
    assert Photo(encode(Image.new("L", (30_000, 6_500), 90))).preview(256).shape[2] == 3


def test_an_rgb_profile_is_kept_and_other_colours_become_srgb():
    tagged = Photo(encode(photo(), "PNG", icc_profile=SWAPPED))
    np.testing.assert_array_equal(tagged.colours()[0], photo())
    assert tagged.colours()[1] == SWAPPED
    assert Photo(encode(photo().convert("L"), "PNG", icc_profile=SWAPPED)).colours()[1] is None


@pytest.mark.parametrize(
    "form", ["L", "1", "RGB", "P", "labels", "red", "alpha", "16-bit", "16-bit labels"]
)
def test_masks_are_read_in_every_form(form):
    mask = np.zeros((20, 30), np.uint8)
    mask[5:15, 8:20] = 255
    special = {
        "labels": mask // 255,
        "red": np.dstack([mask // 2, 0 * mask, 0 * mask]),
        "alpha": np.dstack([0 * mask + 9] * 3 + [mask]),
        "16-bit labels": mask.astype(np.uint16) // 255,
        "16-bit": mask.astype(np.uint16) * 257,
    }
    image = (
        Image.fromarray(special[form]) if form in special else Image.fromarray(mask).convert(form)
    )
    np.testing.assert_array_equal(read_grey(encode(image, "PNG")), mask)


def test_a_profile_tag_that_holds_a_number_is_ignored():
    tiff = encode(photo(), "TIFF", icc_profile=b"12345678")
    tag = struct.pack("<HHI", 34675, 7, 8)
    damaged = Photo(tiff.replace(tag, struct.pack("<HHI", 34675, 3, 1)))
    assert tag in tiff
    np.testing.assert_array_equal(damaged.preview(240), photo())
    assert damaged.colours()[1] is None


def test_a_bug_beside_the_decoder_is_not_a_corrupt_file(monkeypatch):
    monkeypatch.delattr("popout.ops.raster._eight_bits")
    with pytest.raises(NameError):
        Photo(encode(photo())).preview(64)
