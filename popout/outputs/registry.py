"""The kinds of output, and sets of outputs as options and rows spell them."""

import json
import os
from collections.abc import Iterable

from popout.errors import PopoutError
from popout.ops.aspect import parse_aspect
from popout.outputs.base import Output, OutputOptions
from popout.outputs.crop import Crop, CropWindow
from popout.outputs.cutout import Cutout
from popout.outputs.mask import Mask, MaskInRow
from popout.outputs.rendition import Rendition
from popout.outputs.style import Settings, read_renditions

KINDS = {kind.kind: kind for kind in (Mask, MaskInRow, Cutout, CropWindow, Crop, Rendition)}
FOLDERS = {name: kind.folder for name, kind in KINDS.items() if kind.folder}
"""The folder of each kind that is a file."""
_WRITTEN = Mask.kind, Cutout.kind, Crop.kind
"""The values of `--write`."""

Outputs = dict[str, Output]
"""Outputs by name."""


def requested_outputs(
    write: str | Iterable[str],
    crop: str | Iterable[str] = (),
    settings: Settings | None = None,
    renditions: str | os.PathLike[str] | None = None,
    masks_in_rows: bool = False,
) -> Outputs:
    """Validate these options of `popout run`, and list what they ask for."""
    kinds, settings = frozenset(_split(write)), settings or Settings()
    if kinds != {"none"} and not (kinds and kinds <= set(_WRITTEN)):
        raise PopoutError(
            f"--write takes any of {', '.join(_WRITTEN)}, or else none. "
            f'It got "{",".join(sorted(kinds))}".'
        )
    aspects = tuple(parse_aspect(text)[0] for text in _split(crop))
    if not kinds & {Cutout.kind, Crop.kind}:
        for name in ("format", "quality", "name", "credits"):
            if getattr(settings, name):
                raise PopoutError(f"--{name} needs --write cutout or crop.")
    named = {} if renditions is None else read_renditions(renditions)
    options = OutputOptions(kinds, aspects, settings, named, masks_in_rows)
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
