"""One pass over the inputs in a catalog: plan them, record the run, and do the work."""

from dataclasses import dataclass, field

from msgspec.structs import replace

from popout.models.escalation import Escalation
from popout.models.registry import ModelFolder
from popout.outputs.picture import Picture
from popout.outputs.registry import Outputs
from popout.pipelines.run.compute import Compute
from popout.pipelines.run.task import Job
from popout.sources.base import Source
from popout.sources.http.options import DownloadOptions
from popout.store.catalog import Catalog
from popout.store.files import Strays
from popout.store.folder import OutputFolder, RunRecord
from popout.store.lease import Lease
from popout.store.planner import TASKS, build_plan, health_probes
from popout.store.schema import RowCounts
from popout.store.spill import Spill
from popout.store.templates import check_names_are_free


@dataclass
class Passes:
    """Most runs make one. To a later pass, an earlier one's rows are like any that are done."""

    source: Source
    folder: OutputFolder
    model: ModelFolder
    escalation: Escalation | None
    outputs: Outputs
    timeout: float
    downloads: DownloadOptions
    compute: Compute
    lease: Lease
    shown: bool
    record: RunRecord
    _counts: RowCounts = field(default_factory=RowCounts)

    def make(
        self,
        catalog: Catalog,
        number: int = 1,
        own_strays: bool = False,
        retry_failed: bool = False,
        moved: bool = False,
    ) -> RowCounts:
        """Count the catalog's inputs, with what every pass has done to them. It is closed here."""
        folder = self.folder
        folder.tidy()
        catalog.load_files(folder.files(self.compute.helpers()))
        check_names_are_free(catalog, self.outputs)
        self._store_backdrops()
        with Spill(TASKS) as spill:
            plan = build_plan(
                catalog,
                folder.journal,
                spill,
                self.outputs,
                self.model.config.seconds,
                retry_failed=retry_failed,
                moved=moved,
                escalation=self.escalation,
            )
            probes = health_probes(catalog) if plan.tasks else ()
            catalog.close()
            self.record = replace(
                self.record,
                run=number,
                tasks=self.record.tasks + plan.tasks,
                foreign_files=plan.has_strays and not own_strays,
            )
            folder.store(self.record)
            counts, before = plan.done, self._counts
            counts += RowCounts(computed=before.computed, diverted=before.diverted)
            if plan.tasks:
                job = Job(
                    self.source,
                    folder,
                    self.model,
                    self.outputs,
                    number,
                    self.timeout,
                    probes,
                    Strays(plan.has_strays, own_strays),
                    self.downloads,
                    self.escalation,
                )
                try:
                    counts += self.compute.work(job, plan, self.lease.check, self.shown)
                except KeyboardInterrupt:
                    folder.journal.compact()
                    raise
        self._counts = counts
        return counts

    def _store_backdrops(self) -> None:
        for output in self.outputs.values():
            if isinstance(output, Picture) and output.backdrop and output.style.picture:
                place = self.folder.backdrops / output.style.picture
                place.write(output.backdrop, self.folder.journal.scratch)
