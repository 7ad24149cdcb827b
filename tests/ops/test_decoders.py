"""Each format's unusual files, made here from one photo, and what each must look like."""

import io
import struct
import zlib

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image

from popout.errors import UnreadableImageError
from popout.ops.masks import read_grey
from popout.ops.photo import Photo
from tests.support.photos import encode, jpeg, photo
from tests.support.profiles import SWAPPED, swap_red_and_blue

RGB = np.asarray(photo()) / 255
GREY = np.asarray(photo().convert("L")) / 255
ALPHA = np.linspace(0.25, 1, 320)[None, :, None].repeat(240, 0)
CMYK = np.dstack([1 - RGB, 0 * GREY])
LINEAR = np.where(RGB < 0.04045, RGB / 12.92, ((RGB + 0.055) / 1.055) ** 2.4)
LINEAR_PROFILE = imagecodecs.cms_profile(
    "rgb",
    whitepoint=(0.3127, 0.329, 1),
    primaries=(0.64, 0.33, 1, 0.3, 0.6, 1, 0.15, 0.06, 1),
    gamma=1,
)
_POWER = (LINEAR * 0.0203) ** 0.1593017578125
PQ = ((0.8359375 + 18.8515625 * _POWER) / (1 + 18.6875 * _POWER)) ** 78.84375
LAB = np.dstack(photo().convert("LAB").split())


def coded(values, bits=8):
    return (values * (2**bits - 1)).round().astype("u1" if bits <= 8 else "u2")


def error(data, expected=RGB, alpha=None):
    """The mean difference in levels, after checking the size and the opacity."""
    image = Photo(data)
    assert image.size == expected.shape[1::-1]
    if alpha is None:
        assert image.alpha is None
    else:
        assert np.abs(image.alpha - alpha[..., 0] * 255).max() <= 1
    pixels = image.preview(240) if alpha is None else image.colours()[0]
    return np.abs(pixels - np.atleast_3d(expected) * 255).mean()


def cause(data):
    with pytest.raises(UnreadableImageError) as caught:
        Photo(data).preview(64)
    return str(caught.value).partition(":")[0]


def test_files_that_people_have_reported(cases):
    expected = np.asarray(Image.open(cases / "formats/expected.png")) / 255
    for file in (cases / "formats").iterdir():
        image = Photo(file.read_bytes(), file.name)
        if "square" in file.name:
            assert image.size == (720, 720)
            continue
        wanted = expected[40:120, 60:180] if "aperture" in file.name else expected
        wanted = wanted @ [[0.299], [0.587], [0.114]] if "grey" in file.name else wanted
        assert np.abs(image.preview(240) - wanted * 255).mean() < 5.5, file.name


def tiff(samples, photometric, **options):
    tifffile.imwrite(file := io.BytesIO(), samples, photometric=photometric, **options)
    return file.getvalue()


def planes(samples):
    return np.moveaxis(samples, -1, 0)


TIFFS = {
    "12 bits": (lambda: tiff(coded(RGB, 12), "rgb", bitspersample=12), RGB),
    "12 bits of grey": (lambda: tiff(coded(GREY, 12), "minisblack", bitspersample=12), GREY),
    "white is zero": (lambda: tiff(coded(1 - GREY, 16), "miniswhite"), GREY),
    "fax": (lambda: encode(Image.fromarray(GREY > 0.5), "TIFF", compression="group4"), GREY > 0.5),
    "big-endian tiles": (lambda: tiff(coded(RGB, 16), "rgb", byteorder=">", tile=(64, 64)), RGB),
    "planes": (lambda: tiff(planes(coded(RGB)), "rgb", planarconfig=2, compression="lzw"), RGB),
    "half floats": (lambda: tiff(RGB.astype("f2"), "rgb"), RGB),
    "a highlight": (lambda: tiff(np.where(RGB == 1, 9, RGB).astype("f4"), "rgb"), RGB),
    "floats to 255": (lambda: tiff(RGB * 255, "rgb"), RGB),
    "no data": (lambda: tiff(np.where(RGB == 0, np.nan, RGB), "rgb"), RGB),
    "linear": (lambda: tiff(LINEAR.astype("f4"), "rgb", iccprofile=LINEAR_PROFILE), RGB),
    "32 bits": (lambda: tiff((RGB * (2**32 - 1)).astype("u4"), "rgb"), RGB),
    "deep CMYK": (lambda: tiff(coded(CMYK, 16), "separated"), RGB),
    "deep Lab": (lambda: tiff((LAB ^ np.uint8([0, 128, 128])).astype("u2") << 8, "cielab"), RGB),
    "a spot colour": (lambda: tiff(coded(np.dstack([RGB, GREY])), "rgb", extrasamples=[0]), RGB),
    "YCbCr": (lambda: encode(photo().convert("YCbCr"), "TIFF"), RGB),
    "palette": (lambda: encode(photo().convert("L").convert("P"), "TIFF"), GREY),
}


