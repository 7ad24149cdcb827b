"""The course of a run: list, plan, work, and fold the journal into results."""

import logging
import os
import shlex
import time
from collections.abc import Iterable
from contextlib import ExitStack, closing
from datetime import UTC, datetime

from msgspec.structs import replace

from popout.errors import PopoutError
from popout.executors.devices import Device
from popout.logs import forward_logs, print_line
from popout.models import registry
from popout.models.escalation import Escalation, in_use
from popout.ops import formats
from popout.outputs.registry import Outputs, output_named, requested_outputs, variants
from popout.outputs.style import Settings as PictureSettings
from popout.pipelines.run import resume
from popout.pipelines.run.compute import Compute, Engine, check_paths
from popout.pipelines.run.listing import Listing
from popout.pipelines.run.passes import Passes
from popout.pipelines.run.summary import Summary, summarise
from popout.sources.base import Input, Source
from popout.sources.http.options import DownloadOptions
from popout.sources.reader import Reader
from popout.sources.registry import open_source
from popout.storage.location import Location, Url, storage_errors
from popout.storage.options import GivenOptions
from popout.storage.urls import USER_AGENT, without_secrets
from popout.store import removal
from popout.store.catalog import Catalog
from popout.store.folder import FORMAT, REPORT, STATE, OutputFolder, PastRun, RunRecord, Settings
from popout.store.lease import Lease
from popout.store.naming import name_repeats
from popout.store.planner import health_probes
from popout.store.report_page import remove_page
from popout.store.templates import check_templates
from popout.version import __version__

logger = logging.getLogger(__name__)


