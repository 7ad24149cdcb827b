"""Evaluations as pictures: their curves, and a sheet of the images on which they differ."""

import io
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from popout.errors import PopoutError, UnreadableImageError
from popout.ops import formats
from popout.ops.arrays import Array
from popout.ops.image import shrink_to
from popout.ops.masks import read_grey
from popout.ops.photo import Photo
from popout.pipelines.evaluation.main import place_of
from popout.pipelines.evaluation.result import ERRORS, USUAL, Evaluation, by_set
from popout.sources.base import printable
from popout.sources.pairs import pair_by_stem
from popout.storage.location import Location, Url, storage_errors
from popout.storage.options import GivenOptions

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SHEET_ROWS, _TILE = 8, 320


def figure_format(file: Url, option: str) -> str:
    if (kind := formats.suffix(str(file))[1:]) not in ("png", "svg", "pdf"):
        raise PopoutError(f"{option} takes a file that ends in .png, .svg or .pdf, not {file}.")
    return kind


def plot(evaluations: Sequence[Evaluation], file: Url) -> None:
    """Plot precision against recall, and F against the threshold: a row a set, a line a method."""
    from matplotlib.figure import Figure

    sets = by_set(evaluations)
    figure = Figure(figsize=(11, 4.6 * len(sets)), layout="constrained")
    grid = figure.subplots(len(sets), 2, squeeze=False)
    for methods, (left, right) in zip(sets, grid, strict=True):
        for method in methods:
            left.plot(method.metrics.curve("recall"), method.metrics.curve("precision"))
            right.plot(method.metrics.curve("f"))
        left.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1), ylim=(0, 1))
        right.set(xlabel="Threshold", ylabel="F (β² = 0.3)", xlim=(0, 255), ylim=(0, 1))
        labels = [f" {it.name} (AUC {it.metrics.scores()['auc']:.3f})" for it in methods]
        for text in left.legend(left.get_lines(), labels, loc="lower left").get_texts():
            text.set_parse_math(False)
        for axes in (left, right):
            axes.set_title(methods[0].set or "", parse_math=False)
            axes.grid(alpha=0.3)
    _save(figure, file, "--plot")


def most_different(methods: Sequence[Evaluation], measure: str) -> list[str]:
    """Rank images by the spread of the methods' scores or, for one method, the worst first."""

    def interest(stem: str) -> float:
        scores = [it.per_image[stem].scores()[measure] for it in methods]
        alone = scores[0] if measure in ERRORS else -scores[0]
        return max(scores) - min(scores) if len(scores) > 1 else alone

    shared = set.intersection(*(set(it.per_image) for it in methods))
    return sorted(sorted(shared), key=interest, reverse=True)[:_SHEET_ROWS]


def sheet(
    evaluations: Sequence[Evaluation], file: Url, images: Url | None, options: GivenOptions
) -> None:
    """Draw the photo, the truth and each method's map, for some images of each set."""
    from matplotlib.figure import Figure

    measures = evaluations[0].measures
    measure = "s_measure" if measures[: len(USUAL)] == USUAL else measures[0]
    lines = [
        line
        for methods in by_set(evaluations)
        for line in _lines(
            methods, measure, place_of(images, methods[0].set, options) if images else None
        )
    ]
    if not lines:
        raise PopoutError("--sheet needs an image that every method has.")
    figure = Figure(figsize=(2.5 * len(lines[0]), 2.1 * len(lines)), layout="constrained")
    grid = figure.subplots(len(lines), len(lines[0]), squeeze=False)
    for axes, (title, pixels) in zip(grid.flat, (it for line in lines for it in line), strict=True):
        axes.imshow(pixels, cmap="gray", vmin=0, vmax=255)
        axes.set_title(printable(title), fontsize=8, parse_math=False)
        axes.set(xticks=[], yticks=[])
    _save(figure, file, "--sheet")


def _lines(
    methods: Sequence[Evaluation], measure: str, images: Location | None
) -> list[list[tuple[str, Array]]]:
    """Load the tiles of one set, each with its title."""
    files, lines = methods[0].files, []
    pairs = [{pair.name: pair for pair in it.files.pairs} for it in methods]
    with storage_errors("read the pictures of the sheet"):
        photos = None
        if images:
            photos = {
                it.name: images / it.image.path for it in pair_by_stem(images, files.masks).pairs
            }
        for stem in most_different(methods, measure):
            name = "/".join(filter(None, (methods[0].set, stem)))
            truth = _map(files.masks / pairs[0][stem].mask.path)
            line = (
                [(name, truth)]
                if photos is None
                else [(name, _photo(photos.get(stem))), ("truth", truth)]
            )
            for method, own in zip(methods, pairs, strict=True):
                title = f"{method.name}: {measure} {method.per_image[stem].scores()[measure]:.3f}"
                line.append((title, _map(method.files.maps / own[stem].image.path)))
            lines.append(line)
    return lines


def _map(file: Location) -> Array:
    return shrink_to(read_grey(file.read()), _TILE)


def _photo(file: Location | None) -> Array:
    """Load a photo. One that the folder lacks is a grey tile."""
    if not file:
        return np.full((1, 1), 128, np.uint8)
    try:
        return shrink_to(Photo(file.read(), file.name).preview(_TILE), _TILE)
    except UnreadableImageError as error:
        raise PopoutError(f"cannot show {file}: {error}") from error


def _save(figure: "Figure", file: Url, option: str) -> None:
    image, target = io.BytesIO(), Location.of(file)
    figure.savefig(image, format=figure_format(file, option), dpi=130)
    with storage_errors(f"write {target}"):
        target.write(image.getvalue())
