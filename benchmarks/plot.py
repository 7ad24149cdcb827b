"""Accuracy against speed, from what `main_job --record` stored.

python -m benchmarks.plot docs/accuracy-speed.png
"""

import json
import sys

from matplotlib.figure import Figure

from benchmarks.main_job import ESCALATED, PEERS
from popout.models import registry

PUBLISHED = {"InSPyReNet, Swin-B": 0.931, "TRACER-TE2": 0.891, "U2-Net": 0.861}
"""S on all of DUTS-TE, from their papers."""


def main(file: str) -> None:
    figure = Figure(figsize=(8, 4.6), layout="constrained")
    axes = figure.subplots()
    ours = {
        name: (description["speed"]["rate"], description["test_sets"]["DUTS-TE"]["s_measure"])
        for name in registry.shipped_names()
        for description in [registry.find(name).config.document]
    }
    escalated, peers = (
        {name: (it["rate"], it["s_measure"]) for name, it in json.loads(file.read_text()).items()}
        for file in (ESCALATED, PEERS)
    )
    ours |= escalated
    for label, points, style in (("popout", ours, "o"), ("Peers, on a sample", peers, "s")):
        axes.plot(*zip(*points.values(), strict=True), style, label=label)
        for name, point in points.items():
            axes.annotate(name, point, (0, 7), textcoords="offset points", ha="center", size=9)
    for name, score in PUBLISHED.items():
        axes.axhline(score, color="grey", linestyle=":", linewidth=1)
        axes.text(400, score + 0.0007, f"{name}, as published", color="grey", ha="right", size=8)
    axes.set(xscale="log", xlim=(2, 420), ylabel="S-measure on DUTS-TE")
    axes.set_xticks([2, 5, 10, 20, 50, 100, 200], ["2", "5", "10", "20", "50", "100", "200"])
    axes.set_xlabel(
        f"Images a second on {registry.find('default').config.document['speed']['machine']}"
    )
    axes.legend(loc="center left")
    figure.savefig(file, dpi=110)


if __name__ == "__main__":
    main(sys.argv[1])
