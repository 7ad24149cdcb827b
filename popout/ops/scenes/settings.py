"""How many scenes are made, and of which kinds."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Mix:
    """The scenes that are added to the training photos. Each kind has a relative weight."""

    scenes: float = 1.0
    """Scenes for each training photo. With 0, the network learns from the photos alone."""
    small: float = 26
    """A small subject in a wide, cluttered view."""
    several: float = 11
    """Up to eight objects at once."""
    studio: float = 9
    """An object and its shadow on a plain backdrop."""
    white: float = 5
    """A pale object on white."""
    tight: float = 18
    """A view that the subject fills."""
    plants: float = 4
    """Drawn stems and leaves, which the backdrop shows through."""
    graphics: float = 9
    """Text, logos and line art."""
    packaging: float = 5
    """A box or cover with a picture on it. The whole of it is the object."""
    panorama: float = 6
    """A very wide or tall view."""
    empty: float = 7
    """No object."""

    def __post_init__(self) -> None:
        if not all(0 <= value < math.inf for value in vars(self).values()):
            raise ValueError("scenes and the kinds' weights must be finite, and at least 0")
        if not any(self.weights.values()):
            raise ValueError("every kind has the weight 0. To do without the mix, set scenes = 0")

    @property
    def weights(self) -> dict[str, float]:
        return {kind: weight for kind, weight in vars(self).items() if kind != "scenes"}
