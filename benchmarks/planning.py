"""Planning and resuming a large archive, on made-up inputs, with listing and the model left out.

python -m benchmarks.planning [INPUTS]
"""

import argparse
import json
import multiprocessing
import resource
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.harness import figure, machine
from popout.sources.inputs import Input, as_table
from popout.storage.location import Location
from popout.store.catalog import LISTED_SCHEMA, Listing
from popout.store.folder import Output
from popout.store.planner import TASK_SCHEMA, Plan, Policy
from popout.store.schema import SCHEMA
from popout.store.spill import Spill

PRODUCTS = {"mask": ""}


def inputs(numbers: range) -> Iterator[Input]:
    for number in numbers:
        path = f"archive/{number // 1000:05}/IMG_{number:08}.jpg"
        yield Input(
            path,
            100_000 + number % 9973,
            f"{number * 0x9E3779B97F4A7C15F39CC0605CEDC835 % 2**128:032x}",
            path.encode(),
        )


def plan(folder: str, count: int, done: int) -> float:
    output = Output(Location.of(folder))
    present = (f"masks/{item.path}.png" for item in inputs(range(done)))
    with Spill(LISTED_SCHEMA) as listed, Spill(TASK_SCHEMA) as tasks:
        listing, planned = Listing(listed), Plan(tasks)
        listing.extend(inputs(range(count)))
        began = time.perf_counter()
        planned.draw_up(listing, output, present, Policy(PRODUCTS))
        planned.store_shards(output, 1, 15)
        seconds = time.perf_counter() - began
    assert planned.tasks == count - done
    output.tidy()
    return seconds


def made_up_rows(listed: pa.Table) -> pa.Table:
    rng = np.random.default_rng(listed["size"][0].as_py())
    size, box = listed.num_rows, {"x0": 7, "y0": 5, "x1": 300, "y1": 200}
    shared = {
        "status": "ok",
        "model": "default",
        "weights": "0" * 64,
        "run": 1,
        "objects": [box],
        "crops": [],
        "products": json.dumps(PRODUCTS),
    }
    row = pa.Table.from_pylist([shared], SCHEMA).take(np.zeros(size, int))
    constant = dict(zip(row.column_names, row.columns, strict=True))
    columns = constant | {
        "path": listed["path"],
        "origin": listed["path"],
        "input_size": listed["size"],
        "input_version": listed["version"],
        "mask": pc.binary_join_element_wise("masks/", listed["path"], ".png", ""),
        **{name: rng.integers(0, 4000, size, np.int32) for name in ("width", "height", *box)},
        **{
            name: rng.random(size, np.float32)
            for name in ("focal_x", "focal_y", "area", "confidence")
        },
    }
    return pa.table(columns, schema=SCHEMA)


def record(folder: str, numbers: range) -> None:
    """Leave rows in the journal, 500 to a file, as the workers of a killed run would."""
    journal = Output(Location.of(folder)).journal
    for start in range(0, len(numbers), 500):
        listed = as_table(list(inputs(numbers[start : start + 500])))
        journal.append(f"1-{numbers[start]}", made_up_rows(listed))


def _with_memory(step: Callable[..., float], *arguments: object) -> str:
    seconds = step(*arguments)
    return f"{seconds:.1f} s, {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3:.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", type=int, nargs="?", default=1_000_000)
    count = parser.parse_args().inputs
    figure("Machine", machine())
    fresh = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as folder, fresh:
        figure(
            f"Planning {count:,} new inputs",
            fresh.submit(_with_memory, plan, folder, count, 0).result(),
        )
        fresh.submit(record, folder, range(count // 2)).result()
        figure(
            "Resuming, with half of them in the journal",
            fresh.submit(_with_memory, plan, folder, count, count // 2).result(),
        )
        fresh.submit(record, folder, range(count // 2, count)).result()
        figure(
            "Resuming, with the other half in the journal",
            fresh.submit(_with_memory, plan, folder, count, count).result(),
        )
        figure(
            "Resuming, with nothing to do",
            fresh.submit(_with_memory, plan, folder, count, count).result(),
        )


if __name__ == "__main__":
    main()
