"""A user's images and masks as shards of training and validation samples."""

import hashlib
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from PIL import Image

from popout.errors import PopoutError, UnreadableImageError
from popout.executors.shards import map_shards
from popout.logs import some_of
from popout.ops.arrays import Grey, Pixels
from popout.ops.image import encode_jpeg, resize, shrink_to
from popout.ops.masks import read_grey
from popout.ops.net.augment import empty_scene
from popout.ops.photo import Photo
from popout.ops.png import encode_png
from popout.sources.pairs import Pair
from popout.storage.location import Location
from popout.storage.tables import encode_table, read_table
from popout.training.stages import Stage

STORED_SIDE = 512
"""The longer side of stored samples, for the methods that work at about 300 px."""
SHARD = 250
_SCHEMA = pa.schema(
    {"name": pa.string(), "image": pa.binary(), "mask": pa.binary(), "problem": pa.string()}
)


@dataclass(frozen=True)
class Split:
    """Which pairs train, and which validate."""

    validation: int = 500
    """Pairs set aside by a hash of the name, but never more than a fifth of them."""
    exclude: tuple[str, ...] = ()
    """Stems to leave out."""

    def __post_init__(self) -> None:
        if self.validation < 1:
            raise ValueError("validation must be at least 1")


@dataclass(frozen=True)
class SplitWithUnseen(Split):
    """For a long training, whose errors on its own samples say little of those on new ones."""

    unseen: int = 750
    """Pairs that only the heads learn from, but never more than a tenth of them."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.unseen < 0:
            raise ValueError("unseen cannot be negative")


def name_hash(name: str) -> int:
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:8])


def store_samples(
    folder: Location, pairs: list[Pair], split: Split, side: int, *, data: Location
) -> dict[str, Any]:
    """Check each pair, and store it at most `side` pixels long, so that epochs decode little."""
    kept = sorted(
        (pair for pair in pairs if pair.name not in split.exclude),
        key=lambda pair: name_hash(pair.name),
    )
    held = max(1, min(split.validation, len(kept) // 5))
    parts = {"validation": kept[:held], "training": kept[held:]}
    if isinstance(split, SplitWithUnseen):
        end = held + min(split.unseen, len(kept) // 10)
        parts |= {"unseen": kept[held:end], "training": kept[end:]}
    shards = {
        f"{part}/{start:08}.parquet": members[start : start + SHARD]
        for part, members in parts.items()
        for start in range(0, len(members), SHARD)
    }

    def check(members: list[Pair]) -> list[dict[str, Any]]:
        return [_sample(data, side, it.name, it.image.path, it.mask.path) for it in members]

    result: dict[str, Any] = {
        "problems": [],
        **{part: {"files": [], "samples": 0} for part in parts},
    }
    for file, problems in zip(shards, store_rows(folder, check, shards, "samples"), strict=True):
        part = result[file.partition("/")[0]]
        part["files"].append(file)
        part["samples"] += len(shards[file]) - len(problems)
        result["problems"] += problems
    if not all(result[part]["samples"] for part in ("validation", "training")):
        reasons = f" Left out: {some_of(result['problems'])}" if result["problems"] else ""
        raise PopoutError(
            f"{data} has too few usable pairs both to train and to validate.{reasons}"
        )
    return result


def _sample(
    data: Location, side: int, name: str, image_path: str, mask_path: str
) -> dict[str, Any]:
    try:
        photo = Photo((data / "images" / image_path).read(), image_path)
        pixels = shrink_to(photo.preview(side), side)
        mask = read_grey((data / "masks" / mask_path).read())
    except (UnreadableImageError, FileNotFoundError) as error:
        return {"name": name, "problem": f"{name} ({error})"}
    if mask.shape[::-1] != photo.size:
        sizes = "the image is {}x{} and its mask {}x{}".format(*photo.size, *mask.shape[::-1])
        return {"name": name, "problem": f"{name} ({sizes})"}
    return encode_sample(name, pixels, resize(mask, *pixels.shape[1::-1]))


def encode_sample(name: str, image: Pixels, mask: Grey | None) -> dict[str, Any]:
    jpeg = encode_jpeg(Image.fromarray(image), quality=95)
    return {"name": name, "image": jpeg, "mask": b"" if mask is None else encode_png(mask)}


def encode_shard(rows: Iterable[dict[str, Any]]) -> bytes:
    return encode_table(pa.Table.from_pylist(list(rows), _SCHEMA))


def store_rows[Item](
    folder: Location,
    make: Callable[[Item], list[dict[str, Any]]],
    shards: dict[str, Item],
    what: str,
) -> list[list[str]]:
    """Store the rows that `make` gives for each file's item. Returns each file's problems."""

    def store(shard: tuple[str, Item]) -> list[str]:
        file = folder / shard[0]
        if not file.exists():
            file.write(encode_shard(make(shard[1])))
        return list(read_table(file, ["problem"])["problem"].drop_null().to_pylist())

    return map_shards(store, list(shards.items()), what)


def read_shard(file: Location) -> pa.Table:
    """Read a shard's usable samples, still encoded."""
    return read_table(file, ["name", "image", "mask"]).drop_null()


def decode_scene(
    row: dict[str, Any], empty_scenes: float, rng: np.random.Generator | None = None
) -> tuple[Pixels, Grey]:
    """Decode a stored sample or, with this chance, make a scene without an object instead.

    Without `rng` the name decides, so that every stage sees the same scene.
    """
    image, mask = Photo(row["image"]).colours()[0], read_grey(row["mask"])
    rng = rng or np.random.default_rng(name_hash(row["name"]))
    return empty_scene(image, mask, rng) if rng.random() < empty_scenes else (image, mask)


def shard_samples(file: Location, empty_scenes: float = 0) -> Iterator[tuple[str, Pixels, Grey]]:
    for row in read_shard(file).to_pylist():
        yield row["name"], *decode_scene(row, empty_scenes)


def calibration_images(samples: Stage, size: int, count: int) -> Pixels:
    """Load the first training images, as a network of this size sees them."""
    files = samples.result["training"]["files"]
    found = (sample for file in files for sample in shard_samples(samples.folder / file))
    return np.stack([resize(image, size, size) for _, image, _ in itertools.islice(found, count)])


def validation_samples(samples: Stage) -> Iterator[tuple[str, Pixels, Grey]]:
    for file in samples.result["validation"]["files"]:
        yield from shard_samples(samples.folder / file)