def run(
    source: Url,
    out: Url,
    *,
    model: Url = "default",
    escalate: Url | None = None,
    below: float | None = None,
    write: str | Iterable[str] = "mask",
    crop: str | Iterable[str] = (),
    crop_size: int | None = None,
    background: str | None = None,
    trim: bool = False,
    canvas: str | None = None,
    fill: str | float | None = None,
    size: int | None = None,
    format: str | None = None,
    quality: int | None = None,
    name: str | None = None,
    credits: bool = False,
    outputs: Url | None = None,
    masks_in_rows: bool = False,
    column: str | None = None,
    key_column: str | None = None,
    member: str | None = None,
    user_agent: str | None = None,
    host_requests: int | None = None,
    source_options: GivenOptions = None,
    out_options: GivenOptions = None,
    workers: int | None = None,
    engine: Engine = "auto",
    device: Device = "auto",
    address: str | None = None,
    timeout: float = 30,
    retry_failed: bool = False,
    prune: bool = False,
    force: bool = False,
    source_moved: bool = False,
    keep_old_rows: bool = False,
    overwrite: bool = False,
    progress: bool = True,
    verbose: bool = False,
) -> Summary:
    """Find the salient objects of every image in a source, and store their masks and rows.

    The same call again does only what is left.

    Args:
        source: A file, folder, URL prefix, glob, archive or manifest.
        out: The folder or URL prefix for the results.
        model: A shipped model's name, a folder or URL that `popout train` made, or an ONNX file.
        escalate: A second model, such as "best", for the images that the first doubts. Finished
            rows go on to it too.
        below: The confidence under which an image goes on. By default 0.9.
        write: The files to write: any of "mask", "cutout" and "crop", or "none".
        crop: Shapes to find a crop of, such as "16:9".
        crop_size: The longer side of crop files, in pixels.
        background: Behind cut-outs: a CSS colour, "blur", or a picture's file.
        trim: Crop cut-outs' transparent margins.
        canvas: Centre cut-outs on a canvas of this size, such as "2000x2000".
        fill: The share of the canvas that the subject takes. By default "85%".
        size: The longer side of cut-outs, in pixels.
        format: Of cut-outs and crops: "png", "jpg", "webp" or "avif".
        quality: From 1 to 100, for a format other than PNG.
        name: A template for the names of cut-outs and crops, with {key}, {stem} or {path}.
        credits: Carry each photo's credit and copyright fields over to them.
        outputs: A TOML file of further renditions, each a table of these settings.
        masks_in_rows: Store masks in the column `mask_png`, in place of files.
        column: A table's column of paths, URLs or image bytes. Later runs remember it.
        key_column: A column to carry into `key`. Later runs remember it.
        member: Which members of tar and zip files are the images, by all that follows the first
            dot, such as "jpg" or "jpg,png". Later runs remember it.
        user_agent: What to tell web servers in place of popout's name and version.
        host_requests: The most requests to have under way to one web host.
        source_options: How `source` is reached, such as {"anonymous": True}. They also hold for
            the objects that a manifest lists.
        out_options: How `out` is reached, such as {"profile": "results"}.
        workers: How many cores to use, here or on the cluster. By default all.
        engine: "ray", "local", or "auto" to start Ray when the job repays it.
        device: "cpu", "cuda", or "auto" to take a usable GPU if one is there.
        address: A Ray cluster, as "HOST:PORT" or "auto"; or "local". By default $RAY_ADDRESS.
        timeout: Seconds for one image, and as many again for each 20 megapixels. Also the seconds
            for one download that is slow.
        retry_failed: Try failed inputs again.
        prune: Remove the rows and files of inputs that have vanished.
        force: Let `prune` remove more than half of the rows.
        source_moved: The source is the same archive in a new place.
        keep_old_rows: Go on with a model other than the one that made the rows.
        overwrite: Remove what popout wrote in `out`, and start again.
        progress: Show the device and the progress on standard error.
        verbose: Show each step there too.

    Raises:
        PopoutError: The run cannot finish, finds no image, or every image fails.
    """
    began, started = time.monotonic(), _now()
    if timeout <= 0:
        raise PopoutError("--timeout must be above zero.")
    style = PictureSettings(
        background, trim, canvas, fill, size, None, crop_size, format, quality, name, credits
    )
    wanted = requested_outputs(write, crop, style, outputs, masks_in_rows)
    downloads = DownloadOptions(timeout, user_agent or USER_AGENT, host_requests)
    chosen, folder = registry.find(model), OutputFolder(Location.of(out, out_options))
    escalation = Escalation.requested(chosen, escalate, below)
    models = in_use(chosen, escalation).values()
    compute = Compute.choose(workers, engine, device, address, models)

    with (
        forward_logs(print_line if progress else None, verbose),
        storage_errors(f"write to {folder.root}"),
        ExitStack() as stack,
    ):
        with storage_errors(f"read {without_secrets(os.fspath(source))}"):
            place = Location.of(source, source_options, downloads.user_agent)
            details = place.details()  # With wrong credentials, SOURCE is named before OUT.
        continued = None if overwrite else folder.record()
        columns = resume.remembered_columns(column, key_column, member, continued)
        with storage_errors(f"read {place}"):
            inputs = open_source(place, details, columns)
        compute.connect(stack)
        _check_not_a_picture(inputs, folder)
        folder.prepare(inputs)
        lease = stack.enter_context(Lease(folder.leases, str(folder.root)))
        folder = OutputFolder(folder.root.fenced(lease.fence))
        earlier = folder.record()
        continued, mixes = None if overwrite else earlier, overwrite or keep_old_rows
        moved = bool(continued and resume.has_moved(folder, continued, inputs, source_moved))
        if earlier and not mixes:
            resume.check_model(folder, earlier.model, earlier.weights, chosen, earlier.own_model)
        if compute.address:
            check_paths(inputs, models, folder)
        if not (continued and continued.finished):  # There will be work.
            compute.start_early(stack, chosen, timeout, escalation)
        record = RunRecord(
            format=FORMAT,
            popout=__version__,
            source=str(inputs),
            model=chosen.name,
            weights=chosen.config.sha256,
            settings=Settings(
                variants(wanted), columns.image, columns.key, columns.name, columns.member
            ),
            run=0,
            started=started,
            finished=None,
            tasks=0,
            history=continued.history if continued else [],
            own_model=not chosen.is_shipped,
        )
        job = inputs, folder, chosen, escalation, wanted, timeout, downloads
        passes = Passes(*job, compute, lease, progress, record)

        catalog = stack.enter_context(closing(Catalog(lease.workspace)))
        listing = Listing(inputs, folder, catalog, compute.helpers(), progress)
        stack.callback(listing.close)
        is_new = not earlier and _may_start_early(inputs, folder, wanted)
        for first in listing.head_starts() if is_new else ():
            _start_on(first, passes)
        listing.finish()
        lease.check()
        if earlier and earlier.format < FORMAT:  # Before any row is stored in the new format.
            folder.store(replace(earlier, format=FORMAT))
        catalog.load_rows(folder.journal, not earlier or earlier.popout != __version__)
        if not (earlier or mixes):
            resume.check_rows_model(folder, catalog, chosen, escalation)
        number = 1 if is_new else resume.next_number(earlier, catalog)
        own_strays = resume.may_have_left_files(earlier, catalog)
        name_repeats(catalog)
        check_templates(catalog, wanted)
        removes = (False, False, False) if is_new else (prune, force, overwrite)
        vanished = _remove(catalog, folder, inputs, downloads, earlier, *removes)
        counts = passes.make(catalog, number, own_strays, retry_failed and not is_new, moved)
        record = passes.record
        lease.check()
        folder.journal.compact()
        folder.tidy()
        seconds = time.monotonic() - began
        if counts.computed:
            record.history.append(PastRun(started, counts.computed, round(seconds, 2)))
        if continued and counts.weights and not counts.weights[record.weights]:  # It made no row.
            kept = {name: getattr(continued, name) for name in ("model", "weights", "own_model")}
            record = replace(record, **kept)
        folder.store(replace(record, finished=_now()))
    escalated = counts.weights[escalation.weights] if escalation else 0
    return summarise(counts, inputs, folder, catalog.skipped, vanished, escalated, seconds)


