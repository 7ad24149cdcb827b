import contextlib
import itertools

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from popout.storage.location import Location
from popout.store import journal as module
from popout.store.journal import BUCKET_ROWS, Journal
from popout.store.schema import RELEASED, ROWS, SKIPPED
from tests.support.runs import names


def journal_in(folder):
    return Journal(folder / "results", folder / "state")


def add(journal, paths, run, status="ok"):
    rows = [{"path": str(path), "status": status, "run": run} for path in paths]
    journal.append("writer", pa.Table.from_pylist(rows, ROWS))


def current(journal):
    return sorted(
        (int(row["path"]), row["run"]) for table in journal.rows() for row in table.to_pylist()
    )


def test_the_newest_row_wins_whatever_the_order_of_arrival(place):
    journal = journal_in(place)
    add(journal, [1, 2], run=2)
    add(journal, [2], run=2)
    journal.compact()
    add(journal, [1, 3], run=1)
    add(journal, [2], run=3, status=SKIPPED)
    assert current(journal) == [(1, 2), (2, 3), (3, 1)]
    journal.compact()
    assert current(journal) == [(1, 2), (2, 3), (3, 1)]
    assert module.read_table(place / "results/part-00000-of-00001.parquet")["path"].to_pylist() == [
        "1",
        "3",
    ]
    assert not names(place / "state/journal")


def test_growing_to_more_buckets_may_be_cut_off_at_any_step(disk):
    class CutOffError(Exception):
        pass

    for steps in itertools.count():
        journal, taken = journal_in(disk / str(steps)), itertools.count()
        add(journal, range(30), run=1)
        journal.compact()
        add(journal, range(20, 40), run=2)

        def fragile(method, taken=taken, steps=steps):
            def call(*arguments):
                if next(taken) >= steps:
                    raise CutOffError
                return method(*arguments)

            return call

        with pytest.MonkeyPatch.context() as patch, contextlib.suppress(CutOffError):
            patch.setattr(Location, "write", fragile(Location.write))
            patch.setattr(Location, "remove", fragile(Location.remove))
            journal.compact(4 * BUCKET_ROWS)
            break
        journal.compact()
        stored = [module.read_table(journal.results / name) for name in names(journal.results)]
        assert sum(table.num_rows for table in stored) == 40
        assert current(journal) == [(path, 1 + (path >= 20)) for path in range(40)]
    assert steps > 5
    assert len(names(journal.results)) == 4


def test_a_column_that_an_older_file_lacks_reads_as_null(disk):
    journal = journal_in(disk)
    add(journal, [1], run=1)
    journal.compact()
    (file,) = (journal.results / name for name in names(journal.results))
    pq.write_table(pq.read_table(file.path).drop_columns(["area", "crops"]), file.path)
    assert next(journal.rows()).select(["path", "area"]).to_pylist() == [
        {"path": "1", "area": None}
    ]
    journal.compact(rewrite=True)
    assert "area" in pq.read_schema(file.path).names


def test_the_ledger_remembers_lost_rows_without_bringing_them_back(place):
    journal = journal_in(place)
    add(journal, [1, 2], run=4)
    journal.compact()
    journal.results.remove_files()
    add(journal, [2], run=5)
    journal.compact(4 * BUCKET_ROWS)
    rows = pa.concat_tables(journal.rows()).sort_by("path")
    assert (rows["status"].to_pylist(), rows["run"].to_pylist()) == ([RELEASED, "ok"], [4, 5])
