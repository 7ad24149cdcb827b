"""What a run can make of each image, and the names of the files.

`Products` maps each thing that is wanted to its variant:

    mask, mask_png    the mask as a file, or in the row
    cutout            its background colour, or nothing
    box 16:9          a crop window, in the row
    crop 16:9         a crop as a file: its size, or nothing
"""

import hashlib
import re
from collections.abc import Iterable

from popout.errors import PopoutError
from popout.ops.aspect import parse_aspect

Products = dict[str, str]
Files = dict[str, tuple[str, bytes]]
"""The suffix and the bytes of each product that is a file."""

FOLDERS = ("masks", "cutouts", "crops")
_KINDS = ("mask", "cutout", "crop", "none")
_MAX_CROP_SIZE = 16384

# Steps that leave the folder, characters that some storage cannot hold, and folders that would
# take the name of a neighbour's file.
_UNSAFE = re.compile(r"(^|/)\.{0,2}(/|$)|[\x00-\x1f\x7f\\]|\?versionId=|\.(png|jpg)/|^_/")


def wanted_products(
    write: str | Iterable[str],
    crops: str | Iterable[str],
    crop_size: int | None,
    background: str | None,
    masks_in_rows: bool,
) -> Products:
    kinds, aspects = set(_split(write)), [parse_aspect(text)[0] for text in _split(crops)]
    if not kinds or kinds - set(_KINDS) or ("none" in kinds and len(kinds) > 1):
        raise PopoutError(
            "--write takes any of mask, cutout and crop, or else none. "
            f'It got "{",".join(sorted(kinds))}".'
        )
    if "crop" in kinds and not aspects:
        raise PopoutError("--write crop needs a shape, such as --crop 1:1.")
    if crop_size is not None and not ("crop" in kinds and 1 <= crop_size <= _MAX_CROP_SIZE):
        raise PopoutError(f"--crop-size needs --write crop, and a size from 1 to {_MAX_CROP_SIZE}.")
    if background is not None and "cutout" not in kinds:
        raise PopoutError("--background needs --write cutout.")

    products = {f"box {aspect}": "" for aspect in aspects}
    if masks_in_rows or "mask" in kinds:
        products["mask_png" if masks_in_rows else "mask"] = ""
    if "cutout" in kinds:
        products["cutout"] = "" if background is None else _hex_colour(background)
    if "crop" in kinds:
        products |= {f"crop {aspect}": str(crop_size or "") for aspect in aspects}
    return products


def needs_pixels(product: str) -> bool:
    """Whether the photo is needed to make this, and not only its mask."""
    return product.startswith(("cutout", "crop "))


def file_name(product: str, path: str, suffix: str = ".png") -> str:
    """Where a product of the input `path` goes, relative to OUT. It never leaves its folder."""
    kind, _, aspect = product.partition(" ")
    folder = f"crops/{aspect.replace(':', 'x')}" if aspect else f"{kind}s"
    encoded = path.encode()
    if _UNSAFE.search(path) or len(encoded) > 800 or max(map(len, encoded.split(b"/"))) > 250:
        digest = hashlib.sha256(encoded).hexdigest()[:32]
        tail = re.sub(r"[^\w.-]+", "_", path.rstrip("/").rpartition("/")[2], flags=re.ASCII)[-60:]
        path = f"_/{digest[:2]}/{digest}-{tail}"
    return f"{folder}/{path}{suffix}"


def _split(values: str | Iterable[str]) -> list[str]:
    joined = values if isinstance(values, str) else ",".join(values)
    return [part.strip().lower() for part in joined.split(",") if part.strip()]


def _hex_colour(text: str) -> str:
    from PIL import ImageColor

    try:
        return "#" + bytes(ImageColor.getcolor(text, "RGBA")).hex()
    except ValueError as error:
        raise PopoutError(
            f'--background takes a CSS colour, such as white or "#ffcc00". It got "{text}".'
        ) from error
