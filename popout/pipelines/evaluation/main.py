"""`popout eval`: any method's maps, scored against true masks."""

import itertools
import logging
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import cv2

from popout.errors import PopoutError, UnreadableImageError
from popout.executors.cluster import cluster_address, ray_session
from popout.executors.cores import available_cores
from popout.executors.probe import check_workers
from popout.executors.shards import map_shards
from popout.logs import forward_logs, print_line
from popout.ops.arrays import Grey
from popout.ops.edge_metrics import EDGE_MEASURES
from popout.ops.image import resize
from popout.ops.masks import read_grey
from popout.ops.metrics import MetricAccumulator, measure
from popout.pipelines.evaluation.result import Evaluation, Files, chosen_measures
from popout.sources.pairs import Pair, Pairing, pair_by_stem
from popout.storage.location import REQUESTS, Location, Url, prefetch, storage_errors
from popout.storage.options import GivenOptions
from popout.store.folder import RECORD, OutputFolder

logger = logging.getLogger(__name__)

_Score = Callable[[list[Pair]], list[MetricAccumulator]]
_Spread = Callable[[_Score, list[list[Pair]]], Iterable[list[MetricAccumulator]]]
_CHUNK = 16
"""Fixed, so that sums are taken in the same order on any number of threads."""
_SET = "{set}"


def evaluate(
    maps: Url | Sequence[Url],
    masks: Url,
    *,
    sets: str | Sequence[str] = (),
    measures: str | Iterable[str] | None = None,
    all_images: bool = False,
    per_image: bool = False,
    workers: int | None = None,
    address: str | None = None,
    source_options: GivenOptions = None,
    out_options: GivenOptions = None,
    verbose: bool = False,
) -> list[Evaluation]:
    """Score one or more methods' maps against true masks, on the images that they all have.

    Args:
        maps: For each method, a folder of its maps or the OUT of a run.
        masks: The folder of true masks, which are paired with the maps by stem.
        sets: Names to put in turn in place of `{set}` in those paths.
        measures: Their names, or "all". By default those of salient object detection.
        all_images: Score each method on every image that it has.
        per_image: Keep each image's measures, as `Evaluation.difference` needs.
        workers: How many threads to use. By default one for each core.
        address: A Ray cluster, as "HOST:PORT" or "auto"; or "local". By default $RAY_ADDRESS.
        source_options: How `masks` is reached, such as {"anonymous": True}.
        out_options: How `maps` are reached.
        verbose: Show each step on standard error.

    Returns:
        Each method's evaluation on the first set, then on the second, and so on.
    """
    urls = maps if isinstance(maps, Sequence) and not isinstance(maps, str) else [maps]
    sets, chosen = [sets] if isinstance(sets, str) else sets, chosen_measures(measures)
    if sets and _SET not in os.fspath(masks):
        raise PopoutError(f"with --set, --masks needs {_SET} in its path, for the set's name.")
    set_names: Sequence[str | None] = sets or [None]
    places = {
        name: (
            place_of(masks, name, source_options),
            [place_of(it, name, out_options) for it in urls],
        )
        for name in set_names
    }
    everywhere = [place for truth, folders in places.values() for place in (truth, *folders)]
    names = _names([Location.of(url, out_options) for url in urls])
    with forward_logs(print_line, verbose), ExitStack() as stack:
        if cluster := cluster_address(address):
            stack.enter_context(ray_session(workers, cluster))
            with storage_errors(f"read {everywhere[0]}"):
                check_workers([place for place in everywhere if place.exists()], None)
            spread: _Spread = _on_ray
        else:
            # The pool fills the cores, so OpenCV gets no threads of its own meanwhile.
            stack.callback(cv2.setNumThreads, cv2.getNumThreads())
            cv2.setNumThreads(1)
            is_local = all(place.is_local for place in everywhere)
            threads = workers or (available_cores() if is_local else REQUESTS)
            spread = stack.enter_context(ThreadPoolExecutor(threads)).map
        paired = [
            (set_name, name, *found)
            for set_name, (truth, folders) in places.items()
            for name, found in zip(names, _paired(folders, truth, all_images), strict=True)
        ]
        evaluations = []
        for set_name, name, files, left_out in paired:
            metrics, each = _score(files, chosen, per_image, spread)
            evaluations.append(Evaluation(name, metrics, *left_out, set_name, chosen, files, each))
        return evaluations


