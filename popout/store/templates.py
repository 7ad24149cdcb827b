"""Checking, before any work, that a template gives every input a name of its own."""

import pyarrow as pa

from popout.errors import PopoutError
from popout.outputs.picture import Picture
from popout.outputs.registry import Outputs
from popout.store.catalog import Catalog

_IMAGES = "SELECT path, key FROM listed WHERE NOT needs_sniffing AND problem IS NULL"
_REPEATED = """
    WITH repeated AS (
        SELECT hash(fold(name)) AS folded FROM wanted GROUP BY ALL HAVING count(*) > 1 LIMIT 1)
    SELECT name, path FROM wanted WHERE hash(fold(name)) IN (FROM repeated) ORDER BY path LIMIT 2
"""
_HELD = """
    WITH files AS (SELECT path, name || unnest($suffixes) AS name FROM wanted)
    SELECT files.name, files.path, recorded.path, recorded.path IN (FROM listed SELECT path)
    FROM files JOIN recorded ON recorded.name = hash(files.name)
    WHERE recorded.path != files.path AND recorded.name IN (FROM present SELECT name) LIMIT 1
"""
_PART = 2**18


def check_templates(catalog: Catalog, outputs: Outputs) -> None:
    """Refuse a name that is missing, or that two inputs would share."""
    for output in _templated(outputs):
        _load_names(catalog, output)
        if pair := catalog.execute(_REPEATED):
            (name, first), (_, second) = pair
            raise PopoutError(
                f"{first} and {second} would both be named {name}.\n"
                "Give them different keys, or add {stem} or {path} to --name."
            )


def check_names_are_free(catalog: Catalog, outputs: Outputs) -> None:
    """Refuse a name that another row's file has. OUT's files must be in the catalog."""
    for output in _templated(outputs) if catalog.value("SELECT count(*) FROM recorded") else ():
        _load_names(catalog, output)
        for name, path, owner, is_listed in catalog.execute(_HELD, suffixes=list(output.suffixes)):
            remedy = "Delete that file." if is_listed else "That input is gone: pass --prune."
            raise PopoutError(
                f"{path} would be named {name}, which is a file of {owner}.\n{remedy}"
            )


def _templated(outputs: Outputs) -> list[Picture]:
    return [it for it in outputs.values() if isinstance(it, Picture) and it.has_template]


def _load_names(catalog: Catalog, output: Picture) -> None:
    """Fill the table `wanted`, a part of the listing at a time."""
    for number, start in enumerate(range(0, catalog.inputs, _PART)):
        within = "position >= $start AND position < $end"
        rows = catalog.execute(f"{_IMAGES} AND {within}", start=start, end=start + _PART)
        names = [output.templated_name(path, key) for path, key in rows]
        for (path, key), name in zip(rows, names, strict=True):
            if name is None:
                lacks_key = not key and "{key}" in (output.style.name or "")
                cause = "has no key. See --key-column" if lacks_key else "would get too long a name"
                raise PopoutError(f"--name cannot name every input: {path} {cause}.")
        columns = {"path": [path for path, _ in rows], "name": names}
        catalog.add(
            "wanted", number, pa.table(columns, pa.schema(dict.fromkeys(columns, "string")))
        )
