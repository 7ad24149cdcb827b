import re
from html.parser import HTMLParser

import pyarrow as pa
import pytest

import popout
from popout.store.folder import OutputFolder
from popout.store.schema import ROWS
from tests.support.photos import jpeg
from tests.support.runs import fill, results, run

pytestmark = pytest.mark.usefixtures("warm")

HOSTILE = "<img src=x onerror=alert(1)>\"'&amp;{{7*7}}"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("href", "src")]

    def handle_data(self, data):
        self.text += data


def test_the_page_is_self_contained_and_names_stay_text(place):
    (place / f"in/{HOSTILE}.jpg").write(jpeg())
    (place / f"in/{HOSTILE}.png").write(b"")
    run(place / "in", place / "out", crop="1:1")
    assert popout.report(str(place / "out")) == str(place / "out/report.html")
    page = Page((place / "out/report.html").read().decode())
    assert not page.tags & {"img", "script", "link"}
    assert len(page.links) == 4, "a photo and a mask, in two sections"
    assert all(link.startswith("data:image/") for link in page.links)
    assert all(text in page.text for text in (f"{HOSTILE}.jpg", f"{HOSTILE}.png", "empty file"))


def test_the_page_stays_small_and_needs_no_source(disk):
    run(fill(disk / "in", 1), disk / "out")
    (disk / "in").remove_files()
    row = results(disk / "out")["0000.jpg"]
    rows = [row | {"path": f"{n}.jpg", "confidence": 0.5 - (n == 777) / 4} for n in range(10_000)]
    rows += [
        {"path": f"bad{n}.jpg", "status": "failed", "error": f"corrupt: {n}", "run": 1}
        for n in range(10_000)
    ]
    OutputFolder(disk / "out").journal.append("many", pa.Table.from_pylist(rows, ROWS))
    popout.report(str(disk / "out"))
    html = (disk / "out/report.html").read().decode()
    assert len(html) < 500_000
    assert "10,001" in html
    assert "photo not available" in html
    assert re.search(r"Least confident.*?<bdi>(.*?)<", html, re.DOTALL)[1] == "777.jpg"