def place_of(url: Url, set_name: str | None, options: GivenOptions) -> Location:
    """Open a path with this set's name in it."""
    text = os.fspath(url)
    return Location.of(text if set_name is None else text.replace(_SET, set_name), options)


def _on_ray(score: _Score, chunks: list[list[Pair]]) -> Iterable[list[MetricAccumulator]]:
    groups = [chunks[start : start + REQUESTS] for start in range(0, len(chunks), REQUESTS)]
    scored = map_shards(lambda group: list(prefetch(score, group)), groups, "scores")
    return itertools.chain.from_iterable(scored)


def _paired(
    folders: list[Location], masks: Location, all_images: bool
) -> Iterator[tuple[Files, tuple[list[str], list[str], list[str]]]]:
    """Yield each method's files to score, and the three lists of those that are left out."""
    pairings = [_pairing(folder, masks) for folder in folders]
    methods = Counter(pair.name for _, pairing in pairings for pair in pairing.pairs)
    needed = 1 if all_images else len(pairings)
    for maps, pairing in pairings:
        if not (pairs := [pair for pair in pairing.pairs if methods[pair.name] >= needed]):
            raise PopoutError(
                f"no image of {masks} has a map from every method. "
                "--all-images scores each on its own."
            )
        unshared = [pair.image.path for pair in pairing.pairs if methods[pair.name] < needed]
        yield Files(maps, masks, pairs), (pairing.without_mask, pairing.without_image, unshared)


def _pairing(maps: Location, masks: Location) -> tuple[Location, Pairing]:
    with storage_errors(f"read {maps} and {masks}"):
        aliases = {}
        if (maps / RECORD).exists():
            maps, aliases = maps / "masks", _hashed_masks(OutputFolder(maps))
        pairing = pair_by_stem(maps, masks, aliases)
    if not pairing.pairs:
        raise PopoutError(
            f"no map in {maps} has the name of a mask in {masks}. "
            f"They start with {pairing.without_mask[0]} and {pairing.without_image[0]}."
        )
    return maps, pairing


def _score(
    files: Files, measures: tuple[str, ...], per_image: bool, spread: _Spread
) -> tuple[MetricAccumulator, dict[str, MetricAccumulator]]:
    """Sum a method's measures, and keep each image's if asked."""

    def score_one(pair: Pair) -> MetricAccumulator:
        saliency, mask = _read(maps / pair.image.path), _read(masks / pair.mask.path)
        saliency = resize(saliency, *mask.shape[::-1])
        edges = {name: EDGE_MEASURES[name](saliency, mask) for name in of_edges}
        return MetricAccumulator(1, measure(saliency, mask).sums | edges)

    def score(pairs: list[Pair]) -> list[MetricAccumulator]:
        each = list(map(score_one, pairs))
        return [sum(each, MetricAccumulator()), *(each if per_image else ())]

    maps, masks, pairs = files.maps, files.masks, files.pairs
    of_edges = [name for name in measures if name in EDGE_MEASURES]
    logger.debug("scoring %d maps of %s", len(pairs), maps)
    chunks = [pairs[start : start + _CHUNK] for start in range(0, len(pairs), _CHUNK)]
    total, images = MetricAccumulator(), []
    with storage_errors(f"read {maps} and {masks}"):
        for part, *each in spread(score, chunks):
            total += part
            images += each
    return total, {pair.name: own for pair, own in zip(pairs, images, strict=per_image)}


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
    paths = [[it for it in str(folder).split("/") if it != _SET] for folder in folders]
    for length in range(1, max(map(len, paths), default=0) + 1):
        names = ["/".join(path[-length:]) for path in paths]
        if len(set(names)) == len(set(map(tuple, paths))):
            return names
    return []
