"""Pairing files with their true masks by name."""

import posixpath
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from popout.errors import PopoutError
from popout.ops import formats
from popout.storage.location import File, Location


@dataclass(frozen=True)
class Pair:
    name: str
    image: File
    mask: File


@dataclass(frozen=True)
class Pairing:
    pairs: list[Pair]
    without_mask: list[str]
    without_image: list[str]


def pair_by_stem(images: Location, masks: Location) -> Pairing:
    """Pair `cat.jpg`, `cat.png` or `cat.jpg.png` with the mask `cat.png`."""
    left, right = _by_stem(images), _by_stem(masks)
    pairs = []
    for stem in sorted(left.keys() & right.keys()):
        for folder, files in ((images, left[stem]), (masks, right[stem])):
            if len(files) > 1:
                rivals = " and ".join(sorted(file.path for file in files))
                raise PopoutError(
                    f'{rivals} in {folder} both stand for "{stem}". Keep one of them.'
                )
        pairs.append(Pair(stem, left[stem][0], right[stem][0]))
    return Pairing(
        pairs,
        without_mask=sorted(
            file.path for stem in left.keys() - right.keys() for file in left[stem]
        ),
        without_image=sorted(
            file.path for stem in right.keys() - left.keys() for file in right[stem]
        ),
    )


def some_of(names: Sequence[str], most: int = 10) -> str:
    """A list that is short enough for a message."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def _by_stem(folder: Location) -> dict[str, list[File]]:
    stems = defaultdict(list)
    for file in folder.files():
        stem = file.path
        while formats.suffix(stem) in formats.IMAGE_SUFFIXES:
            stem = posixpath.splitext(stem)[0]
        if stem != file.path and not formats.is_clutter(file.path):
            stems[stem].append(file)
    if not stems:
        raise PopoutError(
            f"{folder} holds no images." if folder.exists() else f"{folder} does not exist."
        )
    return stems
