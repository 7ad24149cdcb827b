"""One method's scores on one set."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from popout.errors import PopoutError
from popout.ops.bootstrap import Difference, paired_differences
from popout.ops.edge_metrics import EDGE_MEASURES
from popout.ops.metrics import MetricAccumulator
from popout.sources.pairs import Pair
from popout.storage.location import Location

USUAL = (
    *("max_f", "max_f_pr", "auc", "roc_auc", "adaptive_precision", "adaptive_recall", "adaptive_f"),
    *("mcc", "mae", "s_measure", "e_measure", "max_e", "weighted_f"),
)
ERRORS = ("mae", "sad", "mse", "gradient_error")
"""The measures of which less is better."""
_CURVES = ("precision", "recall", "fallout", "f", "e")


def chosen_measures(names: str | Iterable[str] | None) -> tuple[str, ...]:
    """Check a choice of measures, which may be joined by commas."""
    texts = [names] if isinstance(names, str) else names or ()
    chosen = [name.strip() for text in texts for name in text.split(",") if name.strip()]
    known = (*USUAL, *EDGE_MEASURES)
    for name in chosen:
        if name not in (*known, "all"):
            raise PopoutError(f'there is no measure "{name}". Choose all, or: {", ".join(known)}.')
    return known if "all" in chosen else tuple(dict.fromkeys(chosen)) or USUAL


@dataclass(frozen=True)
class Files:
    """The maps that were scored, with their masks."""

    maps: Location
    masks: Location
    pairs: list[Pair]


@dataclass(frozen=True)
class Evaluation:
    """One method's scores on one set, and the files that were not scored."""

    name: str
    metrics: MetricAccumulator
    maps_without_mask: list[str]
    masks_without_map: list[str]
    maps_not_shared: list[str]
    """Another method lacks these images."""
    set: str | None
    measures: tuple[str, ...]
    files: Files = field(repr=False)
    per_image: dict[str, MetricAccumulator] = field(repr=False)
    """By stem, if they were asked for."""

    def scores(self) -> dict[str, float]:
        """Return the chosen measures."""
        found = self.metrics.scores()
        return {name: found[name] for name in self.measures}

    def difference(self, other: "Evaluation") -> dict[str, Difference]:
        """Subtract another method's scores, on the images of both, with bootstrap intervals."""
        if not (shared := sorted(self.per_image.keys() & other.per_image.keys())):
            raise PopoutError(
                f"{self.name} and {other.name} have no image in common, "
                "or were scored without per_image=True."
            )
        found = paired_differences(*([it.per_image[s] for s in shared] for it in (self, other)))
        return {name: found[name] for name in self.measures}

    def as_dict(self) -> dict[str, object]:
        """Return the names, the number of images, the measures and curves, and the other files."""
        return {
            "name": self.name,
            "set": self.set,
            "images": self.metrics.images,
            **self.scores(),
            "maps_without_mask": self.maps_without_mask,
            "masks_without_map": self.masks_without_map,
            "maps_not_shared": self.maps_not_shared,
            "curves": {name: self.metrics.curve(name).tolist() for name in _CURVES},
        }


def by_set(evaluations: Iterable[Evaluation]) -> list[list[Evaluation]]:
    sets: dict[str | None, list[Evaluation]] = {}
    for evaluation in evaluations:
        sets.setdefault(evaluation.set, []).append(evaluation)
    return list(sets.values())
