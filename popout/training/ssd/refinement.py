"""The stages on the validation images: the exported network's maps, their fusion, their scores."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from popout.executors.shards import map_shards, store_shards
from popout.models.config import GRAPH, HEAD
from popout.models.ssd import SsdModel, open_trunk
from popout.ops.arrays import Array, Floats, Grey, Pixels
from popout.ops.image import to_levels, working_copy
from popout.ops.ssd.fusion import fit_weights, normal_equations
from popout.ops.ssd.hierarchy import QUANTILES, Hierarchy
from popout.ops.ssd.settings import WORKING_SIDE, Search, ShapeArchitecture
from popout.storage.location import Location
from popout.storage.tables import array_column, encode_table, read_table
from popout.training.samples import shard_samples
from popout.training.scoring import Scored, score_maps
from popout.training.ssd.patches import read_proposals
from popout.training.stages import Stage


def store_maps(
    folder: Location,
    samples: Stage,
    proposals: Stage | None,
    trunk: Stage | None,
    head: Stage,
    architecture: ShapeArchitecture,
    boxes: int,
) -> None:
    def predict(file: str) -> bytes:
        shared = not architecture.backbone
        network = open_trunk((trunk.folder / GRAPH).read(), shared) if trunk else None
        model, maps = (
            SsdModel(network, (head.folder / HEAD).read(), architecture, Search(), boxes),
            [],
        )
        found = read_proposals(proposals, file) if proposals else None
        for row, (_, image, _) in enumerate(shard_samples(samples.folder / file)):
            pixels = working_copy(image, WORKING_SIDE)
            saliency = model.averaged(
                image, pixels, found[row] if found else model.proposals(pixels)
            )
            maps.append(to_levels(saliency))
        return encode_table(pa.table({"map": array_column(maps)}))

    store_shards(folder, predict, samples.result["validation"]["files"], "maps")


def fit_fusion(folder: Location, samples: Stage, maps: Stage) -> list[float]:
    def accumulate(file: str) -> Floats:
        total = np.zeros((len(QUANTILES), len(QUANTILES) + 1))
        for pixels, saliency, mask in _mapped(samples, maps, file):
            total += normal_equations(Hierarchy(pixels), saliency, working_copy(mask, WORKING_SIDE))
        return total

    sums = map_shards(accumulate, samples.result["validation"]["files"], "fusion")
    return [round(weight, 6) for weight in fit_weights(np.sum(sums, axis=0)).tolist()]


def score(
    folder: Location, samples: Stage, maps: Stage, fusion: Stage | None
) -> dict[str, dict[str, float]]:
    def scored(file: str) -> Scored:
        for pixels, saliency, mask in _mapped(samples, maps, file):
            refined = (
                {"refined": Hierarchy(pixels).refine(saliency, np.array(fusion.result))}
                if fusion
                else {}
            )
            yield {"averaged": saliency} | refined, mask

    return score_maps(scored, samples)


def _mapped(samples: Stage, maps: Stage, file: str) -> Iterator[tuple[Pixels, Array, Grey]]:
    """Yield each image at its working size, its map, and its true mask."""
    stored = read_table(maps.folder / file)["map"].to_pylist()
    for (_, image, mask), saliency in zip(
        shard_samples(samples.folder / file), stored, strict=True
    ):
        pixels = working_copy(image, WORKING_SIDE)
        levels = np.frombuffer(saliency, np.uint8).reshape(pixels.shape[:2])
        yield pixels, levels / np.float32(255), mask
