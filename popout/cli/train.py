"""`popout train`."""

from typing import Annotated, Any

from typer import Argument, Context, Option, Typer

import popout
from popout.cli.options import Address, Device, OutOptions, SourceOptions, Verbose
from popout.logs import print_line
from popout.models.card import headline, validation_scores

app = Typer(no_args_is_help=True, help="Train a model on images and masks.")

Data = Annotated[
    str, Argument(metavar="DATA", help="A folder or URL with images/ and masks/, paired by stem.")
]
Out = Annotated[str, Argument(metavar="OUT", help="Becomes the model's folder, for --model.")]
Recipe = Annotated[
    str | None, Option(metavar="FILE.toml", help="Settings that replace the preset's.")
]
TrainWorkers = Annotated[
    int, Option(metavar="N", min=1, help="Ray Train workers, which share the cores.")
]


@app.command()
def net(
    context: Context,
    data: Data,
    out: Out,
    *,
    preset: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="tuned, frozen, finetune, fast, best, refinenet or quick; for a GPU also adapted, "
            "distilled or distilled-fast. "
            "[default: tuned; with --init, finetune]",
        ),
    ] = None,
    recipe: Recipe = None,
    init: Annotated[
        str | None, Option(metavar="NAME|PATH", help="Fine-tune this model, such as default.")
    ] = None,
    teacher: Annotated[
        str | None,
        Option(
            metavar="NAME|PATH",
            help="Labels the images that have no mask, or is distilled. Such as best.",
        ),
    ] = None,
    faces: Annotated[
        str | None,
        Option(
            metavar="FILE.onnx",
            help="YuNet, which labels faces for a face map. "
            "[default: the face map of --teacher or --init]",
        ),
    ] = None,
    workers: TrainWorkers = 1,
    device: Device = "auto",
    address: Address = None,
    source_options: SourceOptions = None,
    out_options: OutOptions = None,
    verbose: Verbose = False,
) -> None:
    """Train a saliency network.

    The same command again continues from the last finished stage or epoch.
    """
    description = popout.train_net(**context.params, say=print_line)
    checks = description["validation"]
    _print_summary(
        description,
        out,
        f"False objects: {checks['false_objects']} in {checks['empty_scenes']} empty scenes",
    )


@app.command()
def rst(
    context: Context,
    data: Data,
    out: Out,
    *,
    preset: Annotated[str, Option(metavar="NAME", help="paper, trunk or quick.")] = "paper",
    recipe: Recipe = None,
    network: Annotated[
        str, Option(metavar="NAME|PATH", help="The network that makes the proposals.")
    ] = "default",
    workers: Annotated[
        int | None, Option(metavar="N", min=1, help="Cores to use. [default: all]")
    ] = None,
    address: Address = None,
    source_options: SourceOptions = None,
    out_options: OutOptions = None,
    verbose: Verbose = False,
) -> None:
    """Grow RST's forest of structured trees.

    The same command again continues from the last finished shard or tree.
    """
    description = popout.train_rst(**context.params, say=print_line)
    patches = ", ".join(f"{count:,} {kind}" for kind, count in description["patches"].items())
    _print_summary(description, out, f"Patches: {patches}")


@app.command()
def ssd(
    context: Context,
    data: Data,
    out: Out,
    *,
    preset: Annotated[
        str,
        Option(
            metavar="NAME",
            help="ssd-hs, ssd, paper or quick; or a baseline: bin, dic, fcn or fine.",
        ),
    ] = "ssd-hs",
    recipe: Recipe = None,
    network: Annotated[
        str, Option(metavar="NAME|PATH", help="The network whose trunk is shared.")
    ] = "default",
    workers: TrainWorkers = 1,
    device: Device = "auto",
    address: Address = None,
    source_options: SourceOptions = None,
    out_options: OutOptions = None,
    verbose: Verbose = False,
) -> None:
    """Train SSD's shape network, and fit SSD-HS's weights.

    The same command again continues from the last finished shard or epoch.
    """
    description = popout.train_ssd(**context.params, say=print_line)
    _print_summary(
        description,
        out,
        f"Patches: {description['patches']:,}; validation MAE {description['patch_mae']:.4f}",
    )


def _print_summary(description: dict[str, Any], out: str, remark: str) -> None:
    for label, scores in validation_scores(description).items():
        print(f"{label}: {headline(scores)}")
    print(remark)
    print(f"Model: {out}")
