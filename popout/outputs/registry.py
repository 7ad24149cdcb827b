"""The kinds of output, and sets of outputs as options and rows spell them."""

import json
from collections.abc import Iterable

from popout.errors import PopoutError
from popout.ops.aspect import parse_aspect
from popout.outputs.base import Output, OutputOptions
from popout.outputs.crop import Crop, CropWindow
from popout.outputs.cutout import Cutout
from popout.outputs.mask import Mask, MaskInRow

KINDS = {kind.kind: kind for kind in (Mask, MaskInRow, Cutout, CropWindow, Crop)}
FOLDERS = {name: kind.folder for name, kind in KINDS.items() if kind.folder}
"""The folder of each kind that is a file."""

Outputs = dict[str, Output]
"""Outputs by name."""


def requested_outputs(
    write: str | Iterable[str],
    crop: str | Iterable[str] = (),
    crop_size: int | None = None,
    background: str | None = None,
    masks_in_rows: bool = False,
) -> Outputs:
    """Validate the options of `popout run` that have these names, and list what they ask for."""
    kinds = frozenset(_split(write))
    if kinds != {"none"} and not (kinds and kinds <= FOLDERS.keys()):
        raise PopoutError(
            f"--write takes any of {', '.join(FOLDERS)}, or else none. "
            f'It got "{",".join(sorted(kinds))}".'
        )
    aspects = tuple(parse_aspect(text)[0] for text in _split(crop))
    options = OutputOptions(kinds, aspects, crop_size, background, masks_in_rows)
    return {output.name: output for kind in KINDS.values() for output in kind.requested(options)}


def output_named(name: str, variant: str = "") -> Output:
    kind, _, label = name.partition(" ")
    return KINDS[kind](label, variant)


def variants(outputs: Outputs) -> dict[str, str]:
    """Spell outputs as the column `products` and `run.json` do: each name with its variant."""
    return {name: output.variant for name, output in outputs.items()}


def parse_outputs(products: str | None) -> Outputs:
    """Read a cell of the column `products`."""
    return {name: output_named(name, how) for name, how in json.loads(products or "{}").items()}


def _split(values: str | Iterable[str]) -> list[str]:
    joined = values if isinstance(values, str) else ",".join(values)
    return [part.strip().lower() for part in joined.split(",") if part.strip()]
