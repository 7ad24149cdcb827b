"""Listing SOURCE into the catalog, and handing out its first inputs while that goes on."""

import logging
import threading
from collections.abc import Iterator
from concurrent.futures import Future, wait
from functools import partial

from popout.executors.shards import map_shards
from popout.pipelines.run.summary import no_images
from popout.progress import counted
from popout.sources.base import Input, ListingContext, Source
from popout.storage.listing import Helpers
from popout.storage.location import storage_errors
from popout.store.catalog import Catalog
from popout.store.folder import OutputFolder

logger = logging.getLogger(__name__)

SHORT_S = 1.5
"""A listing that takes no longer is waited for."""
_PAUSE_S = 3.0
"""The listing rests so long, since it would keep the interpreter from the first pass's start."""
HEAD_STARTS = (1000, 4000, 16_000, 64_000, 256_000)
"""Each takes a few times as long as all before it, so the listing's end is never far behind."""


class Listing:
    """With `helpers`, a cluster's workers fetch pages and index archives."""

    def __init__(
        self,
        source: Source,
        folder: OutputFolder,
        catalog: Catalog,
        helpers: Helpers | None,
        shown: bool,
    ) -> None:
        self._source, self._catalog, self._shown = source, catalog, shown
        spread = partial(map_shards, what="archive indexes") if helpers else None
        self._context = ListingContext(folder.indexes, folder.filter_for(source), spread, helpers)
        self._first: list[Input] = []
        self._ended: Future[None] | None = None
        self._is_quiet, self._pause, self._closed = False, 0.0, threading.Event()

    def head_starts(self) -> Iterator[list[Input]]:
        """List on a thread, and yield ever more of the first inputs until it has ended."""
        self._ended = ended = Future[None]()

        def list_all() -> None:
            try:
                self._list()
                ended.set_result(None)
            except BaseException as error:
                ended.set_exception(error)

        threading.Thread(target=list_all, daemon=True).start()
        wait([ended], SHORT_S)
        for count in HEAD_STARTS:
            while len(self._first) < count and not ended.done():
                wait([ended], 0.1)
            if ended.done():
                return
            self._is_quiet, self._pause = True, _PAUSE_S * (count == HEAD_STARTS[0])
            try:
                yield self._first[:count]
            finally:
                self._is_quiet = False

    def finish(self) -> None:
        """Have the whole listing in the catalog."""
        self._ended.result() if self._ended else self._list()
        self._first = []
        logger.debug("listed %d inputs in %s", self._catalog.inputs, self._source)
        if not self._catalog.inputs:
            raise no_images(self._source, self._catalog.skipped)

    def close(self) -> None:
        self._closed.set()
        if self._ended:
            wait([self._ended], 2)  # A server may hold it for longer.

    def _list(self) -> None:
        with storage_errors(f"read {self._source}"):
            inputs = counted(
                self._inputs(), "files listed", lambda: self._shown and not self._is_quiet
            )
            self._catalog.load_inputs(inputs)

    def _inputs(self) -> Iterator[Input | None]:
        for item in self._source.inputs(self._context):
            if self._pause:
                self._closed.wait(self._pause)
                self._pause = 0.0
            if self._closed.is_set():
                return
            if item and self._ended and len(self._first) < HEAD_STARTS[-1]:
                self._first.append(item)
            yield item
