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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--u2net", type=Path, required=True, help="rembg's u2net.onnx")
    parser.add_argument("--model", default="default")
    parser.add_argument("--sample", type=int, default=200, help="images of each set for U2-Net")
    parser.add_argument("--record", action="store_true", help="put the figures in the model's card")
    options = parser.parse_args()
    figure("Machine", machine())
    test_sets, rates = {}, {}
    with tempfile.TemporaryDirectory() as scratch:
        for name in ("DUTS-TE", "ECSSD"):
            images, masks, out = (
                options.data / name / "images",
                options.data / name / "masks",
                Path(scratch, name),
            )
            files = sorted(images.iterdir())
            timing = timed("run", images, out, "--model", options.model, watch=True)
            rates[name] = len(files) / timing.seconds
            figure(
                f"{name}: popout run, {len(files):,} images",
                f"{timing.seconds:.1f} s, {rates[name]:.1f}/s",
            )
            figure(
                f"{name}: a worker's peak memory, by fifths of the run",
                by_fifths(timing.worker_megabytes),
            )

            sample, theirs = (
                random.Random(0).sample(files, min(options.sample, len(files))),
                out / "u2net",
            )
            baseline = u2net.rate(options.u2net, sample, theirs, available_cores(), parallel=True)
            threaded = u2net.rate(
                options.u2net, sample[:30], theirs, available_cores(), parallel=False
            )
            figure(
                f"{name}: U2-Net, an image a core; all cores on each",
                f"{baseline:.2f}/s; {threaded:.2f}/s",
            )
            figure(
                f"{name}: popout against the faster",
                f"{rates[name] / max(baseline, threaded):.1f}x",
            )

            (out / "sample").mkdir()
            for file in sample:
                (out / "sample" / f"{file.name}.png").symlink_to(out / "masks" / f"{file.name}.png")
            labels = (
                "popout, whole set",
                f"popout, {len(sample)} images",
                "U2-Net, the same images",
            )
            for label, scored in zip(
                labels, popout.evaluate([out, out / "sample", theirs], masks), strict=True
            ):
                scores = scored.tally.scores()
                test_sets.setdefault(name, {"images": scored.tally.images, **scores})
                figure(
                    f"{name}: max_f_pr / S / MAE, {label}",
                    "{max_f_pr:.4f} / {s_measure:.4f} / {mae:.4f}".format(**scores),
                )

        seconds = [
            timed("run", file, Path(scratch, file.name), "--model", options.model).seconds
            for file in files[:9]
        ]
        figure("One photo from the shell, median of 9", f"{statistics.median(seconds):.2f} s")

    if options.record:
        folder = registry.find(options.model)
        speed = {"rate": round(rates["DUTS-TE"], 1), "machine": machine()}
        description = folder.description | {"test_sets": test_sets, "speed": speed}
        (folder.path / registry.DESCRIPTION).write_text(json.dumps(description, indent=2) + "\n")
        (folder.path / registry.CARD).write_text(render_card(description))


if __name__ == "__main__":
    main()
