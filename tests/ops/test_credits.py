import io
import struct

import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image

from popout.ops import encoding
from popout.ops.credits import read_credits
from popout.ops.png import encode_png
from tests.support.photos import decode, encode, photo

XMP = """<x:xmpmeta xmlns:x="adobe:ns:meta/">
<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description xmlns:dc="http://purl.org/dc/elements/1.1/"
 xmlns:photoshop="http://ns.adobe.com/photoshop/1.0/"
 photoshop:Credit="A &amp; B &lt;Agency&gt;" photoshop:City="Hidden">
<dc:creator><rdf:Seq><rdf:li>Zoë</rdf:li><rdf:li>李</rdf:li></rdf:Seq></dc:creator>
</rdf:Description></rdf:RDF></x:xmpmeta>""".encode()
ALL = {"dc:creator": ["Zoë", "李"], "dc:rights": ["© 2027"], "photoshop:Credit": ["A & B <Agency>"]}


def exif():
    tags = Image.Exif()
    tags[ExifTags.Base.Artist], tags[ExifTags.Base.Copyright] = "Other", "© 2027".encode()
    tags[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSMapDatum: "Hidden"}
    return tags.tobytes()


@pytest.mark.parametrize("kind", ["JPEG", "WEBP", "AVIF"])
def test_xmp_counts_before_exif(kind):
    assert read_credits(encode(photo(), kind, exif=exif(), xmp=XMP)) == ALL


def test_heic():
    pillow_heif.from_pillow(photo()).save(file := io.BytesIO(), exif=exif(), xmp=XMP)
    assert read_credits(file.getvalue()) == ALL


@pytest.mark.parametrize("codec", ["utf-8", "latin-1"])
def test_iptc(codec):
    texts = {80: "Zoë".encode(codec), 90: b"Hidden"}
    fields = b"".join(struct.pack(">3BH", 28, 2, n, len(it)) + it for n, it in texts.items())
    block = b"Photoshop 3.0\x008BIM\x04\x04\0\0" + struct.pack(">I", len(fields)) + fields + b"\0"
    data = encode(photo(), extra=b"\xff\xed" + struct.pack(">H", len(block) + 2) + block)
    assert read_credits(data) == {"dc:creator": ["Zoë"]}


def test_damaged_fields_cost_only_themselves():
    data = encode(photo(), exif=exif(), xmp=XMP.replace(b"</dc:creator>", b""))
    assert read_credits(data) == {"dc:creator": ["Other"], "dc:rights": ["© 2027"]}
    assert read_credits(encode(photo(), "BMP")) == read_credits(photo()) == {}


@pytest.mark.parametrize("kind", encoding.LONGEST)
def test_every_format_carries_them_and_never_the_location(kind):
    source = encode(photo(), exif=exif(), xmp=XMP)
    data = encoding.encode(np.asarray(photo()), None, kind, None, read_credits(source))
    assert source.count(b"Hidden") == 2
    assert b"Hidden" not in data
    assert read_credits(data) == ALL
    assert "李".encode() in decode(data).info["xmp"]


@pytest.mark.parametrize("kind", encoding.LONGEST)
def test_a_file_is_popouts_until_another_program_saves_it_with_its_metadata(kind):
    data = encoding.encode(np.asarray(photo()), None, kind, None if kind == "png" else 60, ALL)
    image = decode(data)
    assert np.abs(np.asarray(image, int) - photo()).mean() < 6
    assert encoding.is_own_picture(data)
    assert not encoding.is_own_picture(encode(image, image.format, xmp=image.info["xmp"]))


def test_a_png_that_another_program_has_tagged_is_not_popouts():
    assert not encoding.is_own_picture(encode_png(np.asarray(photo()), xmp=XMP))
