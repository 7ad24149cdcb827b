"""How a cluster job scales: two workers against one, and the most that a driver can hand out.

python -m benchmarks.scaling workers IMAGES
python -m benchmarks.scaling driver [INPUTS]
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.harness import figure, machine, timed
from benchmarks.planning import PRODUCTS, inputs, made_up_rows
from cluster.local import local_cluster
from popout.executors import ray_data as engines
from popout.executors.cluster import ray_session
from popout.storage.location import Location
from popout.storage.tables import read_table
from popout.store.catalog import LISTED_SCHEMA, Listing
from popout.store.folder import Output
from popout.store.planner import TASK_SCHEMA, Plan, Policy
from popout.store.schema import Outcomes, outcomes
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


class Recorder:
    """A worker that only reads its shard's list and stores rows."""

    def __init__(self, output: Output, cores: int, gpu: bool) -> None:
        self._output = output

    def run(self, shard: str) -> Outcomes:
        rows = made_up_rows(read_table(self._output.shards / f"{shard}.parquet"))
        for start in range(0, len(rows), ROWS_A_FILE):
            self._output.journal.append(shard, rows.slice(start, ROWS_A_FILE))
        return outcomes(rows)


def driver(count: int) -> None:
    """Shards are cut as for 1,000 cores. The workers' own writing shares this machine's cores."""
    with (
        tempfile.TemporaryDirectory() as out,
        Spill(LISTED_SCHEMA) as listed,
        Spill(TASK_SCHEMA) as tasks,
        ray_session(),
    ):
        output, listing, plan = Output(Location.of(out)), Listing(listed), Plan(tasks)
        listing.extend(inputs(range(count)))
        began, used = time.perf_counter(), time.process_time()
        plan.draw_up(listing, output, [], Policy(PRODUCTS))
        seconds = engines.Pool(False, 1, CORES, None).shard_seconds(plan.seconds)
        shards = plan.store_shards(output, 1, seconds)
        engines.run_on_ray(
            output,
            shards,
            engines.Pool.fit(None, False, plan.seconds),
            lambda images: None,
            Recorder,
        )
        output.journal.compact()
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
