import io

import pytest

from popout.errors import PopoutError
from popout.sources.columns import Columns
from popout.sources.manifest_formats import text_entries


def entries(text, name="list.csv", **columns):
    data = text if isinstance(text, bytes) else text.encode()
    return list(text_entries(io.BytesIO(data), name, Columns(**columns)))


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
