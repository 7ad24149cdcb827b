"""Which files count as images. This module imports no decoder."""

import posixpath
import re

MAX_PIXELS = 500_000_000
MAX_BYTES = 2_000_000_000
TOO_MANY_BYTES = f"too large: the limit is {MAX_BYTES // 10**9} GB"

DECODERS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "HEIF", "JPEG2000", "PPM")
"""Pillow's names for the formats that are read. Others, such as EPS, can run outside programs."""

RAW_SUFFIXES = frozenset(
    (
        *(".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".dng", ".erf", ".iiq", ".kdc", ".mef"),
        *(".mos", ".mrw", ".nef", ".nrw", ".orf", ".pef", ".raf", ".rw2", ".rwl", ".sr2", ".srf"),
        *(".srw", ".x3f"),
    )
)
IMAGE_SUFFIXES = RAW_SUFFIXES | {
    *(".avif", ".bmp", ".gif", ".heic", ".heif", ".hif", ".j2k", ".jfif", ".jp2", ".jpe", ".jpeg"),
    *(".jpg", ".jxl", ".mpo", ".pbm", ".pgm", ".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp"),
}
_SIDECAR_SUFFIXES = frozenset({".aae", ".cls", ".json", ".txt", ".xml", ".xmp"})

SIGNATURE_BYTES = 32
_SIGNATURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|RIFF....WEBP|II[*+]\0|MM\0[*+]|BM....\0\0\0\0"
    rb"|....ftyp(hei[cxms]|hev[cx]|m[is]f1|avi[fs])|\0\0\0\x0cjP  |\xffO\xffQ"
    rb"|P[1-6]\s+(#|\d+\s+\d)",
    re.DOTALL,
)
_RAW_SIGNATURE = re.compile(
    rb"(?P<CR2>II\*\0....CR\x02)|(?P<CR3>....ftypcrx )|(?P<RAF>FUJIFILMCCD-RAW)"
    rb"|(?P<ORF>IIR[OS]\x08\0)|(?P<RW2>IIU\0)",
    re.DOTALL,
)


def suffix(name: str) -> str:
    return posixpath.splitext(name)[1].lower()


def has_image_suffix(name: str) -> bool:
    return suffix(name) in IMAGE_SUFFIXES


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
    return bool(_SIGNATURE.match(head) or raw_by_signature(head))


def raw_by_signature(head: bytes) -> str | None:
    """Name the camera RAW format that the bytes start as, if any."""
    match = _RAW_SIGNATURE.match(head)
    return match.lastgroup if match else None
