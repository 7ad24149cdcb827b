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
    """Normalise a column's name, so that `Image URL`, `image_url` and `imageUrl` are one."""
    return "".join(filter(str.isalnum, name.lower()))


@dataclass(frozen=True)
class Columns:
    """The names that the user gave, if any."""

    image: str | None = None
    key: str | None = None
    name: str | None = None
    """The key column of an OUT's first run. It goes on naming the images in Parquet files."""
    member: str | None = None
    """Which of an archive's members are the images, by all that follows a name's first dot."""

    def takes(self, member: str) -> bool:
        """Tell whether a member of an archive has one of the chosen suffixes."""
        suffix = member.rpartition("/")[2].partition(".")[2].lower()
        chosen = (self.member or "").lower().split(",")
        return not self.member or suffix in [it.strip(" .*") for it in chosen]

    def image_among(self, names: Sequence[str], usual: Sequence[str], table: str) -> str | None:
        """Find the column of images that the user named, or else the one with a `usual` name."""
        wanted = [plain(self.image)] if self.image else usual
        found = [name for name in names if plain(name) in wanted]
        if len(found) > 1:
            raise PopoutError(
                f"{table} has the columns {' and '.join(found)}. Name the one to use with --column."
            )
        return found[0] if found else None


def find_key(given: str | None, names: Sequence[str], table: str) -> str | None:
    """Find the column of keys that the user named, or else a usual one if there is any."""
    wanted = [plain(given)] if given else ["key", "id"]
    found = next((name for usual in wanted for name in names if plain(name) == usual), None)
    if given and not found:
        raise PopoutError(
            f'{table} has no column "{given}". It has: {", ".join(names) or "no header"}.'
        )
    return found
