"""The settings of SSD. This module imports no torch."""

from dataclasses import dataclass

WORKING_SIDE = 300
"""The shorter side at which proposals, shapes and the hierarchy are made."""


@dataclass(frozen=True)
class Search:
    """Selective search. The defaults are the fast mode of Uijlings et al., IJCV 2013."""

    scales: tuple[int, ...] = (50, 100)
    """k of the graph-based segmentation, and its smallest segment in pixels."""
    smallest_box: int = 20

    def __post_init__(self) -> None:
        if not self.scales or min(self.scales) < 10 or not 1 <= self.smallest_box <= WORKING_SIDE:
            raise ValueError(
                f"scales must be at least 10, and smallest_box from 1 to {WORKING_SIDE}"
            )


@dataclass(frozen=True)
class ShapeArchitecture:
    """The shape network."""

    form: str = "roi"
    """`roi` reads both branches from one pass of a frozen trunk. `crops` is the paper's."""
    backbone: str = ""
    """A timm model, or `alexnet`. Empty shares the trunk of the saliency network."""
    size: int = 256
    """Side of a backbone's input in pixels: of the image for `roi`, and of a crop for `crops`."""
    width: int = 512
    """Length of a branch's embedding. AlexNet's is its own fc7."""
    context: bool = True
    """Without it there is the fine branch alone."""
    alpha: float = 2.0
    """The context's size, as a multiple of the box's."""
    side: int = 16
    """m: a shape has m x m labels. 1 is the paper's BIN."""
    output: str = "shape"
    """`shape`; or the baselines `dictionary` (DIC), and `fcn`, which takes the image as one box."""
    words: int = 64
    """Shapes in the dictionary."""

    def __post_init__(self) -> None:
        if self.form not in ("roi", "crops") or self.output not in ("shape", "dictionary", "fcn"):
            raise ValueError('form is "roi" or "crops", and output "shape", "dictionary" or "fcn"')
        if self.form == "crops" and (not self.backbone or self.output == "fcn"):
            raise ValueError('the form "crops" needs a backbone, and has no output "fcn"')
        if not (1 <= self.side <= 128 and 1 <= self.alpha <= 10):
            raise ValueError("side must be from 1 to 128, and alpha from 1 to 10")
        if self.size < 64 or self.width < 1 or self.words < 2:
            raise ValueError("size must be at least 64, width at least 1, and words at least 2")

    @property
    def magnifications(self) -> tuple[float, ...]:
        """The size of each branch's view, as a multiple of the box's."""
        return (1.0, self.alpha) if self.context else (1.0,)


@dataclass(frozen=True)
class Patches:
    """The proposals that the network learns from."""

    count: int = 640_000
    """Each image gives an equal share, rounded up, but no more than 256."""
    seed: int = 0

    def __post_init__(self) -> None:
        if self.count < 1 or self.seed < 0:
            raise ValueError("count must be at least 1, and seed at least 0")


@dataclass(frozen=True)
class Inference:
    """How shapes become a map. Changing these trains nothing again."""

    boxes: int = 2000
    """The most proposals of an image that are used, likeliest first."""
    refine: bool = True
    """SSD-HS: average the map over a hierarchy of segmentations."""

    def __post_init__(self) -> None:
        if self.boxes < 1:
            raise ValueError("boxes must be at least 1")
