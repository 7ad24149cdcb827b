"""The baseline: U2-Net in onnxruntime, float32 at 320 px, from a file to a PNG.

python -m benchmarks.u2net u2net.onnx IMAGES OUT
"""

import hashlib
import os
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from popout.ops.arrays import Array, Grey, Pixels

MD5 = "60024c5c889badc19c04ad937298a77b"
"""Of the `u2net.onnx` that rembg uses."""
SIDE = (320, 320)
CORES = len(os.sched_getaffinity(0))


def checked(weights: Path) -> bytes:
    graph = weights.read_bytes()
    if hashlib.md5(graph, usedforsecurity=False).hexdigest() != MD5:
        raise SystemExit(f"{weights} is not rembg's u2net.onnx: its MD5 should be {MD5}.")
    return graph


class U2Net:
    def __init__(self, graph: bytes | str, threads: int) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])

    def write_map(self, image: Path, folder: Path) -> None:
        pixels = cv2.imread(str(image), cv2.IMREAD_COLOR_RGB)
        levels = self._levels(cv2.resize(pixels, SIDE, interpolation=cv2.INTER_AREA))
        cv2.imwrite(str(folder / f"{image.name}.png"), cv2.resize(levels, pixels.shape[1::-1]))

    def write_cutout(self, image: Path, folder: Path) -> None:
        self.cutout(image).save(folder / f"{image.name}.png")

    def cutout(self, image: Path) -> Image.Image:
        """With Pillow at its defaults, and no matting."""
        photo = ImageOps.exif_transpose(Image.open(image)).convert("RGBA")
        levels = self._levels(np.asarray(photo.convert("RGB").resize(SIDE)))
        mask, clear = Image.fromarray(levels).resize(photo.size), Image.new("RGBA", photo.size)
        return Image.composite(photo, clear, mask)

    def _levels(self, square: Pixels) -> Grey:
        return cv2.normalize(self._run(_scaled(square)), None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)

    def _run(self, scaled: Array) -> Array:
        feed = {self._session.get_inputs()[0].name: scaled}
        return self._session.run([self._session.get_outputs()[0].name], feed)[0][0, 0]


class U2NetInOpenVino(U2Net):
    def __init__(self, graph: bytes) -> None:
        from popout.backends.openvino import openvino

        core, streams = openvino.Core(), {"NUM_STREAMS": CORES, "INFERENCE_NUM_THREADS": CORES}
        self._compiled = core.compile_model(core.read_model(graph), "CPU", streams)

    def _run(self, scaled: Array) -> Array:
        return self._compiled.create_infer_request().infer([scaled])[0][0, 0]


def _scaled(square: Pixels) -> Array:
    scaled = (square / max(square.max(), 1) - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    return scaled.transpose(2, 0, 1)[None].astype(np.float32)


def in_int8(graph: bytes, images: list[Path]) -> bytes:
    """Static int8 with a scale for each channel of weights, calibrated on these images."""
    import onnx
    from onnxruntime import quantization, set_default_logger_severity

    set_default_logger_severity(3)  # It would name each unused constant.
    model = onnx.version_converter.convert_version(onnx.load_from_string(graph), 13)
    del model.graph.output[1:]  # The side outputs, which only training needs.
    squares = (cv2.resize(cv2.imread(str(file), cv2.IMREAD_COLOR_RGB), SIDE) for file in images)

    class Reader(quantization.CalibrationDataReader):
        def get_next(self) -> dict[str, Array] | None:
            return next(({model.graph.input[0].name: _scaled(square)} for square in squares), None)

    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, whole := Path(folder, "float32.onnx"))
        quantization.quantize_static(
            whole,
            file := Path(folder, "int8.onnx"),
            Reader(),
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
        )
        return file.read_bytes()


def rate(
    write: Callable[[Path, Path], None], images: list[Path], folder: Path, at_once: int = CORES
) -> float:
    """Images a second, start-up aside."""
    folder.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(at_once) as pool:
        list(pool.map(lambda image: write(image, folder), images[:at_once]))
        began = time.perf_counter()
        list(pool.map(lambda image: write(image, folder), images))
    return len(images) / (time.perf_counter() - began)


if __name__ == "__main__":
    network, out = U2Net(sys.argv[1], CORES), Path(sys.argv[3])
    out.mkdir(exist_ok=True)
    for file in Path(sys.argv[2]).iterdir():
        network.write_map(file, out)
