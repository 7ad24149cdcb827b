import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from popout.ops.rst.patterns import cut, pack, unpack
from popout.ops.rst.ranking import overlay, vote
from popout.ops.rst.windows import KINDS, patch_kinds, proposal_boxes, share_out, windows_in

RNG = np.random.default_rng(0)
LABELS = RNG.random((12, 17, 17)) < np.linspace(0, 1, 12)[:, None, None]
LEAVES = RNG.integers(0, 12, (6, 40)).astype(np.uint32)
PROPOSALS = RNG.random((6, 17, 17)) < RNG.random((6, 1, 1))


@pytest.mark.parametrize(("alpha", "k"), [(0.4, 0.6), (0.0, 30.0), (1.0, 100.0)])
def test_the_vote_is_equations_1_4_and_5(alpha, k):
    found = vote(pack(LABELS), LEAVES, pack(PROPOSALS), alpha, k)
    for labels, proposal, result in zip(
        LABELS[LEAVES].astype(float), PROPOSALS, found, strict=True
    ):
        losses = np.array(
            [
                alpha * abs(label - labels.mean(0)).sum()
                + (1 - alpha) * abs(label - proposal).sum()
                for label in labels
            ],
            np.longdouble,
        )
        weights = np.exp(-(losses**2) / losses.var() / k)
        expected = sum(
            weight * label for weight, label in zip(weights / weights.sum(), labels, strict=True)
        )
        np.testing.assert_allclose(result, expected.astype(float), atol=1e-3)


def test_infinite_damping_is_the_plain_average():
    found = vote(pack(LABELS), LEAVES, pack(PROPOSALS), 0.4, np.inf)
    np.testing.assert_allclose(found, LABELS[LEAVES].mean(1), atol=1e-5)


def test_trees_that_agree_outvote_the_proposal():
    found = vote(pack(LABELS), np.full((6, 200), 5, np.uint32), pack(PROPOSALS), 0.4, 0.6)
    np.testing.assert_allclose(found, LABELS[[5] * 6], atol=1e-5)


def test_a_maps_own_patterns_overlay_to_itself():
    truth = np.zeros((70, 90), bool)
    truth[:25, 30:60] = RNG.random((25, 30)) < 0.8
    centres = windows_in(proposal_boxes(truth), truth.shape, 5)
    votes = unpack(cut(truth, centres)).astype(np.float32)
    np.testing.assert_array_equal(overlay(votes, centres, 70, 90), truth)


def test_windows_fill_each_components_box_grown_by_a_pattern():
    proposal = np.zeros((100, 120), bool)
    proposal[50, 60] = proposal[3:9, 100:120] = True
    boxes = proposal_boxes(proposal)
    assert sorted(boxes.tolist()) == [[43, 33, 78, 68], [83, -14, 137, 26]]
    expected = [
        [y, x]
        for y in range(0, 100, 3)
        for x in range(0, 120, 3)
        if any(
            x0 <= x - 8 and x + 8 < x1 and y0 <= y - 8 and y + 8 < y1 for x0, y0, x1, y1 in boxes
        )
    ]
    assert windows_in(boxes, proposal.shape, 3).tolist() == expected
    assert not len(windows_in(proposal_boxes(proposal & False), proposal.shape, 3))


def test_a_patchs_kind_is_its_salient_share():
    truth = np.hypot(*np.mgrid[-10:40, -20:40]) < 18
    shares = unpack(cut(truth, np.argwhere(truth | True))).mean((1, 2))
    expected = np.where(shares >= 0.5, "positive", np.where(shares > 0, "weak", "negative"))
    np.testing.assert_array_equal(np.array(KINDS)[patch_kinds(truth)].ravel(), expected)
    assert set(expected) == set(KINDS)


@given(st.integers(0, 10**12), st.lists(st.integers(0, 10**12), min_size=1, max_size=20))
def test_a_quota_is_met_exactly_and_never_overdraws(quota, available):
    shares = share_out(quota, np.array(available))
    assert shares.sum() == min(quota, sum(available))
    assert ((shares >= 0) & (shares <= available)).all()
