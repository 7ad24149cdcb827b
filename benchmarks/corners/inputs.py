"""Photos of each size and format, and sources of each kind, made from a folder of small ones."""

import io
import itertools
import tarfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pillow_heif
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from popout.storage.location import Location, prefetch

SIZES = {
    "thumbnail": (160, 120),
    "0.2 MP": (512, 384),
    "12 MP": (4000, 3000),
    "50 MP": (8160, 6120),
}


@dataclass(frozen=True)
class Inputs:
    """Each is made when it is first asked for."""

    photos: tuple[Path, ...]
    scratch: Path

    @cache  # noqa: B019
    def folder(self, count: int, size: str = "0.2 MP", suffix: str = "jpg") -> Path:
        """Large photos take long to encode, so a few are linked to many times."""
        distinct = {"12 MP": 8, "50 MP": 2}.get(size, len(self.photos))
        if suffix != "jpg":
            distinct = max(1, distinct // 4)
        folder = self.scratch / f"{count} of {size} {suffix}"
        folder.mkdir()
        for number, photo in zip(range(count), itertools.cycle(self.photos[:distinct])):
            (folder / f"{number:05}.{suffix}").symlink_to(self._file(photo, size, suffix))
        return folder

    @cache  # noqa: B019
    def tar(self, count: int) -> Path:
        with tarfile.open(file := self.scratch / f"{count}.tar", "w", dereference=True) as archive:
            archive.add(self.folder(count), "")
        return file

    @cache  # noqa: B019
    def parquet(self, count: int) -> Path:
        images = [photo.read_bytes() for photo in sorted(self.folder(count).iterdir())]
        pq.write_table(pa.table({"image": images}), file := self.scratch / f"{count}.parquet", 100)
        return file

    @cache  # noqa: B019
    def bucket(self, count: int) -> str:
        bucket = Location.of("s3://photos")
        bucket.fs.mkdir(bucket.path)
        files = self.folder(count).iterdir()
        list(prefetch(lambda file: (bucket / "in" / file.name).write(file.read_bytes()), files))
        return str(bucket / "in")

    def _file(self, photo: Path, size: str, suffix: str) -> Path:
        if not (file := self.scratch / f"{photo.stem} {size}.{suffix}").exists():
            file.write_bytes(_encoded(_resized(photo, SIZES[size]), suffix))
        return file


def _resized(photo: Path, size: tuple[int, int]) -> Image.Image:
    """An enlargement gets grain, so that a 12 MP JPEG has as many bytes as a phone's."""
    image = Image.open(photo).convert("RGB").resize(size)
    if size[0] < 1000:
        return image
    grain = np.random.default_rng(0).integers(-8, 9, (*size[::-1], 1), np.int16)
    return Image.fromarray((np.asarray(image) + grain).clip(0, 255).astype(np.uint8))


def _encoded(image: Image.Image, suffix: str) -> bytes:
    file = io.BytesIO()
    if suffix == "heic":
        pillow_heif.from_pillow(image).save(file, quality=40, enc_params={"preset": "ultrafast"})
    else:
        image.save(file, {"jpg": "JPEG", "png": "PNG"}[suffix], quality=90, compress_level=1)
    return file.getvalue()
