import itertools

import numpy as np
import pyarrow as pa
import pytest

from popout.training.dataloader import worker_batches


def rows(sizes, rank, workers, count, seed=0):
    shards = {
        str(n): pa.table({"row": pa.array(range(100 * n, 100 * n + size), pa.int64())})
        for n, size in enumerate(sizes)
    }
    batches = worker_batches(
        shards.get, list(shards), rank, workers, 2, np.random.default_rng(seed)
    )
    return pa.concat_tables(itertools.islice(batches, count // 2))["row"].to_pylist()


@pytest.mark.parametrize(("shards", "workers"), [(1, 1), (1, 3), (7, 2), (9, 1), (2, 3)])
def test_the_workers_see_every_row_once_between_them(shards, workers):
    seen = [rows([12] * shards, rank, workers, 12 * shards // workers) for rank in range(workers)]
    assert sorted(itertools.chain(*seen)) == [
        100 * n + row for n in range(shards) for row in range(12)
    ]


def test_the_order_is_the_seeds():
    assert rows([9, 9], 0, 1, 18) == rows([9, 9], 0, 1, 18) != rows([9, 9], 0, 1, 18, seed=1)


@pytest.mark.parametrize("rank", [0, 1])
def test_a_worker_with_a_short_or_empty_share_still_fills_every_step(rank):
    assert set(rows([3, 0], rank, 2, 20)) == {0, 1, 2}