@pytest.mark.parametrize("name", TIFFS)
def test_tiff(name):
    make, expected = TIFFS[name]
    assert error(make(), expected) < (1.5 if name in ("deep Lab", "YCbCr") else 0.3)


@pytest.mark.parametrize("kind", ["assocalpha", "unassalpha"])
@pytest.mark.parametrize(
    ("colours", "photometric", "expected"),
    [(RGB, "rgb", RGB), (CMYK, "separated", RGB), (GREY[..., None], "minisblack", GREY)],
    ids=["RGB", "CMYK", "grey"],
)
def test_tiff_with_alpha(colours, photometric, expected, kind):
    samples = np.dstack([colours * ALPHA if kind == "assocalpha" else colours, ALPHA])
    assert error(tiff(coded(samples, 16), photometric, extrasamples=[kind]), expected, ALPHA) < 0.1


@pytest.mark.parametrize("compression", [None, "lzw", "jpeg"])
def test_a_tiff_that_is_cut_fails(compression):
    assert cause(tiff(coded(RGB), "rgb", compression=compression)[:-900]) in (
        "truncated",
        "corrupt",
    )


def chunk(kind, content, damaged=False):
    checksum = zlib.crc32(kind + content) ^ damaged
    return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", checksum)


def png(samples, *chunks):
    data = imagecodecs.png_encode(samples)
    return data[:33] + b"".join(chunks) + data[33:]


GAMMA_1 = chunk(b"gAMA", struct.pack(">I", 100_000))
SWAPPED_POINTS = struct.pack(">8I", 31270, 32900, 15000, 6000, 30000, 60000, 64000, 33000)
PNGS = {
    "linear": lambda: png(coded(LINEAR, 16), GAMMA_1),
    "primaries": lambda: png(coded(LINEAR[..., ::-1], 16), GAMMA_1, chunk(b"cHRM", SWAPPED_POINTS)),
    "no primaries": lambda: png(coded(LINEAR, 16), GAMMA_1, chunk(b"cHRM", bytes(32))),
    "usual gamma": lambda: png(coded(RGB), chunk(b"gAMA", struct.pack(">I", 45455))),
    "no gamma": lambda: png(coded(RGB), chunk(b"gAMA", bytes(4))),
    "sRGB first": lambda: png(coded(RGB), GAMMA_1, chunk(b"sRGB", b"\0")),
    "PQ first": lambda: png(
        coded(PQ, 16),
        chunk(b"iCCP", b"p\0\0" + zlib.compress(SWAPPED)),
        chunk(b"cICP", bytes([1, 16, 0, 1])),
    ),
    "narrow": lambda: png(coded((16 + 219 * RGB) / 255, 16), chunk(b"cICP", bytes([1, 13, 0, 0]))),
    "a large profile": lambda: png(
        coded(RGB[..., ::-1]), chunk(b"iCCP", b"p\0\0" + zlib.compress(SWAPPED + bytes(2**22)))
    ),
    "large texts": lambda: png(
        coded(RGB),
        *(chunk(b"zTXt", key + zlib.compress(bytes(2**22))) for key in (b"a\0\0", b"exif\0\0")),
    ),
    "damaged metadata": lambda: png(
        coded(RGB),
        *(chunk(kind, b"\0\1\x86\xa0", damaged=True) for kind in (b"tEXt", b"iCCP", b"gAMA")),
        chunk(b"pHYs", b"?"),
        chunk(b"iCCP", b"p\0\0not deflate"),
    ),
    "no end": lambda: png(coded(RGB))[:-12],
}


