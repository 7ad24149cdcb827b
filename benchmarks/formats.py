"""The time and the memory of one large photo in each format, beside the memory reserved for it.

python -m benchmarks.formats PHOTO [--megapixels N] [--only NAME ...]
"""

import argparse
import io
import math
import multiprocessing
import re
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import imagecodecs
import numpy as np
import pillow_heif
import tifffile
from PIL import Image
from psd_tools import PSDImage

from benchmarks.harness import figure, machine, print_markdown
from popout.models import registry
from popout.ops.photo import Photo
from popout.outputs.registry import requested_outputs
from popout.processor.image import ImageProcessor
from popout.processor.limits import memory_needed
from popout.processor.pool import Request


def _saved(save: Callable[[io.BytesIO], object]) -> bytes:
    save(file := io.BytesIO())
    return file.getvalue()


def _pillow(kind: str, mode: str = "RGB", **options: object) -> Callable[[Image.Image], bytes]:
    return lambda image: _saved(lambda file: image.convert(mode).save(file, kind, **options))


def _deep(image: Image.Image) -> np.ndarray:
    return np.asarray(image) * np.uint16(257)


def _heic(image: Image.Image) -> bytes:
    options = {"quality": 40, "enc_params": {"preset": "ultrafast"}}
    return _saved(lambda file: pillow_heif.from_pillow(image).save(file, **options))


FORMATS: dict[str, Callable[[Image.Image], bytes]] = {
    "JPEG": _pillow("JPEG", quality=90),
    "JPEG, progressive": _pillow("JPEG", quality=90, progressive=True, subsampling=0),
    "JPEG, CMYK": _pillow("JPEG", "CMYK", quality=90),
    "PNG": _pillow("PNG", compress_level=1),
    "PNG, with alpha": _pillow("PNG", "RGBA", compress_level=1),
    "PNG, 16 bits": lambda image: bytes(imagecodecs.png_encode(_deep(image), level=1)),
    "TIFF": _pillow("TIFF"),
    "TIFF, LZW": _pillow("TIFF", compression="tiff_lzw"),
    "TIFF, 16 bits": lambda image: _saved(lambda file: tifffile.imwrite(file, _deep(image))),
    "WebP": _pillow("WEBP", method=0),
    "HEIC": _heic,
    "AVIF": _pillow("AVIF", speed=10),
    "JPEG XL": lambda it: bytes(imagecodecs.jpegxl_encode(np.asarray(it), distance=1, effort=3)),
    "PSD": lambda image: _saved(PSDImage.frompil(image).save),
}


def _kilobytes(field: str) -> int:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def measure(file: Path, small: Path, write: str) -> str:
    """Process a file as a sandbox does. Gives the seconds, and the MB used and reserved."""
    process, outputs = (
        ImageProcessor(registry.find("default"), 1e4, False),
        requested_outputs(write),
    )
    process(Request(small.read_bytes(), small.name, outputs))
    data = file.read_bytes()
    reserved = memory_needed(Photo(data), "cutout" in write) - 2 * len(data)
    Path("/proc/self/clear_refs").write_text("5")  # It resets the peak.
    before, began = _kilobytes("VmRSS"), time.perf_counter()
    process(Request(data, "", outputs))
    seconds, used = time.perf_counter() - began, (_kilobytes("VmHWM") - before) * 1024
    return f"{seconds:.2f} s, {used / 1e6:.0f} of {reserved / 1e6:.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", type=Path)
    parser.add_argument("--megapixels", type=float, default=24)
    parser.add_argument("--only", nargs="+", choices=FORMATS, default=FORMATS)
    options = parser.parse_args()
    figure("Machine", machine())
    height = round(math.sqrt(options.megapixels * 1e6 / 1.5))
    enlarged = Image.open(options.photo).convert("RGB").resize((height * 3 // 2, height))
    grain = np.random.default_rng(0).integers(0, 17, (height, enlarged.width, 1), np.uint8)
    image = Image.fromarray(np.minimum(enlarged, 239) + grain)
    rows = [[f"{options.megapixels:g} MP", "A mask", "A mask and a cut-out"]]
    fresh = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as scratch, fresh:
        for name in options.only:
            (file := Path(scratch, "photo")).write_bytes(FORMATS[name](image))
            jobs = (
                fresh.submit(measure, file, options.photo, it) for it in ("mask", "mask,cutout")
            )
            rows.append([name, *(job.result() for job in jobs)])
    print_markdown(rows)


if __name__ == "__main__":
    main()
