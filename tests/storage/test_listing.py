"""A listing in many streams finds what one stream finds."""

import bisect
import random
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from popout.storage import listing
from popout.storage.location import Location, prefetch
from popout.storage.stores.base import Object, Page, Query
from tests.support.seaweed import KEYS, seaweedfs


class Sorted:
    """A bucket as S3 documents it."""

    has_key_ranges = True

    def __init__(self, keys, heeds_after=True):
        self.keys, self.heeds_after, self.fetched = sorted(keys), heeds_after, []

    def listed(self, query):
        after = query.token or (self.heeds_after and query.after) or ""
        start = max(
            bisect.bisect_right(self.keys, after), bisect.bisect_left(self.keys, query.prefix)
        )
        keys = [
            it for it in self.keys[start : start + query.limit + 1] if it.startswith(query.prefix)
        ]
        self.fetched.append(len(page := keys[: query.limit]))
        return Page([Object(it, 0, "") for it in page], page[-1] if page != keys else None)


def found(store, prefix, limit):
    return sorted(it.path for it in listing.list_objects(store, Query(prefix, limit=limit), None))


@given(
    st.sets(st.text("ab/.é\U0010ffff", max_size=6), min_size=20), st.integers(2, 4), st.booleans()
)
def test_each_key_is_found_once(keys, limit, heeds_after):
    keys = sorted(f"b/{key}" for key in keys)
    assert found(Sorted([*keys, "a", "c"], heeds_after), "b/", limit) == keys


@pytest.mark.parametrize("pattern", ["{number:07}.jpg", "{hash:032x}.jpg", "2026/{number}/a.jpg"])
def test_large_folders_are_cut_up_and_little_is_fetched_twice(pattern, monkeypatch):
    rng, rest, widths = random.Random(0), listing._Range.rest, []
    keys = [f"b/{pattern.format(number=n, hash=rng.getrandbits(128))}" for n in range(50_000)]
    monkeypatch.setattr(listing._Range, "rest", lambda *it: widths.append(len(r := rest(*it))) or r)
    assert found(store := Sorted(keys), "b/", 100) == sorted(keys)
    assert sum(widths) - sum(map(bool, widths)) >= 15  # The streams that were added.
    assert sum(store.fetched) < 2 * len(keys)
    assert len(store.fetched) < 3 * 500


def awkward_keys():
    rng = random.Random(1)
    parts = ["a", "a-1", "a.b", "a b", "ab", "a0", "é", "a+%41", "Z"]
    return sorted({"/".join(rng.choices(parts, k=rng.randint(1, 4))) + ".jpg" for _ in range(300)})


def assert_lists_whole(bucket):
    keys = awkward_keys()
    list(prefetch(lambda key: (bucket / "in" / key).write(b"."), keys))
    for limit in (3, 10):
        prefix = f"{bucket.path}/in/"
        assert found(bucket.store, prefix, limit) == [prefix + key for key in keys]


@pytest.mark.slow
def test_on_moto(bucket):
    assert_lists_whole(bucket)


@pytest.mark.slow
@pytest.mark.seaweedfs
@pytest.mark.skipif(not shutil.which("weed"), reason="SeaweedFS is not installed")
def test_on_a_server_that_lists_folder_by_folder(tmp_path):
    with seaweedfs(tmp_path) as url:
        keys = {"key": KEYS["AWS_ACCESS_KEY_ID"], "secret": KEYS["AWS_SECRET_ACCESS_KEY"]}
        bucket = Location.of("s3://photos", {"endpoint": url, **keys})
        bucket.fs.mkdir(bucket.path)
        assert_lists_whole(bucket)
        # The server checks signatures, so no direct request was refused and made again.
        for key in awkward_keys()[:50]:
            assert bucket.store._direct.send("GET", f"photos/in/{key}", {}).content == b"."
