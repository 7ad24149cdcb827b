"""popout beside U2-Net: throughput, memory and scores, in one run.

python -m benchmarks.main_job DATA --u2net u2net.onnx

DATA holds DUTS-TE and ECSSD, each with images/ and masks/. DUTS-TR there calibrates U2-Net's int8.
"""

import argparse
import json
import random
import shlex
import tempfile
from pathlib import Path

import popout
from benchmarks import u2net
from benchmarks.harness import by_fifths, figure, machine, timed
from popout.executors.cores import available_cores
from popout.models import registry
from popout.models.card import render_card
from popout.models.config import CARD, CONFIG

PEERS = Path(__file__).with_name("peers.json")
ESCALATED = Path(__file__).with_name("escalated.json")
SCORES = "{max_f_pr:.4f} / {s_measure:.4f} / {mae:.4f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--u2net", type=Path, required=True, help="rembg's u2net.onnx")
    parser.add_argument(
        "--model",
        action="append",
        help='may be repeated, and have options: "default --escalate best" [default: default]',
    )
    parser.add_argument("--sample", type=int, default=200, help="images of each set for U2-Net")
    parser.add_argument(
        "--record", action="store_true", help="put the figures in the models' cards"
    )
    options = parser.parse_args()
    figure("Machine", machine())
    models = options.model or ["default"]
    test_sets, rates, peers = {model: {} for model in models}, {}, {}
    graph = u2net.checked(options.u2net)
    int8 = u2net.in_int8(graph, sorted((options.data / "DUTS-TR/images").iterdir())[::700])
    with tempfile.TemporaryDirectory() as scratch:
        for name in ("DUTS-TE", "ECSSD"):
            images, masks = options.data / name / "images", options.data / name / "masks"
            files, theirs = sorted(images.iterdir()), Path(scratch, name, "u2net")
            sample = random.Random(0).sample(files, min(options.sample, len(files)))
            peers[name] = _baselines(name, graph, int8, sample, theirs, masks)
            for number, model in enumerate(models):
                out, label = Path(scratch, name, str(number)), f"{name}, {Path(model).name}"
                choice = ["--model", *shlex.split(model)]
                timed("run", files[0], out / "first", *choice)  # It compiles once.
                timing = timed("run", images, out / "all", *choice, watch=True)
                rate = rates[name, model] = len(files) / timing.seconds
                ratios = (
                    f"{rate / peer['rate']:.1f}x {kind}" for kind, peer in peers[name].items()
                )
                figure(
                    f"{label}: {len(files):,} images",
                    f"{timing.seconds:.1f} s, {rate:.1f}/s; {', '.join(ratios)}",
                )
                figure(
                    f"{label}: a worker's peak memory, by fifths",
                    by_fifths(timing.worker_megabytes),
                )
                (out / "sample").mkdir()
                for file in sample:
                    (out / "sample" / f"{file.name}.png").symlink_to(
                        out / "all/masks" / f"{file.name}.png"
                    )
                test_sets[model][name] = _score(label, out / "all", masks)
                _score(label, out / "sample", masks)

    if not options.record:
        return
    PEERS.write_text(json.dumps(peers["DUTS-TE"], indent=2) + "\n")
    for model in models:
        rate = rates["DUTS-TE", model]
        if "--escalate" in model:
            score = round(test_sets[model]["DUTS-TE"]["s_measure"], 4)
            point = {model: {"rate": round(rate, 1), "s_measure": score}}
            ESCALATED.write_text(json.dumps(point, indent=2) + "\n")
            continue
        folder = registry.find(model)
        seconds = round(available_cores() / rate, 4)
        speed = {"rate": round(rate, 1), "seconds": seconds, "machine": machine()}
        description = folder.config.document | {"test_sets": test_sets[model], "speed": speed}
        (folder.path / CONFIG).write_text(json.dumps(description, indent=2) + "\n")
        (folder.path / CARD).write_text(render_card(description))


def _baselines(
    name: str, graph: bytes, int8: bytes, sample: list[Path], out: Path, masks: Path
) -> dict[str, dict[str, float]]:
    """U2-Net's rate and S-measure in each precision. Each gets the faster of two ways to run."""
    cores, found = available_cores(), {}
    ways = {
        "U2-Net": {
            "all cores on each image": (u2net.U2Net(graph, cores), 1),
            "an image to each core": (u2net.U2Net(graph, 1), cores),
        },
        "U2-Net in int8": {
            "onnxruntime": (u2net.U2Net(int8, 1), cores),
            "OpenVINO": (u2net.U2NetInOpenVino(int8), cores),
        },
    }
    for peer, networks in ways.items():
        rates = []
        for (way, (network, at_once)), images in zip(
            networks.items(), (sample[:20], sample), strict=True
        ):
            rates.append(u2net.rate(network.write_map, images, out, at_once))
            figure(f"{name}, {peer}: {way}", f"{rates[-1]:.2f}/s")
        score = _score(f"{name}, {peer}", out, masks)["s_measure"]
        found[peer] = {"rate": round(max(rates), 2), "s_measure": round(score, 4)}
    return found


def _score(label: str, maps: Path, masks: Path) -> dict[str, float]:
    tally = popout.evaluate(maps, masks)[0].metrics
    figure(f"{label}: max_f_pr / S / MAE of {tally.images:,}", SCORES.format(**tally.scores()))
    return {"images": tally.images, **tally.scores()}


if __name__ == "__main__":
    main()
