"""A user's images and masks as shards of training and validation samples."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from PIL import Image

from popout.errors import PopoutError, UnreadableImageError
from popout.ops.arrays import Grey, Pixels
from popout.ops.image import encode_jpeg, encode_mask, resize, shrink_to
from popout.ops.photo import Photo, read_grey
from popout.pipelines.pairs import Pair, some_of
from popout.runtime.stages import Stage
from popout.runtime.storage import Location
from popout.runtime.tables import read_table, write_table

_SHARD = 250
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


def name_hash(name: str) -> int:
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:8])


def store_samples(
    folder: Location, pairs: list[Pair], split: Split, side: int, *, data: Location
) -> dict[str, Any]:
    """Check each pair, and store it at most `side` pixels long, so that epochs decode little."""
    import ray.data

    kept = sorted(
        (pair for pair in pairs if pair.name not in split.exclude),
        key=lambda pair: name_hash(pair.name),
    )
    held = max(1, min(split.validation, len(kept) // 5))
    parts = {"validation": kept[:held], "training": kept[held:]}
    shards = [
        {
            "part": part,
            "file": f"{part}/{start:08}.parquet",
            "pairs": [
                [pair.name, pair.image.path, pair.mask.path]
                for pair in members[start : start + _SHARD]
            ],
        }
        for part, members in parts.items()
        for start in range(0, len(members), _SHARD)
    ]

    def store(shard: dict[str, Any]) -> dict[str, Any]:
        file = folder / shard["file"]
        if not file.exists():
            rows = [_sample(data, side, *pair) for pair in shard["pairs"]]
            write_table(file, pa.Table.from_pylist(rows, _SCHEMA))
        return {"file": shard["file"]}

    if shards:
        ray.data.from_items(shards, override_num_blocks=len(shards)).map(store).materialize()
    result: dict[str, Any] = {
        "problems": [],
        **{part: {"files": [], "samples": 0} for part in parts},
    }
    for shard in shards:
        problems = read_table(folder / str(shard["file"]), ["problem"])["problem"]
        result["problems"] += problems.drop_null().to_pylist()
        result[str(shard["part"])]["files"].append(shard["file"])
        result[str(shard["part"])]["samples"] += problems.null_count
    if not all(result[part]["samples"] for part in parts):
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
    jpeg = encode_jpeg(Image.fromarray(pixels), quality=95)
    return {"name": name, "image": jpeg, "mask": encode_mask(resize(mask, *pixels.shape[1::-1]))}


def read_shard(file: Location) -> pa.Table:
    """A shard's usable samples, still encoded."""
    return read_table(file, ["name", "image", "mask"]).drop_null()


def decode_sample(image: bytes, mask: bytes) -> tuple[Pixels, Grey]:
    return Photo(image).colours()[0], read_grey(mask)


def validation_samples(samples: Stage) -> Iterator[tuple[str, Pixels, Grey]]:
    for file in samples.result["validation"]["files"]:
        for row in read_shard(samples.folder / file).to_pylist():
            yield row["name"], *decode_sample(row["image"], row["mask"])
