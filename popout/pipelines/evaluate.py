"""`popout eval`: any method's maps, scored against true masks."""

import itertools
import logging
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass

import cv2

from popout.errors import PopoutError, UnreadableImageError
from popout.executors.cluster import cluster_address, ray_session
from popout.executors.cores import available_cores
from popout.executors.probe import check_workers
from popout.executors.shards import map_shards
from popout.logs import forward_logs, print_line
from popout.ops.arrays import Grey
from popout.ops.image import resize
from popout.ops.masks import read_grey
from popout.ops.metrics import MetricAccumulator, measure
from popout.sources.pairs import Pair, pair_by_stem
from popout.storage.location import REQUESTS, Location, Url, prefetch, storage_errors
from popout.storage.options import GivenOptions
from popout.store.folder import RECORD, OutputFolder

logger = logging.getLogger(__name__)

_Spread = Callable[
    [Callable[[list[Pair]], MetricAccumulator], list[list[Pair]]], Iterable[MetricAccumulator]
]
_CHUNK = 16
"""Fixed, so that sums are taken in the same order on any number of threads."""


@dataclass(frozen=True)
class Evaluation:
    """One method's scores, and the files that could not be paired."""

    name: str
    metrics: MetricAccumulator
    maps_without_mask: list[str]
    masks_without_map: list[str]

    def as_dict(self) -> dict[str, object]:
        """Return the name, the number of images, each measure, and the unpaired files."""
        return {
            "name": self.name,
            "images": self.metrics.images,
            **self.metrics.scores(),
            "maps_without_mask": self.maps_without_mask,
            "masks_without_map": self.masks_without_map,
        }


def evaluate(
    maps: Url | Sequence[Url],
    masks: Url,
    *,
    workers: int | None = None,
    address: str | None = None,
    source_options: GivenOptions = None,
    out_options: GivenOptions = None,
    verbose: bool = False,
) -> list[Evaluation]:
    """Score one or more methods' maps against true masks.

    Args:
        maps: For each method, a folder of its maps or the OUT of a run.
        masks: The folder of true masks, which are paired with the maps by stem.
        workers: How many threads to use. By default one for each core.
        address: A Ray cluster, as "HOST:PORT" or "auto"; or "local". By default $RAY_ADDRESS.
        source_options: How `masks` is reached, such as {"anonymous": True}.
        out_options: How `maps` are reached.
        verbose: Show each step on standard error.
    """
    folders = [
        Location.of(url, out_options)
        for url in (maps if isinstance(maps, Sequence) and not isinstance(maps, str) else [maps])
    ]
    truth = Location.of(masks, source_options)
    is_local = truth.is_local and all(folder.is_local for folder in folders)
    with forward_logs(print_line, verbose), ExitStack() as stack:
        if cluster := cluster_address(address):
            stack.enter_context(ray_session(workers, cluster))
            with storage_errors(f"read {truth}"):
                check_workers([place for place in (truth, *folders) if place.exists()], None)
            spread: _Spread = _on_ray
        else:
            # The pool fills the cores, so OpenCV gets no threads of its own meanwhile.
            stack.callback(cv2.setNumThreads, cv2.getNumThreads())
            cv2.setNumThreads(1)
            threads = workers or (available_cores() if is_local else REQUESTS)
            spread = stack.enter_context(ThreadPoolExecutor(threads)).map
        named = zip(folders, _names(folders), strict=True)
        return [_evaluate(folder, name, truth, spread) for folder, name in named]


def _on_ray(
    score: Callable[[list[Pair]], MetricAccumulator], chunks: list[list[Pair]]
) -> Iterable[MetricAccumulator]:
    groups = [chunks[start : start + REQUESTS] for start in range(0, len(chunks), REQUESTS)]
    scored = map_shards(lambda group: list(prefetch(score, group)), groups, "scores")
    return itertools.chain.from_iterable(scored)


def _evaluate(maps: Location, name: str, masks: Location, spread: _Spread) -> Evaluation:
    def score(pairs: list[Pair]) -> MetricAccumulator:
        metrics = MetricAccumulator()
        for pair in pairs:
            saliency, mask = _read(maps / pair.image.path), _read(masks / pair.mask.path)
            metrics += measure(resize(saliency, *mask.shape[::-1]), mask)
        return metrics

    with storage_errors(f"read {maps} and {masks}"):
        aliases = {}
        if (maps / RECORD).exists():
            maps, aliases = maps / "masks", _hashed_masks(OutputFolder(maps))
        pairing = pair_by_stem(maps, masks, aliases)
        logger.debug("scoring %d maps of %s", len(pairing.pairs), maps)
        if not pairing.pairs:
            raise PopoutError(
                f"no map in {maps} has the name of a mask in {masks}. "
                f"They start with {pairing.without_mask[0]} and {pairing.without_image[0]}."
            )
        chunks = [
            pairing.pairs[start : start + _CHUNK] for start in range(0, len(pairing.pairs), _CHUNK)
        ]
        return Evaluation(
            name,
            sum(spread(score, chunks), MetricAccumulator()),
            pairing.without_mask,
            pairing.without_image,
        )


def _hashed_masks(folder: OutputFolder) -> dict[str, str]:
    """Map each mask that a run named by a hash to the name that spells its input's path."""
    if not any((folder.root / "masks/_").files()):
        return {}
    return {
        row["mask"].removeprefix("masks/"): f"{row['path']}.png"
        for rows in folder.journal.rows()
        for row in rows.select(["path", "mask"]).to_pylist()
        if row["mask"] and row["mask"].startswith("masks/_/")
    }


def _read(file: Location) -> Grey:
    try:
        return read_grey(file.read())
    except UnreadableImageError as error:
        raise PopoutError(f"cannot score {file}: {error}") from error


def _names(folders: list[Location]) -> list[str]:
    """Find the shortest endings of the paths that tell them apart."""
    paths = [str(folder).split("/") for folder in folders]
    for length in range(1, max(map(len, paths), default=0) + 1):
        names = ["/".join(path[-length:]) for path in paths]
        if len(set(names)) == len(set(map(tuple, paths))):
            return names
    return []
