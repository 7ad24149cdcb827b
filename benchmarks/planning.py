"""Planning and resuming a large archive, on made-up inputs, with listing and the model left out.

python -m benchmarks.planning [INPUTS]
"""

import argparse
import contextlib
import hashlib
import json
import multiprocessing
import resource
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.harness import figure, machine
from popout.outputs.registry import requested_outputs, variants
from popout.sources.base import Input
from popout.storage.location import File, Location
from popout.store import removal
from popout.store.catalog import INPUTS, Catalog
from popout.store.folder import OutputFolder
from popout.store.naming import name_repeats
from popout.store.planner import TASKS, Plan, build_plan, health_probes
from popout.store.schema import ROWS, with_columns
from popout.store.spill import Spill

OUTPUTS = requested_outputs("mask")


def inputs(numbers: range) -> Iterator[Input]:
    for number in numbers:
        path = f"archive/{number // 1000:05}/IMG_{number:08}.jpg"
        version = f"{number * 0x9E3779B97F4A7C15F39CC0605CEDC835 % 2**128:032x}"
        yield Input(path, 100_000 + number % 9973, version, path.encode())


def masks(count: int, edited: int) -> Iterator[File]:
    """Stand in for the listing of OUT. Each mask has its input's size and version."""
    for number, item in enumerate(inputs(range(count))):
        yield File(f"masks/{item.path}.png", item.size + (number < edited), item.version)


@contextlib.contextmanager
def listed(count: int) -> Iterator[Catalog]:
    with tempfile.TemporaryDirectory() as workspace:
        catalog = Catalog(Path(workspace))
        catalog.load_inputs(inputs(range(count)))
        yield catalog
        catalog.close()


def planned(catalog: Catalog, folder: OutputFolder, spill: Spill, files: Iterable[File]) -> Plan:
    """Take the steps that a run does between its listing and its work."""
    catalog.load_rows(folder.journal)
    name_repeats(catalog)
    removal.count_vanished(catalog)
    removal.remove_placeholders(catalog, folder)
    catalog.load_files(files)
    plan = build_plan(catalog, folder.journal, spill, OUTPUTS, 0.02)
    if plan.tasks:
        health_probes(catalog)
    return plan


def plan(out: str, count: int, done: int, edited: int = 0) -> float:
    folder = OutputFolder(Location.of(out))
    with listed(count) as catalog, Spill(TASKS) as spill:
        began = time.perf_counter()
        found = planned(catalog, folder, spill, masks(done, edited))
        found.store_shards(folder, 1, 15)
        seconds = time.perf_counter() - began
    if found.tasks != count - done + edited:
        raise SystemExit(f"{found.tasks:,} tasks were planned")
    folder.tidy()
    return seconds


def made_up_rows(listed: pa.Table) -> pa.Table:
    rng = np.random.default_rng(listed["size"][0].as_py())
    size, box = len(listed), {"x0": 7, "y0": 5, "x1": 300, "y1": 200}
    shared = {
        "status": "ok",
        "model": "default",
        "weights": "0" * 64,
        "run": 1,
        "checked": 1,
        "objects": [box],
        "crops": [],
        "corrected": False,
        "replacing": False,
        "products": json.dumps(variants(OUTPUTS)),
    }
    names = pc.binary_join_element_wise("masks/", listed["path"], ".png", "")
    stamps = listed.select(["size", "version"]).to_pylist()
    sums = [hashlib.md5(name).hexdigest() for name in names.cast(pa.binary()).to_pylist()]
    files = [
        [{"output": "mask", "name": name, "checksum": digest, **stamp}]
        for name, digest, stamp in zip(names.to_pylist(), sums, stamps, strict=True)
    ]
    made_from = [{"size": 1, "checksum": digest[::-1]} for digest in sums]
    return with_columns(
        pa.Table.from_pylist([shared], ROWS).take(np.zeros(size, int)),
        path=listed["path"],
        origin=listed["path"],
        input_size=listed["size"],
        input_version=listed["version"],
        mask=names,
        files=pa.array(files, ROWS.field("files").type),
        made_from=pa.array(made_from, ROWS.field("made_from").type),
        **{name: [rng.integers(0, 4000, size, np.int32)] for name in ("width", "height", *box)},
        **{name: [rng.random(size, np.float32)] for name in ("focal_x", "focal_y", "area")},
    )


def record(out: str, numbers: range) -> None:
    """Leave rows in the journal, 500 to a file, as the workers of a killed run would."""
    journal = OutputFolder(Location.of(out)).journal
    for start in range(0, len(numbers), 500):
        some = [item._asdict() for item in inputs(numbers[start : start + 500])]
        journal.append(f"1-{numbers[start]}", made_up_rows(pa.Table.from_pylist(some, INPUTS)))


def _with_memory(step: Callable[..., float], *arguments: object) -> str:
    seconds = step(*arguments)
    return f"{seconds:.1f} s, {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3:.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", type=int, nargs="?", default=1_000_000)
    count = parser.parse_args().inputs
    half = count // 2
    figure("Machine", machine())
    fresh = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as out, fresh:
        for label, added, done, edited in (
            (f"Planning {count:,} new inputs", range(0), 0, 0),
            ("Resuming, with half of them in the journal", range(half), half, 0),
            ("Resuming, with the other half in the journal", range(half, count), count, 0),
            ("Resuming, with nothing to do", range(0), count, 0),
            ("Resuming, with 1,000 masks edited", range(0), count, 1000),
        ):
            fresh.submit(record, out, added).result()
            figure(label, fresh.submit(_with_memory, plan, out, count, done, edited).result())


if __name__ == "__main__":
    main()
