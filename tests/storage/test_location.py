import os

import pytest

from popout.storage.location import Location, prefetch
from popout.storage.urls import hidden_identity, without_secrets
from tests.support.runs import names


def test_names_are_literal(place):
    odd = {"a b/é.jpg", "[ab].jpg", "a.jpg", "100%25#1?.jpg", "*.jpg", "x::y.jpg"}
    for name in odd:
        (place / name).write(name.encode())
    assert names(place) == odd
    assert all(Location.of(str(place / name)).read() == name.encode() for name in odd)
    place.remove_files(["*.jpg", "[ab].jpg", "absent"])
    assert names(place) == odd - {"*.jpg", "[ab].jpg"}


def test_a_folder_does_not_list_its_namesakes(place):
    for name in ("in/a", "in/deep/b", "in2/c"):
        (place / name).write(b"")
    assert names(place / "in") == {"a", "deep/b"}
    assert [file.path for file in (place / "in").files(recursive=False)] == ["a"]
    assert names(place / "absent") == set()


@pytest.mark.slow
def test_a_listing_goes_past_its_first_page(bucket):
    bucket.fs.pipe({f"{bucket.path}/{number}": b"" for number in range(1005)}, batch_size=8)
    assert len(names(bucket)) == 1005


def test_links_are_followed_but_not_round_a_loop(tmp_path, disk):
    (disk / "real/a.jpg").write(b"a")
    (tmp_path / "alias").symlink_to("real")
    (tmp_path / "real/loop").symlink_to("..")
    (tmp_path / "broken.jpg").symlink_to("nowhere")
    os.mkfifo(tmp_path / "pipe.jpg")
    assert {file.path: file.size for file in disk.files()} == {
        "real/a.jpg": 1,
        "alias/a.jpg": 1,
        "broken.jpg": None,
    }


@pytest.mark.parametrize(
    ("url", "safe"),
    [
        ("https://me:p@ss@host/a.jpg", "https://host/a.jpg"),
        ("https://host/a.jpg?X-Amz-Signature=ab&X-Amz-Credential=cd", "https://host/a.jpg"),
        ("https://host/get?sig=ab&id=7", "https://host/get?id=7"),
        ("https://host/a@2x.jpg?w=1", "https://host/a@2x.jpg?w=1"),
        ("https://host/a.jpg?sv=2024-11-04&se=2027-01-01&sp=r&sig=ab", "https://host/a.jpg"),
        ("what?token=a.jpg", "what?token=a.jpg"),
    ],
)
def test_secrets_leave_urls(url, safe):
    assert without_secrets(url) == safe


@pytest.mark.parametrize(
    ("query", "renewable"),
    [
        ("X-Amz-Date={0}&X-Amz-Signature={0}", True),
        ("AWSAccessKeyId=me&Expires={0}&Signature={0}", True),
        ("X-Goog-Date={0}&X-Goog-Signature={0}", True),
        ("GoogleAccessId=me&Expires={0}&Signature={0}", True),
        ("sv=2024-11-04&se={0}&sr=b&sp=r&sig={0}", True),
        ("token={0}", False),
        ("sig={0}", False),
        ("Signature={0}", False),
        ("X-Amz-Signature=ab&token={0}", False),
    ],
)
def test_only_a_known_scheme_can_renew_a_signature(query, renewable):
    first, second = (f"https://host/get?{query.format(secret)}" for secret in ("one", "two"))
    assert without_secrets(first) == without_secrets(second) == "https://host/get"
    assert (hidden_identity(first) == hidden_identity(second)) == renewable


@pytest.mark.parametrize("ahead", [0, 3, 20])
def test_prefetching_keeps_the_order(ahead):
    assert list(prefetch(str, iter(range(9)), ahead)) == list("012345678")


def test_a_write_gives_the_version_that_a_listing_does(place):
    version = (place / "a").write(b"a")
    assert [(place / "a").stat()] == list(place.files()) == [("a", 1, version, None, None)]
