import gzip
import io
import lzma

import openpyxl
import pytest

from popout.errors import PopoutError
from popout.sources import manifest_formats
from popout.sources.columns import Columns
from popout.storage.location import Location


def entries(text, name="list.csv", **columns):
    data = text if isinstance(text, bytes) else text.encode()
    (place := Location.of(f"memory://lists/{name}")).write(data)
    return list(manifest_formats.entries(place, Columns(**columns)))


def workbook(*sheets, hidden=()):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for number, rows in enumerate(sheets):
        sheet = book.create_sheet(f"s{number}")
        sheet.sheet_state = "hidden" if number in hidden else "visible"
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


JSON = b'{"id": "007", "url": "a b.jpg"}\n{"url": null}\n{"x": [1], "url": "c,d.jpg", "id": 8}\n'
SHEET = [["Photos, 2026"], [], [None, "ID", "Note", "Image URL"], [None, "007", "a\nb", "a b.jpg"]]
SHEET += [[], [None, 8, None, " c,d.jpg "]]


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.jsonl", JSON),
        ("A.NDJSON", b"\xef\xbb\xbf\n" + JSON.replace(b"\n", b"\r\n\r\n")),
        ("a.jsonl.gz", gzip.compress(JSON, mtime=0)),
        ("a.tsv.xz", lzma.compress(b"id\tpath\n007\ta b.jpg\n8\tc,d.jpg")),
        ("a.xlsx", workbook([["Read me"]], [["old.jpg"]], SHEET, hidden=[1])),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_formats(name, data):
    assert entries(data, name) == [("a b.jpg", "007"), ("c,d.jpg", "8")]


def test_lists_without_names():
    expected = [("a.jpg", None), ("http://host/w_1,h_2/b.jpg", None)]
    assert entries(workbook([[path] for path, _ in expected]), "a.xlsx") == expected
    assert entries("\n".join(f'"{path}"' for path, _ in expected), "a.jsonl") == expected


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.csv.gz", gzip.compress(b"path\na.jpg\n" * 99)[:-9], "not a whole .gz file"),
        ("a.csv.gz", b"path\na.jpg\n", "not a whole .gz file"),
        ("a.xlsx", b"path\na.jpg\n", "not a whole Excel file"),
        ("a.xlsx", workbook(SHEET, SHEET), "sheets s0 and s1"),
        ("a.jsonl", b"path\na.jpg\n", "not JSON Lines"),
        ("a.jsonl", b'{"shot": "a.jpg"}', "--column: shot"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unusable_list_names_the_cause(name, data, message):
    with pytest.raises(PopoutError, match=message):
        entries(data, name)


@pytest.mark.parametrize(
    "text",
    [
        'id,path\n007,a b.jpg\n8,"c,d.jpg"\n',
        "\ufeffID;Path\r\n007;a b.jpg\r\n8;c,d.jpg",
        "Image URL\tnote\tkey\na b.jpg\t\t007\nc,d.jpg\tx\t8\n",
        'Photos of 2026,,\n,,\n\nid , path ,\n007, a b.jpg ,\n,,\n\n8, "c,d.jpg",\n',
        'sep=|\n"id"|"file_name"\n"007"|"a b.jpg"\n"id"|"file_name"\n"8"|"c,d.jpg"\n',
        "id;path\r007;a b.jpg\r8;c,d.jpg\r",
    ],
)
def test_a_table_as_people_save_it(text):
    assert entries(text) == [("a b.jpg", "007"), ("c,d.jpg", "8")]


@pytest.mark.parametrize(
    "text",
    ["#1.jpg\nc,d.jpg", '# a comment\n\n "#1.jpg" \r\nc,d.jpg\n\n', 'path\n#1.jpg\n"c,d.jpg"\n'],
)
def test_a_list_as_people_type_it(text):
    assert entries(text, "list.txt") == [("#1.jpg", None), ("c,d.jpg", None)]


def test_columns_can_be_named():
    text = "path,url,sku\na.jpg,http://host/a.jpg,A1\n"
    assert entries(text, image="url", key="SKU") == [("http://host/a.jpg", "A1")]


@pytest.mark.parametrize(
    ("text", "columns", "message"),
    [
        ("path,url\na.jpg,http://host/a.jpg\n", {}, "path and url.*--column"),
        ("shot,label\na.jpg,cat\n", {}, "several columns"),
        ("1,a.jpg\n2,b.jpg\n", {}, "several columns"),
        ("id,path\n1,a.jpg\n2,c,d.jpg\n", {}, "line 3"),
        ('id,path\n1,"a.jpg\n2,b.jpg\n', {}, "quotes"),
        ("path\na.jpg\n", {"key": "sku"}, 'no column "sku"'),
        ("path\na.jpg\n", {"image": "shot"}, '"shot"'),
        ("path\né.jpg\n".encode("utf-16"), {}, "UTF-8"),
        ("path\né.jpg\n".encode("cp1252"), {}, "UTF-8"),
    ],
)
def test_an_ambiguous_manifest_names_the_cause(text, columns, message):
    with pytest.raises(PopoutError, match=message):
        entries(text, **columns)
