"""From images and masks to an RST model's folder."""

import dataclasses
import logging
from collections.abc import Callable
from typing import Any

from popout.logs import forward_logs
from popout.models.config import FOREST, GRAPH
from popout.models.rst import RstModel, proposal_network
from popout.ops.rst.settings import Features, Inference
from popout.storage.location import Location, Url
from popout.storage.options import GivenOptions
from popout.storage.tables import read_arrays
from popout.training.parents import find_parent
from popout.training.recipe import apply_overrides, preset_named
from popout.training.rst.patches import count_windows, fit_ranges, sample_patches
from popout.training.rst.recipe import PRESETS
from popout.training.rst.trees import grow_trees, store_forest
from popout.training.run import TrainingRun
from popout.training.samples import STORED_SIDE, shard_samples
from popout.training.scoring import Scored, score_maps
from popout.training.stages import Stage

logger = logging.getLogger(__name__)


def train_rst(
    data: Url,
    out: Url,
    *,
    preset: str = "paper",
    recipe: Url | None = None,
    network: Url = "default",
    workers: int | None = None,
    address: str | None = None,
    source_options: GivenOptions = None,
    out_options: GivenOptions = None,
    say: Callable[[str], None] | None = None,
    verbose: bool = False,
) -> dict[str, Any]:
    """Grow RST's forest. The same call again continues from the last shard or tree.

    Args:
        data: A folder or URL with `images/` and `masks/`, paired by stem.
        out: Becomes the model's folder.
        preset: The settings to start from: "paper", "trunk" or "quick".
        recipe: A TOML file whose settings replace the preset's.
        network: The network that makes the proposals.
        workers: How many cores to use. By default all.
        address: A Ray cluster, as "HOST:PORT" or "auto"; or "local". By default $RAY_ADDRESS.
        source_options: How `data` is reached, such as {"anonymous": True}.
        out_options: How `out` is reached.
        say: Is called with each line of progress.
        verbose: Report each stage too, on standard error if there is no `say`.

    Returns:
        The contents of the model's `model.json`.
    """
    with forward_logs(say, verbose):
        parent = find_parent(network, out, out_options)
    settings = apply_overrides(recipe, preset_named(PRESETS, preset))
    settings = dataclasses.replace(settings, card=settings.card.built_on(parent))
    features = settings.features
    proposal_network(parent.graph, features)  # It may lack the maps that these features read.

    with (
        TrainingRun.begin("rst", data, out, say, verbose, (source_options, out_options)) as run,
        run.on_ray(address, workers),
    ):
        stages, samples = run.stages, run.samples(settings.data, STORED_SIDE)
        proposer = run.network(parent)
        trunk = proposer if features.kind == "trunk" else None
        logger.info("sampling patches")
        census = stages.run("census", count_windows, samples, features.scales)
        ranges = stages.run("ranges", fit_ranges, samples, features, trunk)
        patches = stages.run(
            "patches",
            sample_patches,
            samples,
            census,
            ranges,
            features,
            trunk,
            settings.patches,
        )
        for kind, count in patches.result["patches"].items():
            if count < (quota := getattr(settings.patches, kind)):
                logger.info(
                    f"short of {kind} patches: the masks hold {count:,}, and the quota is {quota:,}"
                )
        logger.info(f"growing {settings.forest.trees} trees")
        trees = stages.run("trees", grow_trees, patches, settings.forest)
        forest = stages.run("forest", store_forest, trees, ranges)
        logger.info("scoring the validation images")
        scores = stages.run(
            "scores", _score, samples, proposer, forest, features, settings.inference
        )
        return run.publish(
            {
                GRAPH: parent.graph,
                FOREST: (forest.folder / FOREST).read(),
            },
            samples,
            settings,
            "features",
            "inference",
            network=parent.name,
            architecture=parent.config.architecture,
            patches=patches.result["patches"],
            features=patches.result["features"],
            **forest.result,
            validation=scores.result,
        )


def _score(
    folder: Location,
    samples: Stage,
    network: Stage,
    forest: Stage,
    features: Features,
    inference: Inference,
) -> dict[str, dict[str, float]]:
    def predict(file: str) -> Scored:
        graph = (network.folder / GRAPH).read()
        arrays = read_arrays(forest.folder / FOREST)
        model = RstModel(proposal_network(graph, features), arrays, features, inference)
        for _, image, mask in shard_samples(samples.folder / file):
            yield model.detect(image).stages(), mask

    return score_maps(predict, samples)