def _check_not_a_picture(source: Source, folder: OutputFolder) -> None:
    """Refuse to make a folder with a picture's name for one photo."""
    is_photo = source.file and formats.by_suffix(source.file.path)
    if is_photo and formats.by_suffix(folder.root.name) and not (folder.root / STATE).exists():
        raise PopoutError(
            "OUT is a folder. For one photo and one picture, use\n"
            + shlex.join(["popout", "predict", str(source), "--cutout", str(folder.root)])
        )


def _may_start_early(source: Source, folder: OutputFolder, outputs: Outputs) -> bool:
    """Tell whether to work on a bucket's first inputs while the rest are listed.

    Stored rows, and names from a template, must first be checked against the whole listing.
    """
    is_prefix = source.root.store and not source.file
    has_template = any(output.has_template for output in outputs.values())
    return bool(is_prefix) and not has_template and folder.journal.is_empty()


def _start_on(inputs: list[Input], passes: Passes) -> None:
    logger.info(f"working on the first {len(inputs):,} files while the rest are listed")
    with closing(Catalog(passes.lease.workspace, "first")) as catalog:
        catalog.load_inputs(inputs)
        catalog.load_rows(passes.folder.journal)
        name_repeats(catalog)
        passes.make(catalog)


def _remove(
    catalog: Catalog,
    folder: OutputFolder,
    source: Source,
    downloads: DownloadOptions,
    earlier: RunRecord | None,
    prune: bool,
    force: bool,
    overwrite: bool,
) -> int:
    """Remove what the flags ask for, once that is safe. Returns how many inputs have vanished."""
    vanished = 0 if overwrite else removal.count_vanished(catalog)
    if not ((prune or overwrite) and (earlier or catalog.value("SELECT count(*) FROM stored"))):
        removal.remove_placeholders(catalog, folder)
        return vanished
    reader = Reader(source, health_probes(catalog), downloads)
    with storage_errors(f"read {source}"), closing(reader):
        if (overwrite or vanished) and not removal.has_readable_image(catalog, reader):
            raise PopoutError(f"found no image that can be read in {source}. Nothing was removed.")
    removal.check_reachable(catalog, prune=not overwrite)
    if overwrite:
        begun = earlier.settings.products if earlier and not earlier.foreign_files else {}
        removal.remove_all(catalog, folder, {name: output_named(name) for name in begun})
        remove_page(folder.root / REPORT)
    else:
        if not force:
            removal.check_prune_share(catalog, vanished)
        removal.remove_vanished(catalog, folder)
    catalog.load_rows(folder.journal)
    return vanished


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")
