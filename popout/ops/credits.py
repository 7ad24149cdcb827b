"""Who made a photo and who owns it, from EXIF, IPTC and XMP. No other field is ever read."""

import contextlib
import io
import re
import xml.etree.ElementTree as Xml
from collections.abc import Iterator
from html import escape

from PIL import ExifTags, Image, IptcImagePlugin

from popout.ops import formats

type Credits = dict[str, list[str]]
"""Texts by the names of their XMP properties."""

_SPACES = {
    "dc": "http://purl.org/dc/elements/1.1/",
    "photoshop": "http://ns.adobe.com/photoshop/1.0/",
    "xmpRights": "http://ns.adobe.com/xap/1.0/rights/",
    "xmpMM": "http://ns.adobe.com/xap/1.0/mm/",
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
}
_CONTAINERS = {
    "dc:creator": "Seq",
    "dc:rights": "Alt",
    "photoshop:Credit": None,
    "photoshop:Source": None,
    "xmpRights:UsageTerms": "Alt",
    "xmpRights:WebStatement": None,
}
_IPTC = {80: "dc:creator", 110: "photoshop:Credit", 115: "photoshop:Source", 116: "dc:rights"}
_EXIF = {ExifTags.Base.Artist: "dc:creator", ExifTags.Base.Copyright: "dc:rights"}
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_LONGEST, _MOST = 1000, 4
"""Characters of a text, and texts of a field. A JPEG file has 64 kB for them all."""


def read_credits(source: bytes | Image.Image) -> Credits:
    """Collect the fields. XMP counts before IPTC, and that before EXIF. Damaged ones are left."""
    found: Credits = {}
    for read in (_from_exif, _from_iptc, _from_xmp):
        with contextlib.suppress(OSError, SyntaxError, ValueError, TypeError):
            for name, texts in read(source):
                if texts := list(filter(None, map(_tidied, texts))):
                    found[name] = texts[:_MOST]
    return found


def _tidied(text: str | bytes) -> str:
    data = text if isinstance(text, bytes) else text.encode("latin-1", "ignore")
    if isinstance(text, bytes) or len(data) == len(text):
        try:  # EXIF and IPTC mostly hold UTF-8, whatever they declare.
            text = data.decode()
        except UnicodeDecodeError:
            text = data.decode("latin-1")
    return _NOT_XML.sub(" ", text).strip()[:_LONGEST]


def _header(source: bytes | Image.Image) -> Image.Image:
    if isinstance(source, Image.Image):
        return source
    if (kind := formats.by_signature(source)) and kind.name == "HEIC":
        import pillow_heif

        stand_in = Image.new("1", (1, 1))
        stand_in.info["exif"] = pillow_heif.open_heif(source).info.get("exif") or b""
        return stand_in
    return Image.open(io.BytesIO(source), formats=("JPEG", "PNG", "WEBP", "TIFF", "AVIF"))


def _from_exif(source: bytes | Image.Image) -> Iterator[tuple[str, list[str | bytes]]]:
    exif = _header(source).getexif()
    for tag, name in _EXIF.items():
        if isinstance(text := exif.get(tag), str | bytes):
            yield name, [text]


def _from_iptc(source: bytes | Image.Image) -> Iterator[tuple[str, list[str | bytes]]]:
    fields = IptcImagePlugin.getiptcinfo(_header(source)) or {}  # type: ignore[arg-type]
    for number, name in _IPTC.items():
        if value := fields.get((2, number)):
            yield name, [*value] if isinstance(value, list) else [value]


def _from_xmp(source: bytes | Image.Image) -> Iterator[tuple[str, list[str | bytes]]]:
    data = source if isinstance(source, bytes) else source.info.get("xmp", b"")
    if (start := data.find(b"<rdf:RDF")) < 0:
        return
    end = data.index(b"</rdf:RDF>", start, start + 2**22)
    for about in Xml.fromstring(data[start:end] + b"</rdf:RDF>"):
        for name in _CONTAINERS:
            space, _, field = name.partition(":")
            if (element := about.find(name, _SPACES)) is not None:
                items = element.findall("*/rdf:li", _SPACES) or [element]
                yield name, [item.text or "" for item in items]
            elif text := about.get(f"{{{_SPACES[space]}}}{field}"):
                yield name, [text]


def as_xmp(credits: Credits) -> bytes:
    """Write fields as an XMP packet."""
    spaces = " ".join(f'xmlns:{prefix}="{url}"' for prefix, url in _SPACES.items())
    fields = "".join(f"<{name}>{_value(name, it)}</{name}>" for name, it in credits.items())
    return (
        f'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF {spaces}>'
        f'<rdf:Description rdf:about="">{fields}</rdf:Description></rdf:RDF></x:xmpmeta>'
    ).encode()


def _value(name: str, texts: list[str]) -> str:
    if (container := _CONTAINERS.get(name)) == "Seq":
        return f"<rdf:Seq>{''.join(f'<rdf:li>{escape(it)}</rdf:li>' for it in texts)}</rdf:Seq>"
    if container == "Alt":
        return f'<rdf:Alt><rdf:li xml:lang="x-default">{escape(texts[0])}</rdf:li></rdf:Alt>'
    return escape(texts[0])


def as_exif(credits: Credits) -> bytes:
    """Write the two fields that EXIF has, or nothing if neither is known."""
    exif = Image.Exif()
    for tag, name in _EXIF.items():
        if name in credits:
            exif[tag] = "; ".join(credits[name]).encode()
    return exif.tobytes() if exif else b""
