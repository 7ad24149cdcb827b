"""The networks that a training builds on, which a release may have replaced since it began."""

import contextlib
import logging
import re
from collections.abc import Iterator

from popout.models.config import GRAPH
from popout.models.registry import ModelFolder, find_network
from popout.storage.location import Location, Url, storage_errors
from popout.storage.options import GivenOptions
from popout.training.stages import Stages

logger = logging.getLogger(__name__)


def find_parent(name: Url, out: Url, options: GivenOptions = None) -> ModelFolder:
    """Find a network. A shipped name means the weights that OUT's training began with, if any.

    Those are in OUT's own stages, so its checkpoints outlast an upgrade.
    """
    model, place = find_network(name), Location.of(out, options)
    stages = Stages(place / "stages")
    with storage_errors(f"read {place}"):
        for config in model.replaced:
            kept = stages.folder("network", config.sha256)
            if (has_graph := (kept / GRAPH).exists()) or config.sha256 in _started_from(stages):
                logger.info(
                    f'"{model.name}" has new weights, but this training keeps those that it began '
                    f"with ({config.sha256[:8]}). Train into a new folder to use the new ones."
                )
                earlier = ModelFolder(model.name, config, url=kept)
                return earlier.fetched() if has_graph else earlier
    return model


def _started_from(stages: Stages) -> Iterator[str]:
    """List the weights that `start` stages have copied. Only heads are read from them later."""
    for file in stages.root.files():
        if re.fullmatch(r"start-\w+/_done\.json", file.path):
            with contextlib.suppress(ValueError, KeyError, TypeError):  # Damaged, or not a net's.
                yield (stages.root / file.path).read_json()["result"]["parent"]
