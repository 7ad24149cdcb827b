"""`popout eval`."""

import json
import sys
from typing import Annotated, Literal

from typer import Argument, Option

import popout
from popout.cli.options import Address, OutOptions, SourceOptions, Verbose
from popout.cli.tables import print_table
from popout.logs import some_of


def evaluate(
    maps: Annotated[
        list[str],
        Argument(metavar="MAPS...", help="A folder of maps, or a run's OUT, for each method."),
    ],
    *,
    masks: Annotated[str, Option(metavar="DIR", help="The folder of true masks.")],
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
    from popout.pipelines import score_tables

    if plot:
        score_tables.plot_format(plot)
    evaluations = popout.evaluate(
        maps,
        masks,
        workers=workers,
        address=address,
        source_options=source_options,
        out_options=out_options,
        verbose=verbose,
    )
    for evaluation in evaluations:
        unpaired = {
            "maps without a mask": evaluation.maps_without_mask,
            "masks without a map": evaluation.masks_without_map,
        }
        for what, names in unpaired.items():
            if names:
                print(
                    f"warning: {evaluation.name}: {what}, not scored: {some_of(names)}",
                    file=sys.stderr,
                )
    if as_json:
        print(json.dumps([evaluation.as_dict() for evaluation in evaluations], indent=2))
    elif style == "text":
        print_table(zip(*score_tables.cells(evaluations), strict=True))
    else:
        writers = {
            "markdown": score_tables.as_markdown,
            "csv": score_tables.as_csv,
            "latex": score_tables.as_latex,
        }
        print(writers[style](evaluations), end="")
    if plot:
        score_tables.plot(evaluations, plot)
