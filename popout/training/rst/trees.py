"""The stages that grow the trees, a Ray task each, and pack them into a forest."""

import logging

import numpy as np

from popout.executors.shards import map_sharing
from popout.models.config import FOREST
from popout.ops.arrays import Array
from popout.ops.rst.forest import pack_forest
from popout.ops.rst.patterns import BYTES
from popout.ops.rst.settings import ForestConfig
from popout.ops.rst.tree import Tree, grow_tree
from popout.storage.location import Location, prefetch
from popout.storage.tables import column_array, encode_arrays, read_arrays, read_table
from popout.training.rst.patches import RANGES
from popout.training.stages import Stage

logger = logging.getLogger(__name__)


def read_patches(file: Location, width: int) -> tuple[Array, Array]:
    """Read one shard's features and patterns."""
    table = read_table(file, ["features", "pattern"])
    return column_array(table["features"], np.uint8, width), column_array(
        table["pattern"], np.uint8, BYTES
    )


def grow_trees(folder: Location, patches: Stage, config: ForestConfig) -> list[str]:
    """Store each tree that an earlier attempt has not. Returns their files' names."""

    def grow(number: int, *pool: tuple[Array, Array]) -> None:
        (folder / names[number]).write(encode_arrays(**grow_tree(pool, config, number)._asdict()))

    names = [f"{number:04}.npz" for number in range(config.trees)]
    present = {file.path for file in folder.files()}
    missing = [number for number, name in enumerate(names) if name not in present]
    if len(missing) < len(names):
        logger.info(f"continuing after {len(names) - len(missing)} of {len(names)} trees")
    width, files = patches.result["features"], patches.result["files"]
    map_sharing(
        grow, missing, lambda file: read_patches(patches.folder / file, width), files, "trees"
    )
    return names


def store_forest(folder: Location, trees: Stage, ranges: Stage) -> dict[str, int]:
    grown = prefetch(lambda name: Tree(**read_arrays(trees.folder / name)), trees.result)
    forest = pack_forest(list(grown))
    (folder / FOREST).write(encode_arrays(**forest, **read_arrays(ranges.folder / RANGES)))
    return {"leaves": len(forest["leaves"]), "patterns": len(forest["patterns"])}
