"""Ranking the trees' patterns against the proposal map, and their vote (section 3.2)."""

import numpy as np

from popout.ops.arrays import Array
from popout.ops.jit import compiled
from popout.ops.rst.patterns import BITS, PIXELS, REACH, SIDE, expand, room_for


@compiled
def rank_weights(losses: Array, trees: Array, damping: float) -> Array:
    """Weight distinct patterns, which this many `trees` gave, by rank (Eq. 4).

    Equal losses get equal weights.
    """
    mean = (losses * trees).sum() / trees.sum()
    variance = ((losses - mean) ** 2 * trees).sum() / trees.sum()
    sharpness = 1 / (damping * variance) if variance > 1e-6 else 0.0
    weights = trees * np.exp((losses.min() ** 2 - losses**2) * sharpness)
    return np.asarray(weights / weights.sum())


@compiled
def vote(patterns: Array, leaves: Array, proposals: Array, alpha: float, damping: float) -> Array:
    """Sum each window's patterns, weighted by rank, into (N, 17, 17) saliency (Eq. 1).

    With infinite damping all weights are equal.
    """
    count = leaves.shape[1]
    votes = np.zeros((len(leaves), PIXELS), np.float32)
    labels, words = room_for(count + 1)  # The last row is the proposal.
    mean, extra = np.empty(BITS, np.float32), np.empty(BITS, np.float32)
    trees, losses = np.empty(count), np.empty(count)
    for window in range(len(leaves)):
        # Most trees give the empty pattern or the full one, which sort first and last.
        distinct, empty, full = 0, -1, -1
        for leaf in leaves[window]:
            slot = empty if leaf == 0 else full if leaf == len(patterns) - 1 else -1
            if slot < 0:
                slot, distinct = distinct, distinct + 1
                empty = slot if leaf == 0 else empty
                full = slot if leaf == len(patterns) - 1 else full
                trees[slot] = 0
                expand(patterns, leaf, words, slot)
            trees[slot] += 1

        mean[:] = 0
        for slot in range(distinct):
            share = np.float32(trees[slot] / count)
            for bit in range(BITS):
                mean[bit] += share * np.float32(labels[slot, bit])
        expand(proposals, window, words, count)
        # Eq. 5 is linear in a binary pattern: each label costs one amount if 0, another if 1.
        if_empty = np.float32(0)
        for bit in range(BITS):
            if_zero = np.float32(alpha) * mean[bit] + np.float32(1 - alpha) * np.float32(
                labels[count, bit]
            )
            if_empty += if_zero
            extra[bit] = np.float32(1) - np.float32(2) * if_zero
        for slot in range(distinct):
            loss = if_empty
            for bit in range(BITS):
                loss += extra[bit] * np.float32(labels[slot, bit])
            losses[slot] = loss

        weights = rank_weights(losses[:distinct], trees[:distinct], damping)
        for slot in range(distinct):
            weight = np.float32(weights[slot])
            if weight > 1e-7:
                for bit in range(PIXELS):
                    votes[window, bit] += weight * np.float32(labels[slot, bit])
    return votes.reshape(len(leaves), SIDE, SIDE)


@compiled
def overlay(votes: Array, centres: Array, height: int, width: int) -> Array:
    """Average at each pixel the votes of the windows over it. It is zero where there is none."""
    sums = np.zeros((height + SIDE, width + SIDE), np.float32)
    counts = np.zeros_like(sums)
    for window in range(len(centres)):
        top, left = centres[window]
        for y in range(SIDE):
            for x in range(SIDE):
                sums[top + y, left + x] += votes[window, y, x]
                counts[top + y, left + x] += 1
    means = sums / np.maximum(counts, np.float32(1))
    return np.ascontiguousarray(means[REACH : REACH + height, REACH : REACH + width])
