"""The baseline: U2-Net in onnxruntime, float32 at 320 px, from a file to a PNG."""

import hashlib
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import onnxruntime

MD5 = "60024c5c889badc19c04ad937298a77b"
"""Of the `u2net.onnx` that rembg uses."""


class U2Net:
    def __init__(self, weights: Path, threads: int) -> None:
        graph = weights.read_bytes()
        if hashlib.md5(graph, usedforsecurity=False).hexdigest() != MD5:
            raise SystemExit(f"{weights} is not rembg's u2net.onnx: its MD5 should be {MD5}.")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])

    def write_map(self, image: Path, folder: Path) -> None:
        pixels = cv2.imread(str(image), cv2.IMREAD_COLOR_RGB)
        square = cv2.resize(pixels, (320, 320), interpolation=cv2.INTER_AREA)
        scaled = (square / max(square.max(), 1) - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
        feed = {
            self._session.get_inputs()[0].name: scaled.transpose(2, 0, 1)[None].astype(np.float32)
        }
        saliency = self._session.run([self._session.get_outputs()[0].name], feed)[0][0, 0]
        levels = cv2.normalize(saliency, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
        cv2.imwrite(str(folder / f"{image.name}.png"), cv2.resize(levels, pixels.shape[1::-1]))


def rate(weights: Path, images: list[Path], folder: Path, cores: int, parallel: bool) -> float:
    """Images a second on all cores, start-up aside: an image to each core, or all cores on each."""
    folder.mkdir(parents=True, exist_ok=True)
    network = U2Net(weights, 1 if parallel else cores)
    with ThreadPoolExecutor(cores if parallel else 1) as pool:
        list(pool.map(lambda image: network.write_map(image, folder), images[:cores]))
        began = time.perf_counter()
        list(pool.map(lambda image: network.write_map(image, folder), images))
    return len(images) / (time.perf_counter() - began)
