"""What a run takes over from the earlier runs in its OUT, and whether it may."""

import logging

from popout.errors import PopoutError
from popout.models.escalation import Escalation
from popout.models.registry import ModelFolder
from popout.sources.base import Source
from popout.sources.columns import Columns
from popout.storage.urls import without_secrets
from popout.store.catalog import Catalog
from popout.store.folder import OutputFolder, RunRecord
from popout.store.schema import OK, RELEASED

logger = logging.getLogger(__name__)


def remembered_columns(
    column: str | None, key: str | None, member: str | None, earlier: RunRecord | None
) -> Columns:
    """Fill in the columns that an earlier run was given."""
    if not earlier:
        return Columns(column, key, key, member)
    before = earlier.settings
    member = before.member if member is None else member
    return Columns(column or before.column, key or before.key_column, before.name_column, member)


def has_moved(folder: OutputFolder, earlier: RunRecord, source: Source, allowed: bool) -> bool:
    """Tell whether SOURCE is another place than before, and refuse that unless it is allowed."""
    moved = without_secrets(earlier.source) != str(source)
    if moved and not allowed:
        raise PopoutError(
            f"{folder.root} holds results of {earlier.source}, and this run reads {source}.\n"
            "If the archive has moved, pass --source-moved. To start again, pass --overwrite."
        )
    return moved


def check_model(
    folder: OutputFolder, name: str, weights: str, model: ModelFolder, was_own: bool = False
) -> None:
    """Refuse a model other than the one with these weights, unless a release has replaced them."""
    if weights == model.config.sha256:
        return
    if name != model.name or was_own or not model.is_shipped:
        raise PopoutError(
            f'{folder.root} holds results of model "{name}" (weights {weights[:8]}), '
            f'and this run uses "{model.name}" (weights {model.config.sha256[:8]}).\n'
            "To keep the old rows and go on with the new model, pass --keep-old-rows. "
            "To start again, pass --overwrite."
        )
    logger.info(
        f'"{name}" has new weights ({model.config.sha256[:8]}, were {weights[:8]}). '
        "Finished rows stay as they are; --overwrite would compute them again."
    )


def check_rows_model(
    folder: OutputFolder, catalog: Catalog, model: ModelFolder, escalation: Escalation | None
) -> None:
    """Refuse a model other than the newest row's, in a folder whose record is lost."""
    newest = f"""
        SELECT model, weights FROM stored WHERE status = '{OK}' AND weights != $second
        ORDER BY run DESC LIMIT 1
    """
    for name, weights in catalog.execute(newest, second=escalation.weights if escalation else ""):
        check_model(folder, name, weights, model)


def next_number(earlier: RunRecord | None, catalog: Catalog) -> int:
    """Number this run above every stored row, even if the record of earlier runs is lost."""
    stored = catalog.value("SELECT max(coalesce(checked, run)) FROM stored")
    return max(int(stored or 0), earlier.run if earlier else 0) + 1


def may_have_left_files(earlier: RunRecord | None, catalog: Catalog) -> bool:
    """Tell whether files without a row may be popout's: a run was cut off, or rows were lost."""
    without_ledger = f"""
        SELECT count(*) = 0 OR bool_or(files IS NULL) FROM stored
        WHERE status IN ('{OK}', '{RELEASED}')
    """
    if not earlier or earlier.foreign_files:
        return False
    return not earlier.finished or bool(catalog.value(without_ledger))
