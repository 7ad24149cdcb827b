"""What a model found in one photo."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple, Self

import cv2
import numpy as np
from PIL import Image, ImageColor

from popout.ops.arrays import Grey, Pixels
from popout.ops.aspect import parse_aspect
from popout.ops.credits import Credits
from popout.ops.cropping import Crop, find_crop, find_faces
from popout.ops.framing import Frame, Placement, blurred, covering, placed, placement, rescaled
from popout.ops.geometry import Box, Layout
from popout.ops.icc import colour_in_profile, in_profile
from popout.ops.image import resize
from popout.ops.matting import cut_out, lay_over
from popout.ops.photo import Photo
from popout.ops.png import encode_png

_FAINT = 12
"""Levels of a mask up to this are as good as transparent in its cut-out."""
_MOST_ENLARGED = 1.05

Refine = Callable[[Photo, Grey], Grey]


class Maps(NamedTuple):
    """What a model says of a photo. The maps may have any size."""

    saliency: Grey
    confidence: float
    faces: Grey | None = None


class Prediction:
    """The mask of one photo, with its objects, crops and cut-out. `Model.predict` makes it.

    Coordinates are pixels of the image as a viewer shows it, after EXIF rotation.

    Args:
        photo: The image.
        mask: Its saliency, at its own size.
        confidence: The mask's expected IoU.
        is_exact: The mask has no noise, so it is kept even if all its parts are tiny.
        face_map: A map of the faces, at any size.
        refine: Improves the mask for a cut-out.
        faces: Their boxes, if those were stored and there is no map.
    """

    def __init__(
        self,
        photo: Photo,
        mask: Grey,
        confidence: float,
        is_exact: bool = False,
        face_map: Grey | None = None,
        refine: Refine | None = None,
        faces: list[Box] | None = None,
    ) -> None:
        self._photo, self._faces, self._refine = photo, face_map, refine
        self._layout = Layout(mask)
        if is_exact and not self._layout.objects:
            self._layout = Layout(mask, speck=0)
        self.mask: Grey = mask if is_exact or self._layout.objects else np.zeros_like(mask)
        """(height, width) uint8 saliency, all zero when the scene has no object."""
        self.height, self.width = mask.shape
        self.objects: list[Box] = self._layout.objects
        """A box for each object, largest first."""
        self.box: Box | None = self._layout.box
        self.faces: list[Box] | None = faces if face_map is None else find_faces(face_map, mask)
        """A box for each face, the main one first. None if the model does not map them."""
        self.focal_point: tuple[float, float] | None = self._layout.focal_point
        if self.faces and self.objects:
            x0, y0, x1, y1 = self.faces[0]
            self.focal_point = (x0 + x1) / 2, (y0 + y1) / 2
        self.area: float = self._layout.area if self.objects else 0.0
        self.confidence = confidence
        """From 0 to 1. Masks with a low value are the ones to check."""

    @classmethod
    def from_maps(cls, photo: Photo, maps: Maps, refine: Refine | None = None) -> Self:
        """Enlarge a model's map to a mask, in which nothing transparent is salient.

        Args:
            photo: The image.
            maps: What the model says of it.
            refine: Improves the mask for a cut-out.
        """
        mask = resize(maps.saliency, *photo.size)
        if photo.alpha is not None:
            mask = np.minimum(mask, photo.alpha)
        return cls(photo, mask, maps.confidence, face_map=maps.faces, refine=refine)

    @cached_property
    def face_map(self) -> Grey | None:
        """(height, width) uint8 levels of people's and animals' faces, if the model maps them."""
        return None if self._faces is None else resize(self._faces, self.width, self.height)

    @property
    def credits(self) -> Credits:
        """The photo's credit and copyright fields, by the names of their XMP properties."""
        return self._photo.credits

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_refine": None}  # A loaded model cannot go to another process.

    def __repr__(self) -> str:
        size = f"{self.width}x{self.height}"
        return f"<Prediction {size}, box {self.box}, confidence {self.confidence:.2f}>"

    def as_row(self) -> dict[str, Any]:
        """Return these values under the names of the columns of `results/`."""
        focal_x, focal_y = self.focal_point or (None, None)
        return {
            "width": self.width,
            "height": self.height,
            **(self.box._asdict() if self.box else dict.fromkeys(Box._fields)),
            "focal_x": focal_x,
            "focal_y": focal_y,
            "area": self.area,
            "confidence": self.confidence,
            "faces": self.faces and [box._asdict() for box in self.faces],
            "objects": [
                box._asdict() | {"area": area}
                for box, area in zip(self.objects, self._layout.areas, strict=True)
            ],
        }

    def crop(self, aspect: str) -> Box:
        """Find the largest window of a shape that keeps the main face, and the most of the subject.

        Args:
            aspect: Width to height, such as "16:9".
        """
        return self.judged_crop(aspect).window

    def judged_crop(self, aspect: str) -> Crop:
        """Find that `window`, with the share of the subject that is `kept`, and if it `cuts_face`.

        Args:
            aspect: Width to height, such as "16:9".
        """
        return find_crop(self._layout, self.faces, parse_aspect(aspect)[1])

    def cropped(self, aspect: str, size: int | None = None) -> Image.Image:
        """Cut the picture inside `crop(aspect)` out of the photo.

        Args:
            aspect: Width to height, such as "16:9".
            size: The longer side to scale it to, in pixels. By default it is not scaled.
        """
        window = self.crop(aspect).slices
        pixels, profile = self._photo.colours()
        alpha = self._photo.alpha
        image = _image(
            pixels[window] if alpha is None else np.dstack([pixels[window], alpha[window]]), profile
        )
        if size is None:
            return image
        ratio = float(parse_aspect(aspect)[1])
        width, height = (max(1, round(size * min(side, 1))) for side in (ratio, 1 / ratio))
        return image.resize((width, height), Image.Resampling.LANCZOS, reducing_gap=3)

    def cutout(self, background: str | None = None) -> Image.Image:
        """Cut the objects out, as RGBA at full size.

        Args:
            background: A CSS colour to put behind them, such as "white".
        """
        return _image(*self.composed(Frame(), background))

    def cutout_png(self, background: str | None = None) -> bytes:
        """Encode `cutout` as a PNG file, several times as fast as Pillow saves one.

        Args:
            background: A CSS colour to put behind the objects, such as "white".
        """
        return encode_png(*self.composed(Frame(), background))

    def composed(
        self, frame: Frame, background: str | Photo | None = None, is_blurred: bool = False
    ) -> tuple[Pixels, bytes | None]:
        """Make a finished cut-out: its RGBA pixels, and the ICC profile that they are in.

        Args:
            frame: How it is trimmed, scaled or placed on a canvas.
            background: A CSS colour or a picture, to put behind the objects.
            is_blurred: Put the blurred photo there instead.
        """
        pixels, profile = self._photo.colours()
        if frame == Frame():
            rgba, alpha = self._matted(pixels, self._cutout_mask), self._cutout_mask
        else:
            pixels, rgba, where = self._framed(pixels, frame)
            alpha, rgba = rgba[..., 3], placed(rgba, where)
            if not frame.canvas:
                pixels, alpha = pixels[where.part.slices], alpha[where.part.slices]
        size = rgba.shape[1], rgba.shape[0]
        if is_blurred:
            lay_over(rgba, blurred(pixels, alpha, size))
        elif isinstance(background, Photo):
            lay_over(rgba, in_profile(covering(background.preview(max(size)), size), profile))
        elif background is not None:
            red, green, blue, opacity = ImageColor.getcolor(background, "RGBA")  # type: ignore[misc]
            lay_over(rgba, (*colour_in_profile((red, green, blue), profile), opacity))
        return rgba, profile

    def _framed(self, pixels: Pixels, frame: Frame) -> tuple[Pixels, Pixels, Placement]:
        """Give the photo, its cut-out and its place. Matting costs by the pixel, so they shrink."""
        mask = self._cutout_mask
        if (frame.size or frame.canvas) and self._photo.alpha is None:
            faint = cv2.threshold(mask, _FAINT, 0, cv2.THRESH_TOZERO)[1]
            if (scale := placement(faint, frame).scale) < 1:
                size = max(1, round(scale * self.width)), max(1, round(scale * self.height))
                rgba = cut_out(small := rescaled(pixels, size), rescaled(mask, size))
                where = placement(cv2.extractChannel(rgba, 3), frame)
                if where.scale < _MOST_ENLARGED:  # Else matting has dropped a part of the mask.
                    return small, rgba, where
        rgba = self._matted(pixels, mask)
        return pixels, rgba, placement(cv2.extractChannel(rgba, 3), frame)

    @cached_property
    def _cutout_mask(self) -> Grey:
        is_refined = self._refine and self._photo.own_mask is None
        return self._refine(self._photo, self.mask) if self._refine and is_refined else self.mask

    def _matted(self, pixels: Pixels, mask: Grey) -> Pixels:
        """Cut the objects out at full size, within the photo's own opacity."""
        own_mask, alpha = self._photo.own_mask, self._photo.alpha
        if alpha is None:
            return cut_out(pixels, mask)
        if own_mask is not None and np.array_equal(self.mask, own_mask):
            rgba = np.dstack([pixels, alpha])
            rgba[alpha == 0] = 0
            return rgba
        rgba = cut_out(pixels, mask)
        rgba[..., 3] = np.minimum(rgba[..., 3], alpha)
        return rgba


def _image(pixels: Pixels, profile: bytes | None) -> Image.Image:
    image = Image.fromarray(pixels)
    image.info["icc_profile"] = profile
    return image
