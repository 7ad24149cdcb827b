"""`popout predict`."""

import json
import sys
from typing import Annotated

from typer import Argument, Context, Option

import popout
from popout.cli import options
from popout.errors import PopoutError


def predict(
    context: Context,
    image: Annotated[str, Argument(metavar="IMAGE", help="A file, or - for standard input.")],
    *,
    mask: Annotated[
        str | None, Option(metavar="FILE", help="Write the mask. - is standard output.")
    ] = None,
    cutout: Annotated[
        str | None, Option(metavar="FILE", help="Write the cut-out, in the format of its suffix.")
    ] = None,
    crop: options.Crop = None,
    model: options.Model = "default",
    escalate: options.Escalate = None,
    below: options.Below = None,
    background: options.Background = None,
    trim: options.Trim = False,
    canvas: options.Canvas = None,
    fill: options.Fill = None,
    size: options.Size = None,
    format: options.Format = None,
    quality: options.Quality = None,
    credits: options.Credits = False,
    timeout: options.Timeout = 30,
) -> None:
    """Find the salient objects of one photo, and print its row as JSON.

    If a picture goes to standard output, the row goes to standard error.
    """
    piped = {name: sys.stdout.buffer for name in ("mask", "cutout") if context.params[name] == "-"}
    if len(piped) > 1:
        raise PopoutError("only one of --mask and --cutout can go to standard output.")
    if piped and sys.stdout.isatty():
        raise PopoutError("standard output is a terminal. Send the picture to a file or a pipe.")
    context.params.update(piped, image=sys.stdin.buffer if image == "-" else image, crop=crop or ())
    row = popout.predict(**context.params)
    print(json.dumps(row), file=sys.stderr if piped else sys.stdout)
