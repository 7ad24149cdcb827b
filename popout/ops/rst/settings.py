"""The settings of RST. The defaults are the paper's, or else those of its authors' release."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Features:
    """What the trees see of a window."""

    kind: str = "paper"
    """`paper` for those of section 3.1.2, or `trunk` for the proposal network's feature maps."""
    rectified: bool = True
    """Average the size of DoG and Gabor responses. Their signed mean is nearly always zero."""
    scales: tuple[float, ...] = (1.0, 0.75, 0.5)
    """Of an image whose shorter side is 300 px."""

    def __post_init__(self) -> None:
        if self.kind not in ("paper", "trunk"):
            raise ValueError('kind must be "paper" or "trunk"')
        if not self.scales or not all(0.2 <= scale <= 2 for scale in self.scales):
            raise ValueError("scales must each be from 0.2 to 2")


@dataclass(frozen=True)
class Quotas:
    """How many patches of each kind are sampled (section 4.1)."""

    positive: int = 750_000
    """At least half salient."""
    weak: int = 750_000
    """Partly salient, but less than half."""
    negative: int = 1_500_000
    seed: int = 0

    def __post_init__(self) -> None:
        counts = self.positive, self.weak, self.negative
        if min(*counts, self.seed) < 0 or not any(counts):
            raise ValueError("the quotas and seed cannot be negative, nor all quotas zero")


@dataclass(frozen=True)
class ForestConfig:
    """How the trees are grown."""

    trees: int = 200
    rows: int = 100_000
    """Patches for each tree, drawn from the pool without replacement."""
    feature_share: float = 0.25
    """The share of the features that a tree has. A node tries the square root of that many."""
    depth: int = 64
    smallest_child: int = 8
    seed: int = 0

    def __post_init__(self) -> None:
        if min(self.trees, self.rows, self.depth, self.smallest_child) < 1 or self.seed < 0:
            raise ValueError(
                "trees, rows, depth and smallest_child must be at least 1, and seed at least 0"
            )
        if not 0 < self.feature_share <= 1:
            raise ValueError("feature_share must be above 0, and at most 1")


@dataclass(frozen=True)
class Inference:
    """How a forest's patterns become a map. Changing these grows no new trees."""

    strides: tuple[int, ...] = (6, 5, 3)
    """Pixels between windows, at each of the scales."""
    alpha: float = 0.4
    """Eq. 5: the weight of agreeing with the other trees, against agreeing with the proposal."""
    damping: float = 0.6
    """k of Eq. 4."""
    beta: float = 0.8
    """Eq. 6: the weight of neighbours in colour, against neighbours in the image."""
    superpixels: int = 500
    compactness: float = 15.0
    network_share: float = 0.0
    """The share of the final map that is the proposal network's own. The paper has none."""
    haze: float = 0.0
    """Levels this near to 0 or 1 become 0 or 1. Propagation leaks into all that looks alike."""

    def __post_init__(self) -> None:
        if not all(0 <= share <= 1 for share in (self.alpha, self.beta, self.network_share)):
            raise ValueError("alpha, beta and network_share must be from 0 to 1")
        if not 0 <= self.haze < 0.5:
            raise ValueError("haze must be from 0 to below 0.5")
        if not all(1 <= stride <= 8 for stride in self.strides):
            raise ValueError("strides must each be from 1 to 8")
        if not (self.damping > 0 and self.compactness > 0 and 16 <= self.superpixels <= 5000):
            raise ValueError(
                "damping and compactness must be above 0, and superpixels from 16 to 5000"
            )
