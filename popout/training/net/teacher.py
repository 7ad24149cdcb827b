"""A teacher, and the stages that store the photos which have no mask."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from popout.backends.base import Backend, Network
from popout.backends.registry import open_backend
from popout.errors import PopoutError, UnreadableImageError
from popout.models.config import GRAPH
from popout.models.net import NetModel
from popout.ops.arrays import Grey, Pixels
from popout.ops.image import shrink_to
from popout.ops.net.settings import Architecture
from popout.ops.net.static import Ranges
from popout.ops.net.transformer import SaliencyNet
from popout.ops.net.weights import load_weights
from popout.ops.photo import Photo
from popout.storage.location import File, Location
from popout.training.samples import SHARD, encode_sample, name_hash, store_rows
from popout.training.stages import Stage


@dataclass(frozen=True)
class Teacher:
    """A transformer that `TrainingRun.network` stored, to run beside its student."""

    stage: Stage
    architecture: Architecture

    def load(self) -> SaliencyNet:
        load_weights(network := SaliencyNet(self.architecture), (self.stage.folder / GRAPH).read())
        return network


def open_teacher(network: Stage, ranges: Ranges | None) -> Backend:
    """Open a network that `TrainingRun.network` stored."""
    return open_backend(Network((network.folder / GRAPH).read(), ranges=ranges))


def store_labelled(
    folder: Location,
    photos: list[File],
    teacher: Stage,
    ranges: Ranges | None,
    side: int,
    *,
    data: Location,
) -> dict[str, Any]:
    """Store these photos as training samples, whose masks are the teacher's soft maps."""

    def open_labeller() -> Callable[[Pixels], Grey]:
        model = NetModel(open_teacher(teacher, ranges))
        return lambda image: model.predict(image).mask

    return _store(folder, photos, side, data, open_labeller)


def store_unlabelled(
    folder: Location, photos: list[File], side: int, *, data: Location
) -> dict[str, Any]:
    """Store these photos as training samples without masks."""
    return _store(folder, photos, side, data, lambda: lambda image: None)


def _store(
    folder: Location,
    photos: list[File],
    side: int,
    data: Location,
    open_labeller: Callable[[], Callable[[Pixels], Grey | None]],
) -> dict[str, Any]:
    paths = sorted((photo.path for photo in photos), key=name_hash)
    shards = {
        f"training/{start:08}.parquet": paths[start : start + SHARD]
        for start in range(0, len(paths), SHARD)
    }

    def label(paths: list[str]) -> list[dict[str, Any]]:
        mask_of, rows = open_labeller(), []
        for path in paths:
            try:
                image = shrink_to(Photo((data / "images" / path).read(), path).preview(side), side)
                rows.append(encode_sample(path, image, mask_of(image)))
            except (UnreadableImageError, FileNotFoundError) as error:
                rows.append({"name": path, "problem": f"{path} ({error})"})
        return rows

    problems = [line for lines in store_rows(folder, label, shards, "labels") for line in lines]
    if len(problems) == len(paths):
        raise PopoutError(f"none of the images without a mask can be read, such as {problems[0]}.")
    training = {"files": list(shards), "samples": len(paths) - len(problems)}
    return {"training": training, "validation": {"files": []}, "problems": problems}
