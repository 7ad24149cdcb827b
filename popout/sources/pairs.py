"""Pairing files with their true masks by name."""

import posixpath
from collections import defaultdict
from collections.abc import Mapping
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


def pair_by_stem(images: Location, masks: Location, aliases: Mapping[str, str] = {}) -> Pairing:
    """Pair `cat.jpg`, `cat.png` or `cat.jpg.png` with the mask `cat.png`.

    `aliases` gives the true name of any image that is stored under another. Such an image takes
    the place of a file that has that name.
    """
    left, right = _by_stem(images, aliases), _by_stem(masks, {})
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


def _by_stem(folder: Location, aliases: Mapping[str, str]) -> dict[str, list[File]]:
    stems, displaced = defaultdict(list), set(aliases.values())
    for file in folder.files():
        stem = name = aliases.get(file.path, file.path)
        while formats.has_image_suffix(stem):
            stem = posixpath.splitext(stem)[0]
        if stem != name and file.path not in displaced and not formats.is_clutter(file.path):
            stems[stem].append(file)
    if not stems:
        raise PopoutError(
            f"{folder} holds no images." if folder.exists() else f"{folder} does not exist."
        )
    return stems
