"""`popout train`."""

import sys
from typing import Annotated

from typer import Argument, Option, Typer

import popout
from popout.models.card import headline

app = Typer(no_args_is_help=True, help="Train a model on images and masks.")


@app.command()
def net(
    data: Annotated[
        str,
        Argument(metavar="DATA", help="A folder or URL with images/ and masks/, paired by stem."),
    ],
    out: Annotated[str, Argument(metavar="OUT", help="Becomes the model's folder, for --model.")],
    *,
    preset: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="tuned, frozen, finetune or quick. [default: tuned; with --init, finetune]",
        ),
    ] = None,
    recipe: Annotated[
        str | None, Option(metavar="FILE.toml", help="Settings that replace the preset's.")
    ] = None,
    init: Annotated[
        str | None, Option(metavar="NAME|PATH", help="Fine-tune this model, such as default.")
    ] = None,
    workers: Annotated[
        int, Option(metavar="N", min=1, help="Ray Train workers, which share the cores.")
    ] = 1,
) -> None:
    """Train the saliency network.

    The same command again continues from the last finished stage or epoch.
    """
    description = popout.train_net(
        data,
        out,
        preset=preset,
        recipe=recipe,
        init=init,
        workers=workers,
        say=lambda line: print(line, file=sys.stderr, flush=True),
    )
    checks = description["validation"]
    for precision in ("float32", "int8"):
        print(f"{precision}: {headline(checks[precision])}")
    print(f"False objects: {checks['false_objects']} in {checks['empty_scenes']} empty scenes")
    print(f"Model: {out}")
