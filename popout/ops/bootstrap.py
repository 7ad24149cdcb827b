"""How sure a difference between two methods is, by resampling the images that both were given."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from popout.ops.arrays import Floats
from popout.ops.metrics import MetricAccumulator

_RESAMPLES, _AT_ONCE = 2000, 50


class Difference(NamedTuple):
    """One method's score less another's, and the ends of its 95% interval."""

    value: float
    low: float
    high: float


def paired_differences(
    first: Sequence[MetricAccumulator], second: Sequence[MetricAccumulator]
) -> dict[str, Difference]:
    """Compare two methods' measures of the same images, in the same order.

    Each resample is scored as a set is, so a maximum over thresholds is taken anew in each.
    """
    draws = zip(_resampled(first), _resampled(second), strict=True)
    whole, *resamples = ({name: one[name] - other[name] for name in one} for one, other in draws)
    return {
        name: Difference(
            value, *np.quantile([it[name] for it in resamples], (0.025, 0.975)).tolist()
        )
        for name, value in whole.items()
    }


def _resampled(images: Sequence[MetricAccumulator]) -> Iterator[dict[str, float]]:
    """Score the set, and then its resamples. Sets of one size get the same draws."""
    count, rng = len(images), np.random.default_rng(0)
    columns = {name: np.array([it.sums[name] for it in images]) for name in images[0].sums}

    def scores(repeats: Floats) -> Iterator[dict[str, float]]:
        sums = [repeats @ column for column in columns.values()]
        for row in zip(*sums, strict=True):
            yield MetricAccumulator(count, dict(zip(columns, row, strict=True))).scores()

    yield from scores(np.ones((1, count)))
    for _ in range(_RESAMPLES // _AT_ONCE):
        yield from scores(rng.multinomial(count, np.full(count, 1 / count), _AT_ONCE).astype(float))
