"""What each stage of RST adds, with the propagation's beta from 0 to 1 (the paper's Fig. 9).

python -m benchmarks.rst_ablation DATA/ECSSD --model rst
"""

import argparse
from pathlib import Path

import popout
from benchmarks.harness import print_markdown
from benchmarks.sets import Samples, on_every_core
from popout.models.card import STAGES
from popout.training.scoring import Scored, accumulate_scores, total_scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with images/ and masks/")
    parser.add_argument("--model", default="rst")
    options = parser.parse_args()

    def ablate(samples: Samples) -> Scored:
        model = popout.load(options.model)
        for image, mask in samples:
            found = model.detect(image)
            maps = {
                "network": found.proposed(),
                "unranked": found.unranked(),
                "ranked": found.ranked,
            }
            for beta in (0, 0.2, 0.4, 0.6, 0.8, 1):
                maps[f"Propagated, beta = {beta}"] = found.propagated(beta)
            yield maps | {"final": found.final()}, mask

    scores = total_scores(
        on_every_core(lambda samples: accumulate_scores(ablate(samples)), options.data)
    )
    measures = {"`max_f_pr`": "max_f_pr", "AUC": "auc", "S": "s_measure", "MAE": "mae"}
    rows = [
        [STAGES.get(name, name), *(f"{values[key]:.4f}" for key in measures.values())]
        for name, values in scores.items()
    ]
    print_markdown([["", *measures], *rows])


if __name__ == "__main__":
    main()
