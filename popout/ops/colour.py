"""Colour that a file states by code points (CICP, ITU-T H.273) or by gamma, converted to sRGB."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Self

import cv2
import numpy as np

from popout.ops.arrays import Array, Pixels

Chromaticities = tuple[float, ...]
"""x and y of white, red, green and blue."""
Transfer = Literal["srgb", "pq", "hlg"] | float
"""A named curve, or the power that makes samples linear."""

_D65, _C = (0.3127, 0.329), (0.31, 0.316)
_P3 = (0.68, 0.32, 0.265, 0.69, 0.15, 0.06)
SRGB: Chromaticities = (*_D65, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06)
_PRIMARIES = {
    4: (*_C, 0.67, 0.33, 0.21, 0.71, 0.14, 0.08),
    5: (*_D65, 0.64, 0.33, 0.29, 0.6, 0.15, 0.06),
    **dict.fromkeys((6, 7), (*_D65, 0.63, 0.34, 0.31, 0.595, 0.155, 0.07)),
    8: (*_C, 0.681, 0.319, 0.243, 0.692, 0.145, 0.049),
    9: (*_D65, 0.708, 0.292, 0.17, 0.797, 0.131, 0.046),
    11: (0.314, 0.351, *_P3),
    12: (*_D65, *_P3),
    22: (*_D65, 0.63, 0.34, 0.295, 0.605, 0.155, 0.077),
}
_TRANSFERS: dict[int, Transfer] = {4: 2.2, 5: 2.8, 8: 1.0, 16: "pq", 17: 2.6, 18: "hlg"}
"""Viewers show the curves of video cameras, such as BT.709's, as sRGB."""
_BRADFORD = np.array(
    [[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]]
)
_BT2020_LUMINANCE = np.array([[0.2627], [0.678], [0.0593]], np.float32)
_WHITE_NITS = 203
"""How bright a sheet of paper is in HDR (ITU-R BT.2408)."""
_HLG_PEAK_NITS = 1000
_KNEE = 0.5
"""Light up to this share of paper's is shown as it is. The rest makes room for highlights."""
_STEPS = 2**14 - 1


@dataclass(frozen=True)
class Encoding:
    """How samples stand for light."""

    primaries: Chromaticities = SRGB
    transfer: Transfer = "srgb"
    full_range: bool = True

    @classmethod
    def from_cicp(cls, primaries: int, transfer: int, full_range: bool = True) -> Self:
        """Look up the code points. One that is unknown or unspecified means sRGB's."""
        return cls(_PRIMARIES.get(primaries, SRGB), _TRANSFERS.get(transfer, "srgb"), full_range)

    @property
    def is_srgb(self) -> bool:
        """Whether it differs from sRGB by no more than the rounding of those who write files."""
        power = 2.2 if self.transfer == "srgb" else self.transfer
        return (
            self.full_range
            and not isinstance(power, str)
            and abs(power / 2.2 - 1) < 0.05
            and (self.primaries == SRGB or np.allclose(self.primaries, SRGB, atol=0.002))
        )

    @property
    def is_hdr(self) -> bool:
        return self.transfer in ("pq", "hlg")

    def converter(self, thumbnail: Array, white: float) -> Callable[[Array], Pixels]:
        """Make the function from grey or RGB samples, in 0 to `white`, to 8-bit sRGB.

        HDR is tone mapped to fit the brightest parts of `thumbnail`, a sample of the whole image.
        """
        is_coded = thumbnail.dtype.kind == "u" and white < 2**16
        table = self._linear(np.arange(white + 1) / white).astype(np.float32) if is_coded else None
        matrix = _to_srgb_matrix(self.primaries)

        def light(samples: Array) -> Array:
            if table is None:
                linear = self._linear(samples / white).astype(np.float32)
            else:
                linear = table.take(samples, mode="clip")
            is_grey = linear.shape[2] == 1
            if self.transfer == "hlg":  # The display's gamma, which is 1.2 at this peak.
                luminance = linear if is_grey else linear @ _BT2020_LUMINANCE
                linear *= luminance**0.2 * (_HLG_PEAK_NITS / _WHITE_NITS)
            return linear if is_grey else cv2.transform(linear, matrix)

        peak = float(np.quantile(_brightest(light(thumbnail)), 0.999)) if self.is_hdr else 1.0

        def convert(samples: Array) -> Pixels:
            linear = _tone_map(light(samples), peak)
            steps = (linear.clip(0, 1) * _STEPS + 0.5).astype(np.uint16)
            return np.asarray(_srgb_levels().take(steps))

        return convert

    def _linear(self, values: Array) -> Array:
        """Undo the transfer curve. 1 is paper's white, but for HLG, where it is the peak."""
        values = (values if self.full_range else (values * 255 - 16) / 219).clip(0, 1)
        match self.transfer:
            case "srgb":
                return np.where(values < 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)
            case "pq":
                root = values ** (32 / 2523)
                ratio = np.maximum(root - 107 / 128, 0) / (2413 / 128 - 2392 / 128 * root)
                return np.asarray(ratio ** (8192 / 1305) * (10_000 / _WHITE_NITS))
            case "hlg":
                upper = (np.exp((values - 0.55991073) / 0.17883277) + 0.28466892) / 12
                return np.where(values <= 0.5, values**2 / 3, upper)
            case power:
                return np.asarray(values**power)


def is_gamut(primaries: Chromaticities) -> bool:
    """Tell whether these are three distinct colours, and a white that they can mix."""
    colours = _xyz(primaries)
    return bool(
        abs(np.linalg.det(colours[:, 1:])) > 1e-3
        and colours[1, 0] > 0
        and (np.linalg.solve(colours[:, 1:], colours[:, 0]) > 0).all()
    )


def _xyz(primaries: Chromaticities) -> Array:
    x, y = np.reshape(primaries, (4, 2)).T
    return np.stack([x, y, 1 - x - y])


def _to_srgb_matrix(primaries: Chromaticities) -> Array:
    """Compute the matrix from linear RGB to linear sRGB, which keeps white white."""

    def to_adapted_cones(points: Chromaticities) -> Array:
        cones = _BRADFORD @ _xyz(points)
        white, colours = cones[:, 0], cones[:, 1:]
        return np.asarray(colours * np.linalg.solve(colours, white) / white[:, None])

    return np.linalg.solve(to_adapted_cones(SRGB), to_adapted_cones(primaries))


def _brightest(linear: Array) -> Array:
    return functools.reduce(np.maximum, cv2.split(linear))[..., None]


def _tone_map(linear: Array, peak: float) -> Array:
    """Bend light above the knee so that `peak` becomes white, by Reinhard's extended curve.

    All channels get the same factor, which keeps the hue.
    """
    if peak <= 1:
        return linear
    bright = np.maximum(_brightest(linear), _KNEE)
    over, top = (bright - _KNEE) / (1 - _KNEE), (peak - _KNEE) / (1 - _KNEE)
    mapped = _KNEE + (1 - _KNEE) * over * (1 + over / top**2) / (1 + over)
    return np.asarray(linear * (mapped / bright))


@functools.cache
def _srgb_levels() -> Array:
    linear = np.linspace(0, 1, _STEPS + 1)
    coded = np.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
    return np.asarray((coded * 255).round(), np.uint8)
