"""`popout eval`."""

import json
import sys
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

import popout
from popout.cli.options import Address, OutOptions, SourceOptions, Verbose
from popout.cli.tables import print_table
from popout.errors import PopoutError
from popout.logs import one_line, some_of

if TYPE_CHECKING:
    from popout.pipelines.evaluation.result import Evaluation
    from popout.pipelines.evaluation.tables import Comparison


def evaluate(
    maps: Annotated[
        list[str],
        Argument(metavar="MAPS...", help="A folder of maps, or a run's OUT, for each method."),
    ],
    *,
    masks: Annotated[str, Option(metavar="DIR", help="The folder of true masks.")],
    sets: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME", help="Takes the place of {set} in paths. May be repeated."),
    ] = None,
    measures: Annotated[
        list[str] | None, Option(metavar="NAMES", help="Such as mae,boundary_iou; or all.")
    ] = None,
    all_images: Annotated[
        bool, Option("--all-images", help="Also score the images that another method lacks.")
    ] = False,
    compare: Annotated[
        bool, Option("--compare", help="Add each difference from the first, with its interval.")
    ] = False,
    per_image: Annotated[
        str | None, Option(metavar="FILE.parquet", help="Write each image's scores.")
    ] = None,
    sheet: Annotated[
        str | None, Option(metavar="FILE", help="Draw the maps where the methods differ most.")
    ] = None,
    images: Annotated[str | None, Option(metavar="DIR", help="The photos, for --sheet.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    style: Annotated[
        Literal["text", "markdown", "csv", "latex"], Option("--format", help="The kind of table.")
    ] = "text",
    plot: Annotated[
        str | None, Option(metavar="FILE", help="Draw PR and F curves: PNG, SVG or PDF.")
    ] = None,
    workers: Annotated[
        int | None, Option(metavar="N", min=1, help="Threads. [default: one a core]")
    ] = None,
    address: Address = None,
    source_options: SourceOptions = None,
    out_options: OutOptions = None,
    verbose: Verbose = False,
) -> None:
    """Score any method's maps against true masks."""
    from popout.pipelines.evaluation import figures, tables

    for option, file in (("--plot", plot), ("--sheet", sheet)):
        if file:
            figures.figure_format(file, option)
    if per_image and not per_image.lower().endswith(".parquet"):
        raise PopoutError(f"--per-image takes a file that ends in .parquet, not {per_image}.")
    if compare and len(maps) < 2:
        raise PopoutError("--compare needs two or more methods.")
    if images and not sheet:
        raise PopoutError("--images is for --sheet.")
    evaluations = popout.evaluate(
        maps,
        masks,
        sets=sets or (),
        measures=measures,
        all_images=all_images,
        per_image=bool(compare or per_image or sheet),
        workers=workers,
        address=address,
        source_options=source_options,
        out_options=out_options,
        verbose=verbose,
    )
    for evaluation in evaluations:
        _warn(evaluation)
    compared = tables.comparisons(evaluations) if compare else []
    if as_json:
        print(json.dumps([_described(it, compared) for it in evaluations], indent=2))
    elif style == "text":
        print_table(zip(*tables.cells(tables.rows(evaluations, compared)), strict=True))
    else:
        writers = {"markdown": tables.as_markdown, "csv": tables.as_csv, "latex": tables.as_latex}
        print(writers[style](tables.rows(evaluations, compared)), end="")
    if per_image:
        tables.store_per_image(evaluations, per_image)
    if plot:
        figures.plot(evaluations, plot)
    if sheet:
        figures.sheet(evaluations, sheet, images, source_options)


def _warn(evaluation: "Evaluation") -> None:
    left_out = {
        "maps without a mask": evaluation.maps_without_mask,
        "masks without a map": evaluation.masks_without_map,
        "maps of images that another method lacks": evaluation.maps_not_shared,
    }
    who = one_line(" on ".join(filter(None, (evaluation.name, evaluation.set))))
    for what, names in left_out.items():
        if names:
            print(f"warning: {who}: {what}, not scored: {some_of(names)}", file=sys.stderr)


def _described(evaluation: "Evaluation", compared: list["Comparison"]) -> dict[str, object]:
    description = evaluation.as_dict()
    for method, baseline, differences in compared:
        if method is evaluation:
            intervals = {name: it._asdict() for name, it in differences.items()}
            description["difference"] = {"from": baseline.name, **intervals}
    return description
