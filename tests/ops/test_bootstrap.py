import numpy as np
import pytest
from scipy.stats import bootstrap

from popout.ops.bootstrap import paired_differences
from popout.ops.metrics import MetricAccumulator, measure


def test_the_intervals_are_those_of_scoring_each_resampled_set():
    rng, first, second = np.random.default_rng(1), [], []
    for noise in rng.uniform(20, 200, 20):  # Images differ far more than the methods do.
        mask = (rng.random((12, 12)) < 0.4) * np.uint8(255)
        errors = rng.normal(0, noise, mask.shape)
        for method, scale in ((first, 1), (second, 1.1)):
            method.append(measure((mask + scale * errors).clip(0, 255).astype(np.uint8), mask))
    names = ["mae", "max_f_pr"]

    def difference(picks):
        one, other = (
            sum((it[n] for n in picks), MetricAccumulator()).scores() for it in (first, second)
        )
        return [one[name] - other[name] for name in names]

    expected = bootstrap([range(20)], difference, n_resamples=800, method="percentile", rng=0)
    found = paired_differences(first, second)
    ends = zip(names, difference(range(20)), *expected.confidence_interval, strict=True)
    for name, value, low, high in ends:
        assert found[name].value == pytest.approx(value)
        assert found[name][1:] == pytest.approx((low, high), abs=0.1 * (high - low))
    assert found["mae"].high < 0
    assert set(paired_differences(first, first).values()) == {(0, 0, 0)}
