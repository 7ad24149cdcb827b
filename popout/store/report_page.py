"""Storing and removing report pages. Each carries its own checksum, since no row names it."""

import re

from popout.errors import PopoutError
from popout.storage.location import Location
from popout.store.files import checksum

_HEAD = b"<head>\n"
_STAMP = re.compile(rb'<meta name="generator" content="popout (\w+)">\n')


def write_page(target: Location, html: bytes) -> None:
    """Store a page, unless a file of the user's is in its place."""
    if target.exists() and not _is_own(target.read()):
        raise PopoutError(
            f"{target} is not a report as popout wrote it. Move it, or name another with --page."
        )
    stamp = f'<meta name="generator" content="popout {checksum(html)}">\n'.encode()
    target.write(html.replace(_HEAD, _HEAD + stamp, 1))


def remove_page(target: Location) -> None:
    """Remove a page, if popout wrote it."""
    if target.exists() and (page := target.read()) and _is_own(page):
        target.remove()


def _is_own(page: bytes) -> bool:
    if stamp := _STAMP.search(page):
        return stamp[1].decode() == checksum(page.replace(stamp[0], b"", 1))
    # In an OUT of format 1 a page has no checksum.
    is_report = b"<body>\n<h1>popout report</h1>\n" in page and page.endswith(b"</html>")
    return is_report or not page
