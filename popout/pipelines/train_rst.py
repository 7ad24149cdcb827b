"""From images and masks to an RST model's folder."""

import dataclasses
from typing import Any

from popout.models import registry
from popout.models.rst import RstModel, proposal_network
from popout.models.source import find_network
from popout.ops.rst.settings import Features, Inference
from popout.progress import Say
from popout.storage.location import Location, Url, storage_errors
from popout.storage.tables import read_arrays
from popout.training.recipe import apply_overrides, preset_named
from popout.training.rst.patches import count_windows, fit_ranges, sample_patches
from popout.training.rst.recipe import PRESETS
from popout.training.rst.trees import grow_trees, store_forest
from popout.training.run import TrainingRun
from popout.training.samples import STORED_SIDE, shard_samples
from popout.training.scoring import Scored, score_maps
from popout.training.stages import Stage


def train_rst(
    data: Url,
    out: Url,
    *,
    preset: str = "paper",
    recipe: Url | None = None,
    network: Url = "default",
    workers: int | None = None,
    address: str | None = None,
    say: Say = lambda line: None,
) -> dict[str, Any]:
    """Grow a forest on `data`, and make `out` a model that takes its proposals from `network`.

    Returns the model's description. The same call again continues from the last shard or tree.
    """
    parent = find_network(network)
    settings = apply_overrides(recipe, preset_named(PRESETS, preset))
    settings = dataclasses.replace(settings, card=settings.card.built_on(parent))
    features = settings.features
    proposal_network(parent.graph, features)  # It may lack the maps that these features read.
    run = TrainingRun.begin("rst", data, out, say)
    stages = run.stages

    with storage_errors(f"train into {run.out}"), run.on_ray(address, workers):
        samples = run.samples(settings.data, STORED_SIDE)
        proposer = run.network(parent)
        trunk = proposer if features.kind == "trunk" else None
        say("sampling patches")
        census = stages.run("census", count_windows, samples, features.scales, say=say)
        ranges = stages.run("ranges", fit_ranges, samples, features, trunk, say=say)
        patches = stages.run(
            "patches",
            sample_patches,
            samples,
            census,
            ranges,
            features,
            trunk,
            settings.patches,
            say=say,
        )
        for kind, count in patches.result["patches"].items():
            if count < (quota := getattr(settings.patches, kind)):
                say(
                    f"short of {kind} patches: the masks hold {count:,}, and the quota is {quota:,}"
                )
        say(f"growing {settings.forest.trees} trees")
        trees = stages.run("trees", grow_trees, patches, settings.forest, say=say)
        forest = stages.run("forest", store_forest, trees, ranges)
        say("scoring the validation images")
        scores = stages.run(
            "scores", _score, samples, proposer, forest, features, settings.inference, say=say
        )
        return run.publish(
            {
                registry.GRAPH: parent.graph,
                registry.FOREST: (forest.folder / registry.FOREST).read(),
            },
            samples,
            settings,
            "features",
            "inference",
            network=parent.name,
            architecture=parent.architecture,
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
    *,
    say: Say,
) -> dict[str, dict[str, float]]:
    def predict(file: str) -> Scored:
        graph = (network.folder / registry.GRAPH).read()
        arrays = read_arrays(forest.folder / registry.FOREST)
        model = RstModel(proposal_network(graph, features), arrays, features, inference)
        for _, image, mask in shard_samples(samples.folder / file):
            yield model.detect(image).stages(), mask

    return score_maps(predict, samples, say)
