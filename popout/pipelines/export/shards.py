"""WebDataset shards: tar files in which a sample's members share a number."""

import io
import itertools
import json
import posixpath
import tarfile
from collections.abc import Iterator
from datetime import datetime
from typing import IO

from popout.outputs.base import Row
from popout.pipelines.export.selection import DESCRIBING, Selection
from popout.storage.location import Location

_SHARD_BYTES = 2**30


def write_shards(selection: Selection, folder: Location, most: int, has_photos: bool) -> None:
    """Store shards of up to `most` samples. After a failure, none is left."""

    def members(row: Row) -> dict[str, bytes]:
        facts = {name: row[name] for name in DESCRIBING}
        found = {"json": json.dumps(facts, default=datetime.isoformat).encode()}
        if has_photos:
            found.update([selection.decoded("photo", row, selection.photo(row))])
        if mask := selection.mask(row):
            found["mask.png"] = selection.decoded("mask", row, mask)
        for label, name in _pictures(row).items():
            found[label + posixpath.splitext(name)[1]] = selection.file(name)
        return found

    samples, stored = enumerate(selection.map(members)), list[Location]()
    try:
        for first in samples:
            with (shard := folder / f"{len(stored):06}.tar").streamed() as file:
                _write_shard(file, itertools.chain([first], itertools.islice(samples, most - 1)))
            stored.append(shard)
    except BaseException:
        for shard in stored:
            shard.remove()
        raise


def _write_shard(file: IO[bytes], samples: Iterator[tuple[int, dict[str, bytes]]]) -> None:
    """Take samples until they end, or the shard is large enough."""
    with tarfile.open(fileobj=file, mode="w|") as archive:
        for number, sample in samples:
            for suffix, data in sample.items():
                member = tarfile.TarInfo(f"{number:09}.{suffix}")
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
            if archive.offset > _SHARD_BYTES:
                return


def _pictures(row: Row) -> dict[str, str]:
    crops = {f"crop_{it['aspect'].replace(':', 'x')}": it["file"] for it in row["crops"] or []}
    named = {f"rendition_{it['name']}": it["file"] for it in row["renditions"] or []}
    return {label: it for label, it in ({"cutout": row["cutout"]} | crops | named).items() if it}
