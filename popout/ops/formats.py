"""Which files count as images, and which format each is. This module imports no decoder."""

import posixpath
import re
from typing import IO, NamedTuple

from popout.errors import UnreadableImageError

MAX_PIXELS = 500_000_000
MAX_BYTES = 2_000_000_000
TOO_MANY_BYTES = f"too large: the limit is {MAX_BYTES // 10**9} GB"
TOO_MANY_PIXELS = f"too large: the limit is {MAX_PIXELS // 10**6} megapixels"
SIGNATURE_BYTES = 32


class Format(NamedTuple):
    name: str
    suffixes: str
    signature: bytes | None
    """A pattern for its first bytes, if those tell it from any other kind of file."""
    decoder: str | None = None
    """The `Decoder` in `ops/decoders/` that reads it, as `module:class`."""


_FORMATS = (
    Format("JPEG", ".jpg .jpeg .jpe .jfif .mpo", rb"\xff\xd8\xff", "jpeg:Jpeg"),
    Format("PNG", ".png .apng", rb"\x89PNG", "png:Png"),
    Format("WebP", ".webp", rb"RIFF....WEBP", "pillow:Pillow"),
    Format("TIFF", ".tif .tiff", rb"II[*+]\0|MM\0[*+]", "tiff:Tiff"),
    Format("AVIF", ".avif", rb"....ftyp(avi[fs]|m[is]f1(....)+?avi[fs])", "avif:Avif"),
    Format("HEIC", ".heic .heif .hif", rb"....ftyp(hei[cxms]|hev[cx]|m[is]f1)", "heic:Heic"),
    Format("JPEG XL", ".jxl", rb"\xff\x0a|\0\0\0\x0cJXL ", "jpeg_xl:JpegXl"),
    Format("PSD", ".psd .psb", rb"8BPS\0[\x01\x02]", "psd:Psd"),
    Format("GIF", ".gif", rb"GIF8[79]a", "pillow:Pillow"),
    Format("BMP", ".bmp", rb"BM.{12}[\x0c\x10(48@l|]\0\0\0", "pillow:Pillow"),
    Format("JPEG 2000", ".jp2 .j2k .jpf .jpx", rb"\0\0\0\x0cjP  |\xffO\xffQ", "pillow:Pillow"),
    Format("PNM", ".pbm .pgm .pnm .ppm .pfm", rb"P[1-6f]\s+(#|\d+\s+[\d#])", "pillow:Pillow"),
    Format("BPG", ".bpg", rb"BPG\xfb"),
    Format("Cineon", ".cin", rb"\x80\x2a\x5f\xd7"),
    Format("DDS", ".dds", rb"DDS \x7c\0\0\0"),
    Format("DICOM", ".dcm", None),
    Format("DPX", ".dpx", rb"(SDPX|XPDS)....[Vv]\d"),
    Format("EPS", ".eps", rb"%!PS-Adobe-\d\.\d EPSF|\xc5\xd0\xd3\xc6"),
    Format("FITS", ".fits", rb"SIMPLE  = "),
    Format("FLIF", ".flif", None),
    Format("ICNS", ".icns", None),
    Format("ICO", ".ico", rb"\0\0\x01\0[\x01-\x20]\0[\0\x10\x18\x20\x30\x40\x80]{2}"),
    Format("JPEG XR", ".jxr .wdp .hdp", rb"II\xbc[\0\x01]"),
    Format("Krita", ".kra", None),
    Format("OpenEXR", ".exr", rb"v/1\x01"),
    Format("OpenRaster", ".ora", None),
    Format("PAM", ".pam", rb"P7\s+WIDTH"),
    Format("PCX", ".pcx", None),
    Format("Photo CD", ".pcd", None),
    Format("PICT", ".pct .pict", None),
    Format("QOI", ".qoi", rb"qoif.{8}[\x03\x04][\0\x01]"),
    Format("Radiance HDR", ".hdr", rb"#\?(RADIANCE|RGBE)"),
    Format("SGI", ".sgi", rb"\x01\xda[\0\x01][\x01\x02]\0[\x01-\x03]"),
    Format("SVG", ".svg .svgz", rb"<svg[\s>]"),
    Format("TGA", ".tga", None),
    Format("Windows Metafile", ".wmf .emf", rb"\xd7\xcd\xc6\x9a"),
    Format("XCF", ".xcf", rb"gimp xcf "),
)
_SIGNATURES = [(re.compile(it.signature, re.DOTALL), it) for it in _FORMATS if it.signature]
_BY_SUFFIX = {suffix: it for it in _FORMATS for suffix in it.suffixes.split()}

_RAW_SUFFIXES = frozenset(
    (
        *(".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".dng", ".erf", ".iiq", ".kdc", ".mef"),
        *(".mos", ".mrw", ".nef", ".nrw", ".orf", ".pef", ".raf", ".rw2", ".rwl", ".sr2", ".srf"),
        *(".srw", ".x3f"),
    )
)
_RAW_SIGNATURE = re.compile(
    rb"(?P<CR2>II\*\0....CR\x02)|(?P<CR3>....ftypcrx )|(?P<RAF>FUJIFILMCCD-RAW)"
    rb"|(?P<ORF>IIR[OS]\x08\0)|(?P<RW2>IIU\0)",
    re.DOTALL,
)
_IMAGE_SUFFIXES = _RAW_SUFFIXES.union(_BY_SUFFIX)
_SIDECAR_SUFFIXES = frozenset({".aae", ".cls", ".json", ".txt", ".xml", ".xmp"})


def read_within_limit(file: IO[bytes]) -> bytes:
    """Read a file or a pipe to its end, unless it is longer than any image may be."""
    parts = [file.read(2**24)]
    while parts[-1]:
        if sum(map(len, parts)) > MAX_BYTES:
            raise UnreadableImageError(TOO_MANY_BYTES)
        parts.append(file.read(2**24))
    if isinstance(parts[0], str):
        raise TypeError("the file must be opened in binary mode")
    return b"".join(parts)


def suffix(name: str) -> str:
    return posixpath.splitext(name)[1].lower()


def has_image_suffix(name: str) -> bool:
    return suffix(name) in _IMAGE_SUFFIXES


def is_clutter(path: str) -> bool:
    """Tell whether an operating system or a NAS left this file beside the user's own."""
    *folders, name = path.split("/")
    return (
        name.startswith("._")
        or name.lower() in (".ds_store", "thumbs.db", "desktop.ini")
        or not {"__MACOSX", "@eaDir", ".AppleDouble"}.isdisjoint(folders)
    )


def is_sidecar(path: str, size: int) -> bool:
    """Tell whether this is a caption or metadata, and not worth a request to look at."""
    return size < 4096 and suffix(path) in _SIDECAR_SUFFIXES


def starts_as_image(head: bytes) -> bool:
    return bool(by_signature(head) or raw_kind(head))


def by_signature(head: bytes) -> Format | None:
    """Find the format that these first bytes are of."""
    return next((it for pattern, it in _SIGNATURES if pattern.match(head, 0, 64)), None)


def by_suffix(name: str) -> Format | None:
    """Find the format that a file's name claims."""
    return _BY_SUFFIX.get(suffix(name))


def raw_kind(head: bytes, name: str = "") -> str | None:
    """Name the camera RAW format that a file's name or first bytes show, if any."""
    if suffix(name) in _RAW_SUFFIXES:
        return suffix(name)[1:].upper()
    match = _RAW_SIGNATURE.match(head)
    return match.lastgroup if match else None
