"""A source's inputs, held on local disk until they are planned."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass

import pyarrow as pa

from popout.sources.inputs import INPUT_SCHEMA, UNLISTED, Input, as_table
from popout.store.spill import Spill

LISTED_SCHEMA = INPUT_SCHEMA.append(pa.field("order", pa.int64()))
_BATCH = 2**17


@dataclass
class Listing:
    """The spill has a group for each batch. `order` is an input's place in the listing."""

    spill: Spill
    inputs: int = 0
    passed_over: int = 0
    unlisted: str | None = None
    """An archive or folder that could not be listed to its end, if there was one."""

    def extend(self, found: Iterable[Input | None]) -> None:
        remaining = iter(found)
        while batch := list(itertools.islice(remaining, _BATCH)):
            inputs = [item for item in batch if item is not None]
            order = pa.arange(self.inputs, self.inputs + len(inputs))
            self.spill.add(as_table(inputs).append_column("order", order), self.inputs)
            self.inputs += len(inputs)
            self.passed_over += len(batch) - len(inputs)
            self.unlisted = next(
                (item.path for item in inputs if item.version == UNLISTED), self.unlisted
            )
