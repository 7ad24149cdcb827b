"""`popout status`, `popout report` and `popout export`."""

import dataclasses
import json
from typing import Annotated, Literal

from typer import Argument, Context, Option

import popout
from popout.cli import options
from popout.logs import one_line
from popout.progress import duration

_NAMED = 10

Out = Annotated[str, Argument(metavar="OUT", help="The folder or URL prefix of a run.")]


def status(
    out: Out,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    out_options: options.OutOptions = None,
) -> None:
    """Show what is done, what failed and why, and the rate."""
    state = popout.status(out, out_options=out_options)
    if as_json:
        print(json.dumps(dataclasses.asdict(state), indent=2))
        return
    print(
        f"{state.state.capitalize()}: {one_line(state.source)}, with model {one_line(state.model)}"
    )
    print(
        f"{state.ok:,} ok ({state.without_object:,} without an object), "
        f"{describe_failures(state.failures)}."
    )
    print_corrections(state.corrected, state.unusable_corrections)
    if state.rate:
        print(f"{state.rate:.1f} images/s.")
    if state.remaining:
        print(
            f"{state.remaining:,} left"
            + (f", about {duration(state.remaining / state.rate)}." if state.rate else ".")
        )


def report(
    context: Context,
    out: Out,
    page: Annotated[
        str | None, Option(metavar="FILE", help="Where to write. [default: OUT/report.html]")
    ] = None,
    source_options: options.SourceOptions = None,
    out_options: options.OutOptions = None,
) -> None:
    """Write one HTML page to look through."""
    print(one_line(popout.report(**context.params)))


def export(
    context: Context,
    out: Out,
    dest: Annotated[
        str, Argument(metavar="DEST", help="A new file, or a folder for shards. May be a URL.")
    ],
    *,
    format: Annotated[
        Literal["coco", "webdataset", "csv"] | None,
        Option(help="[default: coco for .json, csv for .csv]"),
    ] = None,
    where: Annotated[
        str | None, Option(metavar="SQL", help='Which rows, such as "confidence > 0.9".')
    ] = None,
    polygons: Annotated[
        bool, Option("--polygons", help="In COCO, outlines in place of run lengths.")
    ] = False,
    shard_size: Annotated[int, Option(metavar="N", help="The most samples in a shard.")] = 1000,
    photos: Annotated[bool, Option(help="Put the photos into the shards.")] = True,
    source_options: options.SourceOptions = None,
    out_options: options.OutOptions = None,
) -> None:
    """Write the results as COCO, WebDataset shards or CSV."""
    print(f"{popout.export(**context.params):,} rows exported.")


def print_corrections(corrected: int, unusable: list[str]) -> None:
    if corrected:
        print(f"{corrected:,} corrected: made from masks of yours.")
    if unusable:
        print(f"{len(unusable):,} of your masks cannot be used:")
        for line in unusable[:_NAMED]:
            print(f"  {one_line(line)}")
        if len(unusable) > _NAMED:
            print("  `popout status OUT --json` lists the rest.")


def describe_failures(failures: dict[str, int]) -> str:
    causes = ", ".join(f"{count:,} {one_line(cause)}" for cause, count in failures.items())
    return f"{sum(failures.values()):,} failed" + (f" ({causes})" if causes else "")
