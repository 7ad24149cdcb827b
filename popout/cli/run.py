"""`popout run` and `popout demo`."""

from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Context, Option

import popout
from popout.cli import options
from popout.cli.interrupts import prompt_interrupts
from popout.cli.options import Address, Device, Verbose
from popout.cli.results import describe_failures, print_corrections
from popout.logs import one_line
from popout.progress import duration

if TYPE_CHECKING:
    from popout.pipelines.run.summary import Summary

_CONTINUES = "The same command continues."


def run(
    context: Context,
    source: Annotated[
        str,
        Argument(metavar="SOURCE", help="A file, folder, URL prefix, glob, archive or manifest."),
    ],
    out: Annotated[str, Argument(metavar="OUT", help="The folder or URL prefix for the results.")],
    *,
    model: options.Model = "default",
    escalate: options.Escalate = None,
    below: options.Below = None,
    write: Annotated[
        list[str] | None,
        Option(metavar="KINDS", help="Any of mask,cutout,crop; or none. [default: mask]"),
    ] = None,
    crop: options.Crop = None,
    crop_size: Annotated[
        int | None, Option(metavar="PIXELS", help="The longer side of crop files.")
    ] = None,
    background: options.Background = None,
    trim: options.Trim = False,
    canvas: options.Canvas = None,
    fill: options.Fill = None,
    size: options.Size = None,
    format: options.Format = None,
    quality: options.Quality = None,
    name: Annotated[
        str | None, Option(metavar="TEMPLATE", help="The pictures' names, such as '{key}'.")
    ] = None,
    credits: options.Credits = False,
    outputs: Annotated[
        str | None, Option(metavar="FILE.toml", help="Further renditions, each with its settings.")
    ] = None,
    masks_in_rows: Annotated[
        bool, Option("--masks-in-rows", help="Store masks in Parquet, not as files.")
    ] = False,
    column: Annotated[
        str | None, Option(metavar="NAME", help="A table's column of paths, URLs or bytes.")
    ] = None,
    key_column: Annotated[
        str | None, Option(metavar="NAME", help="A column to carry into `key`.")
    ] = None,
    member: Annotated[
        str | None, Option(metavar="SUFFIX", help="The images in an archive, such as jpg.")
    ] = None,
    user_agent: Annotated[
        str | None, Option(metavar="TEXT", help="What to tell web servers. [default: popout/...]")
    ] = None,
    host_requests: Annotated[
        int | None, Option(metavar="N", help="The most requests at once to one host. [default: 64]")
    ] = None,
    source_options: options.SourceOptions = None,
    out_options: options.OutOptions = None,
    workers: Annotated[int | None, Option(metavar="N", help="Cores to use. [default: all]")] = None,
    engine: Annotated[
        Literal["auto", "ray", "local"], Option(help="auto starts Ray when the job repays it.")
    ] = "auto",
    device: Device = "auto",
    address: Address = None,
    timeout: options.Timeout = 30,
    retry_failed: Annotated[
        bool, Option("--retry-failed", help="Try failed inputs again.")
    ] = False,
    prune: Annotated[
        bool, Option("--prune", help="Remove the rows and files of vanished inputs.")
    ] = False,
    force: Annotated[
        bool, Option("--force", help="Let --prune remove more than half of the rows.")
    ] = False,
    source_moved: Annotated[
        bool, Option("--source-moved", help="SOURCE is the same archive in a new place.")
    ] = False,
    keep_old_rows: Annotated[
        bool, Option("--keep-old-rows", help="Go on with a new model.")
    ] = False,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Remove what popout wrote in OUT, and start again.")
    ] = False,
    verbose: Verbose = False,
) -> None:
    """Find the salient objects of every image in SOURCE.

    The same command again continues where it stopped.
    """
    context.params.update(write=write or "mask", crop=crop or ())
    again = "Run it again without --overwrite to continue." if overwrite else _CONTINUES
    with prompt_interrupts(f"interrupted. {again}"):
        summary = popout.run(**context.params)
    _print_summary(summary, pruned=prune)


def demo(
    out: Annotated[str, Argument(metavar="[OUT]", help="Where to write.")] = "popout-demo",
) -> None:
    """Run the main job on sample photographs, and write its report."""
    from popout.pipelines.demo import demo

    summary, page = demo(out)
    _print_summary(summary, pruned=False)
    print(f"Report:  {one_line(page)}")


def _print_summary(summary: "Summary", pruned: bool) -> None:
    print(f"{summary.ok:,} ok, {describe_failures(summary.failures)}.")
    earlier = summary.ok + summary.failed - summary.computed
    if summary.computed:
        rate = summary.computed / summary.seconds
        done = f" {earlier:,} already done." if earlier else ""
        print(
            f"{summary.computed:,} computed in {duration(summary.seconds)} "
            f"({rate:.1f} images/s).{done}"
        )
    else:
        print(f"Nothing to do: all {earlier:,} already done.")
    if summary.escalated:
        print(f"{summary.escalated:,} were doubtful, and are from the second model.")
    print_corrections(summary.corrected, summary.unusable_corrections)
    if summary.set_aside:
        where = f"{one_line(summary.out)}/set-aside"
        print(f"{summary.set_aside:,} of your masks moved to {where}: their photos have changed.")
    if summary.diverted:
        print(f"{summary.diverted:,} written under other names: files of yours were in the way.")
    if summary.passed_over:
        print(f"{summary.passed_over:,} passed over: not images.")
    if summary.vanished:
        fate = (
            "their rows and files were removed"
            if pruned
            else "their rows and files stay until --prune"
        )
        print(f"{summary.vanished:,} vanished from the source: {fate}.")
    print(f"Results: {one_line(summary.out)}")
