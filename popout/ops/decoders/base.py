"""The interface of a decoder, and the causes of its failures."""

import traceback
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import ClassVar

from PIL import Image, UnidentifiedImageError

from popout.errors import PopoutError, UnreadableImageError
from popout.ops import formats, raster

if Image.MAX_IMAGE_PIXELS is not None:
    # Pillow's limit is process-wide, and below the size of real panoramas and scans.
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, formats.MAX_PIXELS)

DAMAGED_HEADER = "not a readable image: unknown format or damaged header"
TRUNCATED = "truncated: the file ends before its last pixel"
_OWN_CODE = raster.__file__.removesuffix("raster.py")


class Decoder(ABC):
    """Reads the first picture of one file. To make one reads only the header."""

    is_opaque: ClassVar[bool] = False
    """The format has no transparency."""
    scales: ClassVar[bool] = False
    """`decode` may give a smaller picture than `size`."""
    size: tuple[int, int]
    """Width and height, as the header states them."""
    file_size = 0
    bytes_per_pixel: float = 4
    """The memory that it takes to decode the file to a picture of eight bits, at its peak."""

    @abstractmethod
    def decode(self, side: int | None = None) -> raster.Raster:
        """Decode the pixels. A decoder that `scales` may stop at `side` for the shorter side."""


def raw_refusal(kind: str) -> UnreadableImageError:
    return UnreadableImageError(f"camera RAW: {kind} is not decoded; export it as JPEG or TIFF")


def format_refusal(kind: str) -> UnreadableImageError:
    return UnreadableImageError(
        f"unsupported format: {kind} is not decoded; export it as PNG, JPEG or TIFF"
    )


@contextmanager
def named_failures() -> Iterator[None]:
    """Give a cause to each of the many errors that libraries raise for a bad file."""
    try:
        yield
    except (PopoutError, MemoryError):
        raise
    except UnidentifiedImageError as error:
        raise UnreadableImageError(DAMAGED_HEADER) from error
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise UnreadableImageError(formats.TOO_MANY_PIXELS) from error
    except Exception as error:
        raised_here = traceback.extract_tb(error.__traceback__)[-1].filename.startswith(_OWN_CODE)
        if raised_here and isinstance(error, KeyError | AttributeError | NameError | ImportError):
            raise  # A bug of ours is not a bad image.
        detail = " ".join(str(error).split())[:200]
        cause = "truncated" if "truncated" in detail.lower() else "corrupt"
        raise UnreadableImageError(f"{cause}: {detail}") from error
