"""The stages that compose scenes, for training and for the harder parts of validation."""

import math
from typing import Any

import numpy as np

from popout.executors.shards import store_shards
from popout.ops.scenes.composer import Composer
from popout.ops.scenes.settings import Mix
from popout.storage.location import Location
from popout.training.samples import SHARD, encode_sample, encode_shard, name_hash, shard_samples
from popout.training.stages import Stage

_PART = 100
"""Scenes in each part of validation, but never more than there are validation images."""


def store_mix(folder: Location, samples: Stage, mix: Mix, size: int, seed: int) -> dict[str, Any]:
    """Store more training samples. Each shard is made from the photos of one training shard."""
    training, weights = samples.result["training"], np.array(list(mix.weights.values()))
    count = math.ceil(mix.scenes * training["samples"])
    kinds = np.random.default_rng(seed).choice(list(mix.weights), count, p=weights / weights.sum())
    shards = {
        f"training/{start:08}.parquet": kinds[start : start + SHARD].tolist()
        for start in range(0, count, SHARD)
    }
    _compose(folder, shards, samples, "training", size, seed)
    return {"training": {"files": list(shards), "samples": count}, "validation": {"files": []}}


def store_parts(folder: Location, samples: Stage, size: int) -> dict[str, str]:
    """Store scenes of each kind, made from the validation images alone. Returns each kind's file.

    Empty scenes have no map to score: export counts the false objects in those.
    """
    count = min(_PART, samples.result["validation"]["samples"])
    files = {kind: f"{kind}.parquet" for kind in Mix().weights if kind != "empty"}
    shards = {file: [kind] * count for kind, file in files.items()}
    _compose(folder, shards, samples, "validation", size, 0)
    return files


def _compose(
    folder: Location, shards: dict[str, list[str]], samples: Stage, part: str, size: int, seed: int
) -> None:
    """Store each file with scenes of its list of kinds, made from this part of the samples."""
    sources = samples.result[part]["files"]

    def make(file: str) -> bytes:
        first = list(shards).index(file)
        turns = (sources[(first + turn) % len(sources)] for turn in range(len(sources)))
        found = ([sample[1:] for sample in shard_samples(samples.folder / it)] for it in turns)
        photos = next(filter(None, found))  # Every pair of a shard may have been unusable.
        composer = Composer(photos, size, np.random.default_rng([seed, name_hash(file)]))
        return encode_shard(
            encode_sample(f"{file}/{number}/{kind}", *composer.compose(kind))
            for number, kind in enumerate(shards[file])
        )

    store_shards(folder, make, list(shards), "scenes")
