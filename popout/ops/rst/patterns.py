"""Structured saliency patterns: 17 x 17 binary labels, packed eight to a byte."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from popout.ops.arrays import Array
from popout.ops.jit import compiled

SIDE = 17
REACH = SIDE // 2
PIXELS = SIDE * SIDE
BYTES = 40
"""Five 64-bit words. The bits after the last pixel are zero."""
BITS = 8 * BYTES

_SPREAD_BYTE = np.unpackbits(np.arange(256, dtype=np.uint8)).view(np.uint64)


def pack(labels: Array) -> Array:
    """Pack (N, 17, 17) flags into (N, BYTES) patterns."""
    packed = np.packbits(labels.reshape(-1, PIXELS), axis=1)
    return np.pad(packed, ((0, 0), (0, BYTES - packed.shape[1])))


def unpack(patterns: Array) -> Array:
    return np.unpackbits(patterns, axis=1, count=PIXELS).reshape(-1, SIDE, SIDE)


def mirrored(binary: Array) -> Array:
    """Pad a map by mirroring, to make room for a window round each of its pixels."""
    return np.pad(binary, REACH, "reflect")


def cut(binary: Array, centres: Array) -> Array:
    """Cut out the patterns of a binary map round these (y, x) pixels."""
    return pack(sliding_window_view(mirrored(binary), (SIDE, SIDE))[centres[:, 0], centres[:, 1]])


@compiled
def room_for(count: int) -> tuple[Array, Array]:
    """Allocate rows of BITS labels, a byte each, and a view as the words that `expand` writes."""
    labels = np.empty((count, BITS), np.uint8)
    return labels, labels.view(np.uint64)


@compiled
def expand(patterns: Array, index: int, words: Array, row: int) -> None:
    for byte in range(BYTES):
        words[row, byte] = _SPREAD_BYTE[patterns[index, byte]]
