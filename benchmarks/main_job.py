"""popout beside U2-Net: throughput, memory and scores, in one run.

python -m benchmarks.main_job DATA --u2net u2net.onnx

DATA holds DUTS-TE and ECSSD, each with images/ and masks/.
"""

import argparse
import json
import random
import statistics
import tempfile
from pathlib import Path

import popout
from benchmarks import u2net
from benchmarks.harness import by_fifths, figure, machine, timed
from popout.models import registry
from popout.models.card import render_card
from popout.runtime.cores import available_cores

SCORES = "{max_f_pr:.4f} / {s_measure:.4f} / {mae:.4f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--u2net", type=Path, required=True, help="rembg's u2net.onnx")
    parser.add_argument("--model", action="append", help="may be repeated [default: default]")
    parser.add_argument("--sample", type=int, default=200, help="images of each set for U2-Net")
    parser.add_argument(
        "--record", action="store_true", help="put the figures in the models' cards"
    )
    options = parser.parse_args()
    figure("Machine", machine())
    models = options.model or ["default"]
    test_sets, rates = {model: {} for model in models}, {}
    with tempfile.TemporaryDirectory() as scratch:
        for name in ("DUTS-TE", "ECSSD"):
            images, masks = options.data / name / "images", options.data / name / "masks"
            files, theirs = sorted(images.iterdir()), Path(scratch, name, "u2net")
            sample = random.Random(0).sample(files, min(options.sample, len(files)))
            baseline = _baseline(name, options.u2net, sample, theirs, masks)
            for number, model in enumerate(models):
                out, label = Path(scratch, name, str(number)), f"{name}, {Path(model).name}"
                timed("run", files[0], out / "first", "--model", model)  # numba compiles once.
                timing = timed("run", images, out / "all", "--model", model, watch=True)
                rate = rates[name, model] = len(files) / timing.seconds
                figure(
                    f"{label}: {len(files):,} images",
                    f"{timing.seconds:.1f} s, {rate:.1f}/s, {rate / baseline:.1f}x",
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

        for number, model in enumerate(models):
            seconds = [
                timed("run", file, Path(scratch, str(number), file.name), "--model", model).seconds
                for file in files[:9]
            ]
            figure(
                f"{Path(model).name}: one photo from the shell, median of 9",
                f"{statistics.median(seconds):.2f} s",
            )

    for model in models if options.record else []:
        folder = registry.find(model)
        speed = {"rate": round(rates["DUTS-TE", model], 1), "machine": machine()}
        description = folder.description | {"test_sets": test_sets[model], "speed": speed}
        (folder.path / registry.DESCRIPTION).write_text(json.dumps(description, indent=2) + "\n")
        (folder.path / registry.CARD).write_text(render_card(description))


def _baseline(name: str, weights: Path, sample: list[Path], out: Path, masks: Path) -> float:
    """U2-Net's rate, the faster of two ways to use the cores."""
    parallel = u2net.rate(weights, sample, out, available_cores(), parallel=True)
    threaded = u2net.rate(weights, sample[:30], out, available_cores(), parallel=False)
    figure(
        f"{name}, U2-Net: an image a core; all cores on each", f"{parallel:.2f}/s; {threaded:.2f}/s"
    )
    _score(f"{name}, U2-Net", out, masks)
    return max(parallel, threaded)


def _score(label: str, maps: Path, masks: Path) -> dict[str, float]:
    tally = popout.evaluate(maps, masks)[0].tally
    figure(f"{label}: max_f_pr / S / MAE of {tally.images:,}", SCORES.format(**tally.scores()))
    return {"images": tally.images, **tally.scores()}


if __name__ == "__main__":
    main()
