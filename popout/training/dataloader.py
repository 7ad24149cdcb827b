"""Each worker's batches, read from the stored shards by the worker itself.

Nothing lies in Ray's object store, so a lost node loses no data, and no read waits for the CPUs
that the workers hold. The order depends only on the seed, the epoch and the number of workers.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction

import numpy as np
import pyarrow as pa

_MIXED_SHARDS = 4
"""How many shards are in memory and shuffled together."""


def worker_batches(
    read: Callable[[str], pa.Table],
    files: Sequence[str],
    rank: int,
    workers: int,
    batch: int,
    rng: np.random.Generator,
) -> Iterator[pa.Table]:
    """Yield batches of this worker's share without end. All workers pass equally seeded `rng`s."""
    order = rng.permutation(len(files))
    first, last = (Fraction(edge * len(files), workers) for edge in (rank, rank + 1))

    def share(place: int) -> pa.Table:
        table = read(files[order[place]])
        start, end = (
            min(max(edge - place, Fraction(0)), Fraction(1)) * len(table) for edge in (first, last)
        )
        return table.slice(math.floor(start), math.ceil(end) - math.floor(start))

    places, waiting = range(math.floor(first), math.ceil(last)), []
    while True:
        found = 0
        for start in range(0, len(places), _MIXED_SHARDS):
            rows = pa.concat_tables(map(share, places[start : start + _MIXED_SHARDS]))
            found += len(rows)
            for row in rng.permutation(len(rows)):
                waiting.append(rows.slice(row, 1))
                if len(waiting) == batch:
                    yield pa.concat_tables(waiting)
                    waiting = []
        if not found:  # Every pair of its share was unusable.
            yield from worker_batches(read, files, 0, 1, batch, rng)
