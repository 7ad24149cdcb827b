"""Labels for the face head: maps of the faces that a detector finds, and close views of them."""

import cv2
import numpy as np

from popout.ops.arrays import Array, Grey, Pixels
from popout.ops.geometry import Layout
from popout.ops.image import shrink_to

_LEAST_SCORE = 0.55
"""Low enough for many faces of dogs and monkeys. Below it, most finds are not faces."""
_SIDE = 480
"""YuNet finds faces of about 10 to 300 pixels."""


class FaceDetector:
    """YuNet (Wu et al., 2023) in OpenCV, from the bytes of its ONNX file. For one thread."""

    def __init__(self, graph: bytes, least_score: float = _LEAST_SCORE) -> None:
        weights, no_config = np.frombuffer(graph, np.uint8), np.empty(0, np.uint8)
        log = cv2.utils.logging  # It would warn that the default target cannot be chosen.
        level = log.setLogLevel(log.LOG_LEVEL_ERROR)
        try:
            self._detector = cv2.FaceDetectorYN.create(
                "onnx", weights, no_config, (_SIDE, _SIDE), least_score
            )
        finally:
            log.setLogLevel(level)

    def boxes(self, image: Pixels) -> Array:
        """Find an image's faces, as rows of x, y, width and height."""
        small = cv2.cvtColor(shrink_to(image, _SIDE), cv2.COLOR_RGB2BGR)
        self._detector.setInputSize(small.shape[1::-1])
        found = self._detector.detect(small)[1]
        return np.empty((0, 4)) if found is None else found[:, :4] * len(image) / len(small)

    def __call__(self, image: Pixels) -> Grey:
        """Map an image's faces, at any size. Each is the ellipse inside its box."""
        small = shrink_to(image, _SIDE)
        faces = np.zeros(small.shape[:2], np.uint8)
        for x, y, width, height in self.boxes(small).tolist():
            cv2.ellipse(faces, ((x + width / 2, y + height / 2), (width, height), 0), (255,), -1)
        return faces


def close_up(faces: Grey, rng: np.random.Generator) -> tuple[slice, slice]:
    """Choose a window round the largest face, as in a head shot. Without one, it is everything."""
    if not (boxes := Layout(faces).objects):
        return np.s_[:, :]
    left, top, right, bottom = boxes[0]
    x0, y0, x1, y1 = (rng.uniform(0.1, 1.3, 4) * max(bottom - top, 32)).astype(int).tolist()
    return np.s_[max(0, top - y0) : bottom + y1, max(0, left - x0) : right + x1]
