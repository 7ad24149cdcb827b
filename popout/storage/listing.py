"""Listing a bucket in many streams at once.

A page shows how dense the keys are, and so where to cut what follows it. The pieces are prefixes
of its last key, so they need no guess at the alphabet, and no key is fetched twice.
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


def list_objects(store: ObjectStore, query: Query, helpers: Helpers | None) -> Iterator[Object]:
    """Yield each object that a query finds once, in no particular order."""
    page = store.listed(query)
    yield from page.objects
    if not page.token:
        return
    helpers = helpers or Helpers()
    may_cut = query.recursive and _skips_rightly(store, query, page)
    waiting = deque(_rest(query, page, may_cut))
    running: dict[Future[Page], tuple[Query, bool]] = {}
    pool = ThreadPoolExecutor(streams := STREAMS + helpers.streams)
    try:
        while waiting or running:
            while waiting and len(running) < streams:
                query = waiting.popleft()
                is_afar = sum(afar for _, afar in running.values()) < helpers.streams
                fetch = helpers.fetch if is_afar else ObjectStore.listed
                running[pool.submit(fetch, store, query)] = query, is_afar
            for done in wait(running, return_when=FIRST_COMPLETED).done:
                (query, _), page = running.pop(done), done.result()
                waiting += _rest(query, page, may_cut and len(waiting) + len(running) < streams)
                yield from _own(query, page.objects)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _rest(query: Query, page: Page, cuts: bool) -> list[Query]:
    """Make the queries for all that follows a page."""
    if not page.token:
        return []
    if cuts and (own := _own(query, page.objects)):
        last, queries = own[-1].path, []
        pairs, after = zip(own[0].path, last, strict=False), last
        shared = sum(itertools.takewhile(bool, (one == other for one, other in pairs)))
        for depth in range(shared, max(shared - _CUTS, len(query.prefix)), -1):
            queries.append(Query(last[:depth], after, limit=query.limit))
            after = last[:depth] + _LAST
        if queries:
            return [Query(query.prefix, after, limit=query.limit), *reversed(queries)]
    return [query._replace(token=page.token)]


def _own(query: Query, objects: list[Object]) -> list[Object]:
    """Leave out any key of a prefix that the query was to skip."""
    if not (query.after and query.after.endswith(_LAST)):
        return objects
    skipped = query.after[:-1]
    return [it for it in objects if not it.path.startswith(skipped)]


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
