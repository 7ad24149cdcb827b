"""Scoring several maps of each image of a test set, on every core."""

from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import joblib

from popout.executors.cores import available_cores
from popout.ops.arrays import Grey, Pixels
from popout.ops.masks import read_grey
from popout.ops.photo import Photo
from popout.sources.pairs import Pair, pair_by_stem
from popout.storage.location import Location

Samples = Iterator[tuple[Pixels, Grey]]


def on_every_core[Result](
    function: Callable[[Samples], Result], folder: Path, most: int | None = None
) -> list[Result]:
    """Call `function` once a core, on its share of a folder with images/ and masks/."""
    images, masks = Location.of(folder / "images"), Location.of(folder / "masks")

    def samples(pairs: list[Pair]) -> Samples:
        cv2.setNumThreads(1)
        for pair in pairs:
            image = Photo((images / pair.image.path).read()).preview(300)
            yield image, read_grey((masks / pair.mask.path).read())

    pairs, cores = pair_by_stem(images, masks).pairs, available_cores()
    pairs = pairs[:: max(1, len(pairs) // most)][:most] if most else pairs
    work = joblib.delayed(lambda share: function(samples(share)))
    return joblib.Parallel(cores)(work(pairs[core::cores]) for core in range(cores))
