"""How a run ended."""

from dataclasses import dataclass

from popout.errors import PopoutError
from popout.sources.base import Source
from popout.store.folder import OutputFolder
from popout.store.schema import OK, SKIPPED, RowCounts


@dataclass(frozen=True)
class Summary:
    """How a run ended.

    Attributes:
        out: OUT, in full.
        ok: The inputs that have a result, whichever run made it.
        failed: The inputs that have none.
        failures: Those inputs by cause.
        computed: The rows that this run made or changed.
        passed_over: Files that are not images.
        vanished: Inputs of earlier runs that are no longer in the source.
        seconds: How long the run took.
        corrected: The results that are made from a mask of yours.
        unusable_corrections: Each mask of yours that cannot be used, with the reason.
        set_aside: Masks of yours that this run moved, because their photos had changed.
        diverted: Files that this run wrote under another name, because yours were in the way.
        escalated: The results that the model of `escalate` made, in whichever run.
    """

    out: str
    ok: int
    failed: int
    failures: dict[str, int]
    computed: int
    passed_over: int
    vanished: int
    seconds: float
    corrected: int
    unusable_corrections: list[str]
    set_aside: int
    diverted: int
    escalated: int


def summarise(
    counts: RowCounts,
    source: Source,
    folder: OutputFolder,
    skipped: int,
    vanished: int,
    escalated: int,
    seconds: float,
) -> Summary:
    """Turn a run's counts into its summary. Raises if no image has a result."""
    skipped += counts.statuses[SKIPPED]
    if not counts.statuses[OK]:
        if not counts.causes:
            raise no_images(source, skipped)
        listed = ", ".join(f"{count:,} {cause}" for cause, count in counts.failures.items())
        raise PopoutError(
            f"every image failed: {listed}. Each one's error is in {folder.journal.results}."
        )
    return Summary(
        out=str(folder.root),
        ok=counts.statuses[OK],
        failed=counts.causes.total(),
        failures=counts.failures,
        computed=counts.computed,
        passed_over=skipped,
        vanished=vanished,
        seconds=seconds,
        corrected=counts.corrected,
        unusable_corrections=sorted(counts.unusable),
        set_aside=counts.set_aside,
        diverted=counts.diverted,
        escalated=escalated,
    )


def no_images(source: Source, skipped: int) -> PopoutError:
    """Make the error for a source that holds no image."""
    others = f" It has {skipped:,} other files." if skipped else ""
    chosen = f' with --member "{member}"' if (member := source.columns.member) else ""
    return PopoutError(f"found no image in {source}{chosen}.{others}")