@pytest.mark.parametrize("name", PNGS)
def test_png(name):
    assert error(PNGS[name]()) < 0.1


def test_a_png_that_has_lost_pixels_fails():
    whole = png(coded(RGB))
    assert cause(whole[:9000] + bytes([whole[9000] ^ 1]) + whole[9001:]) == "corrupt"
    half = imagecodecs.png_encode(coded(RGB[:120]))
    assert cause(whole[:33] + half[33:]) in ("truncated", "corrupt")


def test_a_masks_levels_are_not_colours():
    np.testing.assert_array_equal(read_grey(png(coded(GREY), GAMMA_1)), coded(GREY))


def zeroed_scan_header(data):
    end = data.index(b"\xff\xda") + 14
    return data[: end - 3] + bytes(3) + data[end:]


JPEGS = {
    "baseline": jpeg,
    "zeros in its header": lambda: zeroed_scan_header(jpeg()),
    "progressive": lambda: encode(photo(), quality=90, progressive=True),
    "restarts": lambda: encode(photo(), quality=90, restart_marker_rows=1),
    "CMYK": lambda: encode(photo().convert("CMYK"), quality=90),
}


@pytest.mark.parametrize("trailer", [b"", bytes(500), b"\0\0\1\nUTC\xff\x7e\xff\xd8\xff\xc4SEFT"])
@pytest.mark.parametrize("name", JPEGS)
def test_a_whole_jpeg_needs_no_end_marker(name, trailer):
    whole = JPEGS[name]()
    np.testing.assert_array_equal(
        Photo(whole[:-2] + trailer).colours()[0], Photo(whole).colours()[0]
    )
    assert error(whole) < 4


@pytest.mark.parametrize("name", JPEGS)
def test_a_jpeg_that_has_lost_anything_else_fails(name):
    whole = JPEGS[name]()
    between_scans = whole.rindex(b"\xff\xc4" if name == "progressive" else b"\xff\xda")
    for end in [*range(700, len(whole) - 40, 397), len(whole) - 12, between_scans]:
        assert cause(whole[:end]) in ("truncated", "not a readable image"), end
    assert cause(whole[:9000].ljust(9 * len(whole), b"\0")) == "truncated", "an unfinished download"
    assert cause(whole[:9000] + b"\xff\xd9") == "corrupt"


def test_a_jpeg_with_rare_subsampling():
    data = bytearray(encode(photo().convert("L").convert("RGB").resize((8, 8)), subsampling=0))
    data[data.index(b"\xff\xc0") + 11] = 0x31
    assert Photo(bytes(data)).size == (8, 8)


def heic(samples, bits=8, **options):
    mode = "RGBA"[: samples.shape[2]] + ";16" * (bits > 8)
    stored = coded(samples, 16 if bits > 8 else 8).tobytes()
    options |= {"quality": 95, "chroma": 444, "enc_params": {"preset": "ultrafast"}}
    pillow_heif.encode(mode, samples.shape[1::-1], stored, file := io.BytesIO(), **options)
    return file.getvalue()


def with_cicp(data, primaries, transfer):
    start = data.index(b"nclx") + 4
    return data[:start] + struct.pack(">2H", primaries, transfer) + data[start + 4 :]


def avif(samples, **options):
    return encode(
        Image.fromarray(coded(samples)),
        "AVIF",
        quality=95,
        speed=10,
        subsampling="4:4:4",
        **options,
    )


def test_heic_and_avif_in_hdr():
    assert error(with_cicp(heic(PQ, 10), 1, 16)) < 4
    assert error(with_cicp(avif(PQ), 1, 16)) < 4
    assert error(heic(PQ, 10)) > 20


def test_heic_with_alpha_or_a_profile():
    assert Photo(heic(np.dstack([RGB, ALPHA]))).alpha[:, 0].mean() == pytest.approx(64, abs=2)
    assert error(heic(RGB[..., ::-1], icc_profile=SWAPPED)) < 3


