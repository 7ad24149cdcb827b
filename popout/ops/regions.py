"""Images of region numbers: their means, and which regions touch."""

import numpy as np

from popout.ops.arrays import Array
from popout.ops.jit import compiled


def region_means(labels: Array, values: Array) -> Array:
    """Average (H, W) or (H, W, C) values in each region. Regions are numbered from 0."""
    means = _means(labels.ravel(), np.asarray(values, np.float32).reshape(labels.size, -1))
    return means.reshape(-1, *values.shape[2:])


@compiled
def _means(labels: Array, values: Array) -> Array:
    sums, sizes = np.zeros((labels.max() + 1, values.shape[1])), np.zeros((labels.max() + 1, 1))
    for pixel in range(len(labels)):
        sizes[labels[pixel], 0] += 1
        for channel in range(values.shape[1]):
            sums[labels[pixel], channel] += values[pixel, channel]
    return sums / sizes


def borders(labels: Array) -> tuple[Array, Array]:
    """Find the flat indices of each two side-by-side pixels that lie in different regions."""
    width, flat = labels.shape[1], labels.ravel()
    across = np.flatnonzero(flat[:-1] != flat[1:])
    across = across[across % width != width - 1]
    down = np.flatnonzero(flat[:-width] != flat[width:])
    return np.concatenate([across, down]), np.concatenate([across + 1, down + width])


def touching(labels: Array) -> tuple[Array, Array]:
    """List the touching regions as (lower, higher), and the pair of each of `borders`."""
    first, second = (labels.ravel()[pixels].astype(np.int64) for pixels in borders(labels))
    count = int(labels.max()) + 1
    keys = np.minimum(first, second) * count + np.maximum(first, second)
    pairs, members = np.unique(keys, return_inverse=True)
    return np.stack(np.divmod(pairs, count), axis=1), members
