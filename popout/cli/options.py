"""Options that several commands have."""

from typing import Annotated, Literal

from typer import Option

Address = Annotated[
    str | None,
    Option(
        metavar="RAY_ADDRESS",
        help="A Ray cluster: HOST:PORT or auto; or local. [default: $RAY_ADDRESS]",
    ),
]
SourceOptions = Annotated[
    list[str] | None,
    Option(
        "--source-option",
        metavar="NAME=VALUE",
        envvar="POPOUT_SOURCE_OPTIONS",
        help="How the photos' bucket is reached, such as anonymous=true. May be repeated.",
    ),
]
OutOptions = Annotated[
    list[str] | None,
    Option(
        "--out-option",
        metavar="NAME=VALUE",
        envvar="POPOUT_OUT_OPTIONS",
        help="How OUT's bucket is reached, such as profile=results. May be repeated.",
    ),
]
Verbose = Annotated[bool, Option("--verbose", help="Show each step on standard error.")]
Device = Annotated[
    Literal["auto", "cpu", "cuda"], Option(help="auto takes a usable GPU if one is there.")
]
Model = Annotated[
    str,
    Option(
        metavar="NAME|PATH",
        help="default, fast, best, rst, ssd, ssd-hs, what `train` made, or FILE.onnx.",
    ),
]
Escalate = Annotated[
    str | None,
    Option(metavar="NAME|PATH", help="A second model for doubtful images, such as best."),
]
Below = Annotated[
    float | None,
    Option(metavar="CONFIDENCE", help="Under this an image is doubtful. [default: 0.9]"),
]
Timeout = Annotated[
    float, Option(metavar="SECONDS", help="Time for one image, and again for each 20 MP.")
]
Crop = Annotated[
    list[str] | None, Option(metavar="W:H", help="Find a crop of this shape. May be repeated.")
]
Background = Annotated[
    str | None,
    Option(
        metavar="COLOUR|blur|FILE", help="Behind cut-outs: a CSS colour, the photo, or a picture."
    ),
]
Trim = Annotated[bool, Option("--trim", help="Crop cut-outs' transparent margins.")]
Canvas = Annotated[str | None, Option(metavar="WxH", help="Centre cut-outs on a canvas.")]
Fill = Annotated[
    str | None, Option(metavar="PERCENT", help="How much of it they take. [default: 85%]")
]
Size = Annotated[int | None, Option(metavar="PIXELS", help="The longer side of cut-outs.")]
Format = Annotated[str | None, Option(metavar="png|jpg|webp|avif", help="The pictures' format.")]
Quality = Annotated[int | None, Option(metavar="1-100", help="For jpg, webp and avif.")]
Credits = Annotated[
    bool, Option("--credits", help="Carry credit and copyright over to the pictures.")
]
