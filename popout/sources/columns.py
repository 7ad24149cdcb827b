"""Choosing the columns of a user's table."""

from collections.abc import Sequence
from dataclasses import dataclass

from popout.errors import PopoutError

PATH_NAMES = (
    *("path", "url", "uri", "file", "filename", "filepath", "image", "photo"),
    *("imagepath", "imageurl", "imageuri", "imagefile", "photourl", "s3uri"),
)
BYTES_NAMES = ("image", "img", "jpg", "jpeg", "png", "webp", "bytes", "imagebytes")


def plain(name: str) -> str:
    """`Image URL`, `image_url` and `imageUrl` are one name."""
    return "".join(filter(str.isalnum, name.lower()))


@dataclass(frozen=True)
class Columns:
    """The names that the user gave, if any."""

    image: str | None = None
    key: str | None = None

    def image_among(self, names: Sequence[str], usual: Sequence[str], table: str) -> str | None:
        wanted = [plain(self.image)] if self.image else usual
        found = [name for name in names if plain(name) in wanted]
        if len(found) > 1:
            raise PopoutError(
                f"{table} has the columns {' and '.join(found)}. Name the one to use with --column."
            )
        return found[0] if found else None

    def key_among(self, names: Sequence[str], table: str) -> str | None:
        wanted = [plain(self.key)] if self.key else ["key", "id"]
        found = next((name for usual in wanted for name in names if plain(name) == usual), None)
        if self.key and not found:
            raise PopoutError(
                f'{table} has no column "{self.key}". It has: {", ".join(names) or "no header"}.'
            )
        return found
