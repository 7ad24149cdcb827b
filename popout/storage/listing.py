"""Listing a bucket in many streams at once.

A page shows how dense the keys are, and so where to cut what follows it. The pieces are prefixes
of its last key, so they need no guess at the alphabet.
"""

import itertools
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import NamedTuple

from popout.storage.patience import UnavailableError
from popout.storage.stores.base import Object, ObjectStore, Page, Query

STREAMS = 16
_CUTS = 4
_LAST = chr(0x10FFFF)


class Helpers(NamedTuple):
    """Other machines that fetch pages."""

    streams: int = 0
    fetch: Callable[[ObjectStore, Query], Page] = ObjectStore.listed


class _Range(NamedTuple):
    """What a query finds of the keys that start with `prefix`, but not with `skipped`."""

    query: Query
    prefix: str
    skipped: str | None = None

    def own(self, page: Page) -> list[Object]:
        return [
            it
            for it in page.objects
            if it.path.startswith(self.prefix)
            and not (self.skipped and it.path.startswith(self.skipped))
        ]

    def rest(self, page: Page, cuts: bool) -> list["_Range"]:
        """Make the ranges for all that follows a page."""
        if not page.token or (page.objects and not page.objects[-1].path.startswith(self.prefix)):
            return []
        own = self.own(page) if cuts else []
        pairs = zip(own[0].path, own[-1].path, strict=False) if own else ()
        shared = sum(itertools.takewhile(bool, (one == other for one, other in pairs)))
        if not (depths := range(shared, max(shared - _CUTS, len(self.prefix)), -1)):
            return [self._replace(query=self.query._replace(token=page.token))]
        last = own[-1].path
        prefixes = [*(last[:depth] for depth in depths), self.prefix]
        outer = [self._after(it + _LAST, wider, it) for it, wider in itertools.pairwise(prefixes)]
        return [*reversed(outer), self._after(last, prefixes[0], None)]

    def _after(self, key: str, prefix: str, skipped: str | None) -> "_Range":
        # SeaweedFS loses keys if a prefix ends within a name, and `after` is in a folder below.
        asked = prefix[: prefix.rindex("/") + 1] if "/" in key[len(prefix) :] else prefix
        return _Range(Query(asked, key, limit=self.query.limit), prefix, skipped)


def list_objects(store: ObjectStore, query: Query, helpers: Helpers | None) -> Iterator[Object]:
    """Yield each object that a query finds once, in no particular order."""
    page = store.listed(query)
    yield from page.objects
    if not page.token:
        return
    helpers = helpers or Helpers()
    may_cut = query.recursive and _skips_rightly(store, query, page)
    waiting = deque(_Range(query, query.prefix).rest(page, may_cut))
    running: dict[Future[Page], tuple[_Range, bool]] = {}
    pool = ThreadPoolExecutor(streams := STREAMS + helpers.streams)
    try:
        while waiting or running:
            while waiting and len(running) < streams:
                keys = waiting.popleft()
                is_afar = sum(afar for _, afar in running.values()) < helpers.streams
                fetch = helpers.fetch if is_afar else type(store).listed
                running[pool.submit(fetch, store, keys.query)] = keys, is_afar
            for done in wait(running, return_when=FIRST_COMPLETED).done:
                (keys, _), page = running.pop(done), done.result()
                waiting += keys.rest(page, may_cut and len(waiting) + len(running) < streams)
                yield from keys.own(page)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _skips_rightly(store: ObjectStore, query: Query, page: Page) -> bool:
    """Try whether a server starts after a given key. S3's directory buckets, for one, do not."""
    if not store.has_key_ranges or len(page.objects) < 2:
        return False
    before, last = (it.path for it in page.objects[-2:])
    try:
        found = store.listed(Query(query.prefix, before, limit=2)).objects
    except UnavailableError:
        raise
    except OSError:
        return False
    return bool(found) and found[0].path == last
