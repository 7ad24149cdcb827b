"""How a cluster job scales: two workers against one, and the most that a driver can hand out.

python -m benchmarks.scaling workers IMAGES
python -m benchmarks.scaling driver [INPUTS]
"""

import os
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.harness import figure, machine, timed
from benchmarks.planning import listed, made_up_rows, planned
from cluster.local import local_cluster
from popout.executors.cluster import ray_session
from popout.executors.ray_data import ActorPool
from popout.storage.location import Location
from popout.storage.tables import read_table
from popout.store.folder import OutputFolder
from popout.store.planner import TASKS
from popout.store.schema import RowCounts
from popout.store.spill import Spill

JOB = Path(__file__).parents[1] / "cluster/jobs/run"
CORES = 1000
ROWS_A_FILE = 830
"""What one of so many workers stores at each flush, at 25 images a second."""


def workers(images: str) -> None:
    """A submitted job on one-core nodes. The rate is of the last three quarters of its rows."""
    rates = []
    for nodes in (1, 2):
        with local_cluster(nodes) as reach, tempfile.TemporaryDirectory() as out:
            os.environ |= reach
            seconds = timed(os.path.abspath(images), out, program=[str(JOB)]).seconds
            ends = pq.read_table(f"{out}/results")["finished_at"].sort().to_pylist()
        steady = ends[len(ends) // 4 :]
        rates.append((len(steady) - 1) / (steady[-1] - steady[0]).total_seconds())
        figure(
            f"{len(ends):,} images on {nodes} of its nodes",
            f"{seconds:.0f} s in all; {rates[-1]:.1f}/s",
        )
    figure("Two workers against one, start-up aside", f"{rates[1] / rates[0]:.2f}x")


def record_rows(folder: OutputFolder, shard: str) -> RowCounts:
    """Stand in for a worker: only read a shard's list, and store rows."""
    rows = made_up_rows(read_table(folder.shards / f"{shard}.parquet"))
    for start in range(0, len(rows), ROWS_A_FILE):
        folder.journal.append(shard, rows.slice(start, ROWS_A_FILE))
    return RowCounts.of(rows)


def driver(count: int) -> None:
    """Shards are cut as for 1,000 cores. The workers' own writing shares this machine's cores."""
    with tempfile.TemporaryDirectory() as out, listed(count) as catalog, ray_session():
        folder = OutputFolder(Location.of(out))
        began, used = time.perf_counter(), time.process_time()
        with Spill(TASKS) as spill:
            plan = planned(catalog, folder, spill, [])
            seconds = ActorPool(False, 1, CORES, None).shard_seconds(plan.seconds)
            shards = dict(plan.store_shards(folder, 1, seconds))
        pool, counts = ActorPool.for_work(None, False, plan.seconds), RowCounts()
        for _, done in pool.map(lambda: partial(record_rows, folder), list(shards)):
            counts += done
        folder.journal.compact()
        wall, own = time.perf_counter() - began, time.process_time() - used
        recorded = pq.read_table(f"{out}/results", columns=["path"])["path"]
    if not pc.count_distinct(recorded).as_py() == len(recorded) == count:
        raise SystemExit(f"{len(recorded):,} rows were recorded")
    figure(f"{count:,} images in {len(shards):,} shards", f"{wall:.1f} s, {count / wall:,.0f}/s")
    figure("The driver's own CPU time", f"{own:.1f} s, {count / own:,.0f}/s")


if __name__ == "__main__":
    figure("Machine", machine())
    match sys.argv[1:]:
        case ["workers", images]:
            workers(images)
        case ["driver", *count]:
            driver(int(count[0]) if count else 1_000_000)
        case _:
            raise SystemExit(__doc__)
