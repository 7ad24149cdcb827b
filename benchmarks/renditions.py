"""A shop's two renditions of 12 MP photos, beside U2-Net and Pillow; one photo; and exports.

python -m benchmarks.renditions IMAGES --u2net u2net.onnx
"""

import argparse
import statistics
import tempfile
from pathlib import Path

from PIL import Image, ImageOps

from benchmarks import u2net
from benchmarks.corners.inputs import Inputs
from benchmarks.harness import figure, machine, timed

RENDITIONS = """
[shop]
canvas = "2000x2000"
background = "white"
format = "jpg"

[thumb]
trim = true
size = 500
format = "webp"
"""


class Peer(u2net.U2Net):
    def write_renditions(self, image: Path, folder: Path) -> None:
        cutout = self.cutout(image)
        subject = cutout.crop(cutout.getchannel("A").point(lambda it: it > 12).getbbox())
        large, canvas = (
            ImageOps.contain(subject, (1700, 1700)),
            Image.new("RGB", (2000,) * 2, "white"),
        )
        canvas.paste(large, (1000 - large.width // 2, 1000 - large.height // 2), large)
        canvas.save(folder / f"{image.name}.jpg", quality=92, subsampling=0)
        ImageOps.contain(large, (500, 500)).save(
            folder / f"{image.name}.webp", quality=85, method=2
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, help="small photos, of which some are enlarged")
    parser.add_argument("--u2net", type=Path, required=True, help="rembg's u2net.onnx")
    parser.add_argument("--count", type=int, default=96)
    options = parser.parse_args()
    files = sorted(options.images.iterdir())
    figure("Machine", machine())
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        large = Inputs(tuple(files), scratch).folder(options.count, "12 MP")
        (scratch / "outputs.toml").write_text(RENDITIONS)

        one = [timed("predict", it, "--cutout", scratch / "one.png").seconds for it in files[:9]]
        figure("`predict` with a cut-out, the median of 9", f"{statistics.median(one):.2f} s")

        wanted = "--write", "none", "--outputs", scratch / "outputs.toml"
        ours = options.count / timed("run", large, scratch / "shop", *wanted).seconds
        peer = Peer(u2net.checked(options.u2net), 1)
        theirs = u2net.rate(peer.write_renditions, sorted(large.iterdir())[:16], scratch / "peer")
        figure("Two renditions of 12 MP, start-up included", f"{ours:.2f}/s: {ours / theirs:.1f}x")
        figure("U2-Net and Pillow, start-up aside", f"{theirs:.2f}/s")

        timed("run", options.images, scratch / "out", "--model", "fast")
        for number, kind in enumerate(("csv", "coco", "coco --polygons", "webdataset")):
            line = "export", scratch / "out", scratch / str(number), "--format", *kind.split()
            figure(f"Export of {len(files):,} rows: {kind}", f"{timed(*line).seconds:.1f} s")


if __name__ == "__main__":
    main()
