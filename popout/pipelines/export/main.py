"""From an OUT to a dataset that other tools read."""

import os
from contextlib import closing
from typing import Literal

from popout.errors import PopoutError
from popout.pipelines.export.coco import write_coco
from popout.pipelines.export.selection import Selection
from popout.pipelines.export.shards import write_shards
from popout.pipelines.export.table import write_csv
from popout.storage.location import Location, Url, storage_errors
from popout.storage.options import GivenOptions, StorageOptions
from popout.store.folder import OutputFolder

_BY_SUFFIX = {"json": "coco", "csv": "csv"}


def export(
    out: Url,
    dest: Url,
    *,
    format: Literal["coco", "webdataset", "csv"] | None = None,
    where: str | None = None,
    polygons: bool = False,
    shard_size: int = 1000,
    photos: bool = True,
    source_options: GivenOptions = None,
    out_options: GivenOptions = None,
) -> int:
    """Write a run's results as a dataset, and return how many rows it holds.

    Args:
        out: The folder or URL prefix of the run.
        dest: A new file, or for "webdataset" a folder without shards. It may be a URL.
        format: By default "coco" for a name that ends in .json, and "csv" for .csv.
        where: An SQL condition on the results' columns, such as "confidence > 0.9".
        polygons: In COCO, give each object's outline in place of its run lengths.
        shard_size: The most samples in a WebDataset shard.
        photos: Put the photos into the shards too, from the run's source.
        source_options: How the run's source is reached, since `out` does not record that.
        out_options: How `out` is reached, and `dest` if it is in the same kind of storage.
    """
    folder, reach = (
        OutputFolder(Location.of(out, out_options)),
        StorageOptions.parse(source_options),
    )
    target = folder.root.named(os.fspath(dest))
    kind = format or _BY_SUFFIX.get(target.name.lower().rpartition(".")[2])
    if kind not in ("coco", "webdataset", "csv"):
        raise PopoutError("--format is coco, webdataset or csv.")
    if polygons and kind != "coco":
        raise PopoutError("--polygons needs --format coco.")
    if shard_size < 1:
        raise PopoutError("--shard-size must be above zero.")
    with storage_errors(f"read {folder.root}"):
        record = folder.required_record()
    with (
        storage_errors(f"export to {target}"),
        closing(Selection(folder, record, where, reach)) as rows,
    ):
        _check_new(target, is_folder=kind == "webdataset")
        if kind == "webdataset":
            write_shards(rows, target, shard_size, photos)
        else:
            with target.streamed() as file:
                write_csv(rows, file) if kind == "csv" else write_coco(rows, file, polygons)
    return rows.taken


def _check_new(target: Location, is_folder: bool) -> None:
    if (details := target.details()) is None and not target.is_dangling():
        return
    if not (is_folder and details and details["type"] == "directory"):
        raise PopoutError(f"{target} exists. Choose another name, or delete it.")
    if any(file.path.endswith(".tar") for file in target.files(recursive=False)):
        raise PopoutError(f"{target} holds shards. Choose another folder, or delete them.")
