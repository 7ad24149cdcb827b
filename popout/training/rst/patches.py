"""The stages that turn samples into the pool of patches: ranges, census and patches."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from popout.errors import PopoutError
from popout.executors.shards import store_shards
from popout.models.config import GRAPH
from popout.models.rst import proposal_network
from popout.ops.arrays import Array, Grey, Pixels
from popout.ops.image import working_copy
from popout.ops.masks import read_grey
from popout.ops.rst.describer import Describer, Scene
from popout.ops.rst.patterns import cut
from popout.ops.rst.settings import Features, Quotas
from popout.ops.rst.windows import KINDS, WORKING_SIDE, binary, patch_kinds, share_out
from popout.storage.location import Location
from popout.storage.tables import array_column, encode_arrays, encode_table, read_arrays
from popout.training.samples import name_hash, read_shard, shard_samples
from popout.training.stages import Stage

RANGES = "ranges.npz"
_RANGE_IMAGES = 64
_SCHEMA = pa.schema(
    {
        "image": pa.string(),
        "scale": pa.float64(),
        "kind": pa.string(),
        "features": pa.binary(),
        "pattern": pa.binary(),
    }
)


def fit_ranges(folder: Location, samples: Stage, features: Features, network: Stage | None) -> None:
    """Find each feature's usual range, on the first few training images."""

    def fit(_: str) -> bytes:
        files = samples.result["training"]["files"]
        every = itertools.chain.from_iterable(
            shard_samples(samples.folder / file) for file in files
        )
        look = _scenes(features, network)
        describer = Describer.fit(
            features, [look(image) for _, image, _ in itertools.islice(every, _RANGE_IMAGES)]
        )
        return encode_arrays(components=describer.components, ranges=describer.ranges)

    # On a worker, whose one thread sums in the same order on any cluster.
    store_shards(folder, fit, [RANGES], "ranges")


def count_windows(folder: Location, samples: Stage, scales: tuple[float, ...]) -> None:
    """Count the windows of each kind, at each scale of each mask, so that quotas can be exact."""

    def count(file: str) -> bytes:
        masks = map(read_grey, read_shard(samples.folder / file)["mask"].to_pylist())
        counts = [
            np.count_nonzero(kinds == kind)
            for mask in masks
            for kinds in map(patch_kinds, _truths(mask, scales))
            for kind in range(len(KINDS))
        ]
        return encode_arrays(counts=np.array(counts, np.int64).reshape(-1, len(scales), len(KINDS)))

    files = {file.replace(".parquet", ".npz"): file for file in samples.result["training"]["files"]}
    store_shards(folder, lambda name: count(files[name]), list(files), "window counts")


def sample_patches(
    folder: Location,
    samples: Stage,
    census: Stage,
    ranges: Stage,
    features: Features,
    network: Stage | None,
    quotas: Quotas,
) -> dict[str, Any]:
    """Store each patch's features and true pattern. Every window of a kind is equally likely."""
    files = samples.result["training"]["files"]
    counts = [
        read_arrays(census.folder / file.replace(".parquet", ".npz"))["counts"] for file in files
    ]
    available = np.concatenate(counts)
    shares = np.stack(
        [
            share_out(getattr(quotas, kind), available[..., number])
            for number, kind in enumerate(KINDS)
        ],
        axis=-1,
    )
    if not shares[..., : KINDS.index("negative")].any():
        raise PopoutError("no training mask has a salient pixel, so there is no pattern to learn.")
    by_file = dict(
        zip(files, np.split(shares, np.cumsum(list(map(len, counts)))[:-1]), strict=True)
    )

    def sample(file: str) -> bytes:
        describer = Describer(features, **read_arrays(ranges.folder / RANGES))
        look, tables = _scenes(features, network), [_SCHEMA.empty_table()]
        for (name, image, mask), wanted in zip(
            shard_samples(samples.folder / file), by_file[file], strict=True
        ):
            rng = np.random.default_rng([quotas.seed, name_hash(name)])
            describe = describer.of(look(image))
            for scale, truth, numbers in zip(
                features.scales, _truths(mask, features.scales), wanted, strict=True
            ):
                if numbers.any():
                    centres = _choose(patch_kinds(truth), numbers, rng)
                    columns = [
                        pa.repeat(name, len(centres)),
                        pa.repeat(scale, len(centres)),
                        np.repeat(KINDS, numbers),
                        array_column(describe(scale, centres)),
                        array_column(cut(truth, centres)),
                    ]
                    tables.append(pa.table(columns, schema=_SCHEMA))
        return encode_table(pa.concat_tables(tables))

    store_shards(folder, sample, files, "patches")
    return {
        "files": files,
        "features": read_arrays(ranges.folder / RANGES)["ranges"].shape[1],
        "patches": dict(zip(KINDS, shares.sum(axis=(0, 1)).tolist(), strict=True)),
    }


def _scenes(features: Features, network: Stage | None) -> Callable[[Pixels], Scene]:
    model = network and proposal_network((network.folder / GRAPH).read(), features)
    return lambda image: Scene(working_copy(image, WORKING_SIDE), model(image)[1:] if model else [])


def _truths(mask: Grey, scales: tuple[float, ...]) -> list[Array]:
    working = working_copy(mask, WORKING_SIDE)
    return [binary(working, scale) for scale in scales]


def _choose(kinds: Array, numbers: Array, rng: np.random.Generator) -> Array:
    """Draw so many (y, x) centres of each kind, without repeats."""
    chosen = [
        rng.choice(np.flatnonzero(kinds == kind), number, replace=False)
        for kind, number in enumerate(numbers)
    ]
    return np.stack(np.divmod(np.concatenate(chosen), kinds.shape[1]), axis=1)
