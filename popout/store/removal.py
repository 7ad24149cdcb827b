"""Removing rows and their files: `--prune`, `--overwrite`, and the checks that come first."""

import contextlib
import itertools
import json

import pyarrow as pa
import pyarrow.compute as pc

from popout.errors import PopoutError, UnreadableImageError
from popout.ops import formats
from popout.outputs.base import Row
from popout.outputs.mask import Mask
from popout.outputs.registry import Outputs
from popout.sources.base import Input
from popout.sources.reader import Reader
from popout.storage.location import prefetch
from popout.storage.tables import DamagedFileError, read_table
from popout.store.catalog import STILL_THERE, Catalog
from popout.store.files import RowFiles, Strays
from popout.store.folder import OutputFolder
from popout.store.schema import FAILED, OK, RELEASED, ROWS

_ABSENT = f"FROM stored ANTI JOIN listed ON listed.path = stored.path AND {STILL_THERE}"
"""The rows whose inputs are gone."""
_PLACEHOLDER = f"""
    status != '{OK}' AND coalesce(files, 0) = 0 AND (status != '{FAILED}' OR input_version IS NULL)
"""
"""A row that stood for something other than an image, and goes when that does."""
_SHOWN = f"status IN ('{OK}', '{FAILED}')"


def count_vanished(catalog: Catalog) -> int:
    """Count the results whose inputs are no longer in the source."""
    return int(catalog.value(f"SELECT count(*) {_ABSENT} WHERE {_SHOWN} AND NOT ({_PLACEHOLDER})"))


def has_readable_image(catalog: Catalog, reader: Reader) -> bool:
    """Read inputs until one starts as an image does."""
    for batch in catalog.batches("""
        SELECT * EXCLUDE position FROM listed WHERE unavailable IS NULL
        ORDER BY needs_sniffing, position
    """):
        for fields in batch.to_pylist():
            with contextlib.suppress(UnreadableImageError):
                if formats.starts_as_image(reader.read(Input(**fields)) or b""):
                    return True
    return False


def check_reachable(catalog: Catalog, prune: bool) -> None:
    """Refuse to remove results whose inputs may only be out of sight."""
    hidden = catalog.value(
        f"""
        WITH absent AS (SELECT string_split(stored.path, '/') AS steps {_ABSENT} WHERE {_SHOWN})
        SELECT path FROM listed WHERE unavailable IN ('unlisted', 'dangling')
            AND (($prune AND unavailable = 'unlisted') OR rtrim(path, '/') IN (
                SELECT array_to_string(steps[:depth], '/')
                FROM (SELECT steps, generate_subscripts(steps, 1) AS depth FROM absent)))
        LIMIT 1
        """,
        prune=prune,
    )
    if hidden:
        flag = "--prune" if prune else "--overwrite"
        raise PopoutError(
            f"{hidden} cannot be listed, so {flag} would remove its results.\n"
            "Bring it back, or remove it from SOURCE."
        )


def check_prune_share(catalog: Catalog, vanished: int) -> None:
    """Refuse to prune more than half of the results."""
    if 2 * vanished > (total := catalog.value(f"SELECT count(*) FROM stored WHERE {_SHOWN}")):
        raise PopoutError(
            f"--prune would remove {vanished:,} of {total:,} rows, and their files.\n"
            "Check that all of SOURCE is there. If it is, add --force."
        )


def remove_placeholders(catalog: Catalog, folder: OutputFolder) -> None:
    _release(catalog, folder, f"{_ABSENT} WHERE {_PLACEHOLDER}")


def remove_vanished(catalog: Catalog, folder: OutputFolder) -> None:
    _release(catalog, folder, _ABSENT)


def remove_all(catalog: Catalog, folder: OutputFolder, unfinished: Outputs) -> None:
    """Remove every row, and the files of `unfinished` that a run stored without their rows."""

    def own_strays(task: Row) -> list[str]:
        return [
            name
            for output in unfinished.values()
            for suffix in (output.suffixes if output.folder else ())
            for name in itertools.islice(
                output.file_names(task["path"], suffix, key=task["key"]), 2
            )
            if (folder.root / name).exists() and output.has_own_form((folder.root / name).read())
        ]

    catalog.add("begun", 0, ROWS.empty_table(), "path, key")
    for shard in folder.shards.files():
        with contextlib.suppress(DamagedFileError):
            catalog.add("begun", 1, read_table(folder.shards / shard.path, ["path", "key"]))
    for batch in catalog.batches("SELECT begun.* FROM begun ANTI JOIN stored USING (path)"):
        strays = prefetch(own_strays, batch.to_pylist())
        folder.root.remove_files(itertools.chain.from_iterable(strays))
    _release(catalog, folder, "FROM stored")


def _release(catalog: Catalog, folder: OutputFolder, rows: str) -> None:
    """Remove these rows and popout's files. A hidden row stays for any file of the user's."""

    def release(row: Row) -> tuple[list[str], Row | None]:
        files = RowFiles(folder, row, Strays())
        own, products = files.release(), {Mask.kind: ""} if Mask.kind in files.files else {}
        left = {"status": RELEASED, "files": files.as_column(), "products": json.dumps(products)}
        return own, row | left | {"replacing": False} if files.files else None

    journal = folder.journal
    catalog.execute(
        f"CREATE OR REPLACE TABLE doomed AS SELECT bucket, stored.path {rows} ORDER BY 1"
    )
    for (index,) in catalog.execute("SELECT DISTINCT bucket FROM doomed"):
        stored = journal.bucket(index, catalog.buckets)
        paths = pa.concat_tables(catalog.batches(f"SELECT path FROM doomed WHERE bucket = {index}"))
        chosen = pc.is_in(stored["path"], paths["path"])
        parts = [stored.filter(pc.invert(chosen))]
        for batch in stored.filter(chosen).to_batches(4096):
            released = list(prefetch(release, batch.to_pylist()))
            folder.root.remove_files(name for own, _ in released for name in own)
            parts.append(pa.Table.from_pylist([row for _, row in released if row], ROWS))
        journal.replace(index, catalog.buckets, pa.concat_tables(parts))
