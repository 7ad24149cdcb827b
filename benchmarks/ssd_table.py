"""Table 1 of the SSD paper: trains every row, and scores it on ECSSD beside the published value.

python -m benchmarks.ssd_table DATA OUT

DATA holds DUTS-TR and ECSSD, each with images/ and masks/. The rows share their stages in OUT, and
the same command again continues. With `--model`, it scores those models and trains nothing.
"""

import argparse
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

import popout
from benchmarks.harness import print_markdown
from benchmarks.sets import Samples, on_every_core
from popout.executors.cluster import ray_session
from popout.models import registry
from popout.models.config import CONFIG, GRAPH
from popout.ops.image import working_copy
from popout.ops.metrics import MetricAccumulator
from popout.ops.ssd.hierarchy import Hierarchy
from popout.ops.ssd.settings import WORKING_SIDE
from popout.ops.ssd.shapes import average, encode
from popout.training.scoring import Scored, accumulate_scores, total_scores

RESNET = 'backbone = "resnet18.a1_in1k"\n'
ROWS = {  # The preset, its [network], and the paper's max_f_pr on ECSSD.
    "BIN": ("bin", "", ".619"),
    "DIC": ("dic", "", ".789"),
    "FCN": ("fcn", "", ".778"),
    "m = 8": ("ssd", "side = 8", ".844"),
    "m = 16, alpha = 2": ("ssd", "", ".853"),
    "m = 24": ("ssd", "side = 24", ".842"),
    "m = 32": ("ssd", "side = 32", ".828"),
    "alpha = 1.5": ("ssd", "alpha = 1.5", ".832"),
    "alpha = 3": ("ssd", "alpha = 3", ".831"),
    "Fine branch alone": ("fine", "", ""),
    "ResNet-18, alpha = 1.5": ("ssd", RESNET + "alpha = 1.5", ".832"),
    "ResNet-18, alpha = 2": ("ssd", RESNET, ".853"),
    "ResNet-18, alpha = 3": ("ssd", RESNET + "alpha = 3", ".831"),
    "ResNet-18, fine branch alone": ("fine", RESNET, ""),
}
BUDGET = "[patches]\ncount = 100000\n[training]\nepochs = 2\n"
"""The paper's number of patches, and the same schedule for every row."""
TEST_PATCHES = 10
"""Of each image: 10,000 on ECSSD."""


def train_rows(data: Path, out: Path) -> dict[str, Path]:
    credit = (Path(__file__).parents[1] / "recipes/default.toml").read_text()
    folders = {name: out / "rows" / str(number) for number, name in enumerate(ROWS)}
    with ray_session():
        for name, (preset, network, _) in ROWS.items():
            if (folders[name] / CONFIG).exists():
                continue
            print(f"training {name}", file=sys.stderr, flush=True)
            folders[name].mkdir(parents=True, exist_ok=True)
            (recipe := folders[name] / "recipe.toml").write_text(
                f"{credit}{BUDGET}[network]\n{network}"
            )
            model = popout.train_ssd(data, out, preset=preset, recipe=recipe)
            for file in (*model["files"], CONFIG):
                (out / file).replace(folders[name] / file)
    return folders


def score(
    folders: dict[str, Path | str], samples: Samples
) -> tuple[dict[str, MetricAccumulator], dict[str, list[float]]]:
    """Each model's maps and patch errors. They share whatever proposals and trunks they can."""
    found = {name: registry.find(folder) for name, folder in folders.items()}
    models = {name: popout.load(folder) for name, folder in folders.items()}
    errors = defaultdict(list)

    def scored() -> Scored:
        for image, mask in samples:
            pixels, truth = (working_copy(layer, WORKING_SIDE) for layer in (image, mask))
            maps, proposals, tokens = {}, {}, {}
            for name, model in models.items():
                recipe = found[name].config.recipe
                key = str(recipe["search"]), recipe["network"]["output"] == "fcn"
                if key not in proposals:
                    proposals[key] = model.proposals(pixels)
                trunk = found[name].config.document["files"].get(GRAPH)
                if trunk not in tokens:
                    tokens[trunk] = model.tokens(image)
                every, used = proposals[key], recipe["inference"]["boxes"]
                drawn = np.random.default_rng(len(every)).choice(every, TEST_PATCHES)
                shapes = model.shapes(tokens[trunk], pixels, np.concatenate([drawn, every[:used]]))
                labels = encode(truth, drawn, shapes.shape[1]) / 255
                errors[name].append(np.abs(shapes[:TEST_PATCHES] - labels).mean())
                maps[name] = average(shapes[TEST_PATCHES:], every[:used], *truth.shape)
                if model.fusion is not None:
                    maps[f"{name}, refined"] = Hierarchy(pixels).refine(maps[name], model.fusion)
            yield maps, mask

    return accumulate_scores(scored()), dict(errors)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path, nargs="?")
    parser.add_argument("--model", action="append", default=[], help="may be repeated")
    options = parser.parse_args()
    if bool(options.out) == bool(options.model):
        parser.error("give either OUT or --model")
    folders = {name: name for name in options.model} or train_rows(
        options.data / "DUTS-TR", options.out
    )
    tallies, errors = zip(
        *on_every_core(lambda samples: score(folders, samples), options.data / "ECSSD"), strict=True
    )
    rows = [["", "`max_f_pr`", "The paper", "S", "MAE", "Patch MAE"]]
    for name, scores in total_scores(list(tallies)).items():
        own = [error for part in errors for error in part.get(name, [])]
        rows.append(
            [
                name,
                f"{scores['max_f_pr']:.4f}",
                ROWS[name][2] if name in ROWS else "",
                f"{scores['s_measure']:.4f}",
                f"{scores['mae']:.4f}",
                f"{np.mean(own):.4f}" if own else "",
            ]
        )
    print_markdown(rows)


if __name__ == "__main__":
    main()
