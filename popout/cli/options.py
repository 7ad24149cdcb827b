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
Verbose = Annotated[bool, Option("--verbose", help="Show each step on standard error.")]
Device = Annotated[
    Literal["auto", "cpu", "cuda"], Option(help="auto takes a usable GPU if one is there.")
]
