"""Small and large jobs and photos, from the shell and from Python.

python -m benchmarks.sizes IMAGES
"""

import argparse
import tarfile
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

import popout
from benchmarks.harness import figure, machine, timed


def enlarge(file: Path, folder: Path) -> None:
    """To 12 megapixels, with grain, so that it is about as many bytes as a phone's JPEG."""
    pixels = np.asarray(Image.open(file).convert("RGB").resize((4000, 3000)))
    grain = np.random.default_rng(0).integers(-6, 7, (3000, 4000, 1), np.int16)
    Image.fromarray((pixels + grain).clip(0, 255).astype(np.uint8)).save(
        folder / file.name, quality=90
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, help="at least 600 small JPEGs")
    files = sorted(parser.parse_args().images.resolve().iterdir())
    figure("Machine", machine())
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        for folder, count in (("30", 30), ("600", 600), ("large", 0)):
            (scratch / folder).mkdir()
            for file in files[:count]:
                (scratch / folder / file.name).symlink_to(file)
        for file in files[:30]:
            enlarge(file, scratch / "large")
        with tarfile.open(scratch / "600.tar", "w", dereference=True) as archive:
            archive.add(scratch / "600", "")

        out = scratch / "out"
        commands = {
            "--help": ["--help"],
            "30 small photos": ["run", scratch / "30", out / "a"],
            "600 small photos": ["run", scratch / "600", out / "b"],
            "600 small photos, on Ray": ["run", scratch / "600", out / "c", "--engine", "ray"],
            "600 small photos in a tar file": ["run", scratch / "600.tar", out / "d"],
            "The 600 again, with nothing to do": ["run", scratch / "600", out / "b"],
            "Their crop windows, from the stored masks": [
                "run",
                scratch / "600",
                out / "b",
                "--crop",
                "1:1",
            ],
            "Their status": ["status", out / "b"],
            "Their report": ["report", out / "b"],
            "30 photos of 12 MP": ["run", scratch / "large", out / "e"],
            "30 photos of 12 MP, with cut-outs": [
                "run",
                scratch / "large",
                out / "f",
                "--write",
                "mask,cutout",
            ],
        }
        for label, arguments in commands.items():
            figure(f"Shell: {label}", f"{timed(*arguments).seconds:.2f} s")

        model = popout.load()
        for label, folder in (("a small photo", "30"), ("a photo of 12 MP", "large")):
            began = time.perf_counter()
            for file in (scratch / folder).iterdir():
                model.predict(file)
            figure(
                f"Python: predict, {label}", f"{(time.perf_counter() - began) / 30 * 1000:.0f} ms"
            )


if __name__ == "__main__":
    main()
