"""RST from end to end, as in the paper's Fig. 1. Each stage can be had alone."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from popout.ops.arrays import Array, Grey
from popout.ops.image import resize
from popout.ops.rst.describer import Describer, Scene
from popout.ops.rst.forest import Forest
from popout.ops.rst.patterns import cut
from popout.ops.rst.propagation import Graph
from popout.ops.rst.ranking import overlay, vote
from popout.ops.rst.settings import Inference
from popout.ops.rst.windows import binary, proposal_boxes, windows_in


@dataclass
class Detection:
    """One image on its way through the method. Maps are of its working size, from 0 to 1."""

    scene: Scene
    network_map: Grey
    describer: Describer
    forest: Forest
    settings: Inference

    @cached_property
    def _windows(self) -> list[tuple[Array, Array, Array]]:
        """For each scale that has any: the binary proposal map, the centres, and their leaves."""
        describe, found = self.describer.of(self.scene), []
        for scale, stride in zip(
            self.describer.settings.scales, self.settings.strides, strict=True
        ):
            proposal = binary(self.network_map, scale)
            centres = windows_in(proposal_boxes(proposal), proposal.shape, stride)
            if len(centres):
                found.append((proposal, centres, self.forest.leaves(describe(scale, centres))))
        return found

    @cached_property
    def graph(self) -> Graph:
        return Graph(self.scene.pixels, self.settings.superpixels, self.settings.compactness)

    def proposed(self) -> Array:
        return self.network_map / np.float32(255)

    def _voted(self, damping: float) -> Array:
        """Average the patterns' vote over the scales."""
        total: Array = np.zeros(self.network_map.shape, np.float32)
        for proposal, centres, leaves in self._windows:
            votes = vote(
                self.forest.patterns, leaves, cut(proposal, centres), self.settings.alpha, damping
            )
            total += resize(overlay(votes, centres, *proposal.shape), *total.shape[::-1])
        return total / len(self.settings.strides)

    @cached_property
    def ranked(self) -> Array:
        return self._voted(self.settings.damping)

    def unranked(self) -> Array:
        return self._voted(np.inf)

    def propagated(self, beta: float) -> Array:
        """Propagate the ranked map.

        A scene without a proposal stays empty: the trees would find something in anything.
        """
        return self.graph.refine(self.ranked, beta) if self._windows else self.ranked

    def final(self) -> Array:
        share, haze = self.settings.network_share, self.settings.haze
        mixed = (1 - share) * self.propagated(self.settings.beta) + share * self.proposed()
        return ((mixed - haze) / (1 - 2 * haze)).clip(0, 1)

    def stages(self) -> dict[str, Array]:
        """Compute the map after each stage, so that the share of each is visible."""
        return {
            "network": self.proposed(),
            "unranked": self.unranked(),
            "ranked": self.ranked,
            "propagated": self.propagated(self.settings.beta),
            "final": self.final(),
        }
