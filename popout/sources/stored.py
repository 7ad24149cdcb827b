"""Reading the photos of stored rows again."""

import os
from typing import Any

from popout.sources.base import Input
from popout.sources.columns import Columns
from popout.sources.reader import Reader
from popout.sources.registry import open_source
from popout.storage.location import Location
from popout.storage.options import StorageOptions


def open_reader(source: str, column: str | None, options: StorageOptions) -> Reader:
    """Open the SOURCE that a run recorded."""
    place = Location.of(source, options)
    return Reader(open_source(place, place.details(), Columns(column)))


def input_of(row: dict[str, Any]) -> Input:
    origin = os.fsencode(row["origin"])
    return Input(row["path"], row["input_size"], row["input_version"], origin, row["origin_offset"])