def test_avif_is_cropped_to_its_clean_aperture_and_then_turned():
    exif = Image.Exif()
    exif[0x0112] = 6
    data = avif(RGB, exif=exif, icc_profile=bytes(28))
    # The profile's box has the length of an aperture's, and is made into one.
    start = data.index(b"colrprof")
    data = (
        data[:start]
        + b"clap"
        + struct.pack(">8i", 100, 1, 60, 1, -40, 2, 30, 1)
        + data[start + 36 :]
    )
    entries = data.index(b"ipma") + 15
    count = data[entries - 1]
    essential = bytes(index | 0x80 * (index > 3) for index in data[entries : entries + count])
    data = data[:entries] + essential + data[entries + count :]
    assert error(data, np.rot90(RGB[120:180, 90:190], -1)) < 3


def jxl(samples, **options):
    return imagecodecs.jpegxl_encode(samples, effort=1, lossless=True, **options)


def test_jpeg_xl():
    assert error(jxl(coded(RGB))) == pytest.approx(0)
    assert error(jxl(coded(GREY), usecontainer=True), GREY) < 0.1
    assert error(jxl(coded(np.dstack([RGB, ALPHA]))), RGB, ALPHA) < 0.1
    assert error(jxl(coded(RGB, 16))) < 0.1
    linear = imagecodecs.JPEGXL.TRANSFER_FUNCTION.LINEAR
    assert error(jxl(coded(LINEAR, 16), transfer=linear)) < 0.1
    assert error(jxl(coded(np.stack([RGB, RGB[::-1]])))) < 0.1, "the first frame"
    assert cause(jxl(coded(RGB))[:9000]) == "truncated"


def test_jpeg_xl_made_from_a_jpeg_keeps_its_profile_and_orientation():
    exif = Image.Exif()
    exif[0x0112] = 6
    turned = swap_red_and_blue(photo()).transpose(Image.Transpose.ROTATE_90)
    data = encode(turned, quality=95, exif=exif, icc_profile=SWAPPED)
    assert error(imagecodecs.jpegxl_encode_jpeg(data)) < 3


def psd(samples, mode, depth=8, resources=None, version=1):
    height, width, channels = samples.shape
    blocks = b"".join(
        b"8BIM" + struct.pack(">2HI", number, 0, len(data)) + data + bytes(len(data) % 2)
        for number, data in (resources or {}).items()
    )
    header = struct.pack(
        ">H6xH2I2H2I", version, channels, height, width, depth, mode, 0, len(blocks)
    )
    stored = (
        samples.astype(">f4") if depth == 32 else coded(samples, depth).astype(f">u{depth // 8}")
    )
    return b"8BPS" + header + blocks + bytes(4 * version + 2) + planes(stored).tobytes()


PSDS = {
    "RGB": lambda: psd(RGB, 3),
    "large, 16 bits": lambda: psd(RGB, 3, 16, version=2),
    "32 bits": lambda: psd(LINEAR, 3, 32),
    "CMYK": lambda: psd(1 - CMYK, 4),
    "Lab": lambda: psd(LAB / 255, 9),
    "profile": lambda: psd(RGB[..., ::-1], 3, resources={1039: SWAPPED}),
    "a saved selection": lambda: psd(np.dstack([RGB, GREY]), 3, resources={1053: b"\0\0\0\3"}),
}


@pytest.mark.parametrize("name", PSDS)
def test_psd(name):
    assert error(PSDS[name]()) < (1.5 if name == "Lab" else 0.1)


def test_psd_with_transparency_loses_its_white_matte():
    assert error(psd(np.dstack([RGB * ALPHA + 1 - ALPHA, ALPHA]), 3, 16), RGB, ALPHA) < 0.1


def test_a_psd_without_its_merged_picture_fails():
    assert cause(psd(RGB, 3)[:-900]) == "corrupt"
    not_merged = struct.pack(">I?3I", 1, False, 0, 0, 1)
    assert cause(psd(RGB, 3, resources={1057: not_merged})) == "unsupported format"
