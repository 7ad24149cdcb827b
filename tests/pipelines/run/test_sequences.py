"""Random sequences of runs, edits, copies and losses keep the user's bytes and give right rows."""

import contextlib
import functools
import itertools
import os
import shutil
import tempfile
from unittest import mock

import pyarrow.parquet as pq
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from popout import PopoutError
from popout.storage.location import Location
from popout.store.journal import Journal
from tests.support.photos import decode, encode, painted, photo
from tests.support.runs import box, contents, names, run, touch

SIZE = (160, 120)
PHOTOS = [encode(photo().resize(SIZE).rotate(90 * turn)) for turn in range(3)]
BROKEN = PHOTOS[0][:900]
NAMES = st.sampled_from(["a.jpg", "A.jpg", "b.jpg", "trips/c.jpg"])
OPTIONS = st.fixed_dictionaries(
    {
        "model": st.sampled_from(["fast", "fast", "default"]),
        "write": st.sampled_from(["mask", "mask", "mask,cutout", "cutout,crop", "none"]),
        "crop": st.sampled_from(["1:1", "1:2"]),
    },
    optional=dict.fromkeys(["prune", "force", "overwrite", "retry_failed"], st.booleans()),
)
MEASURES = ("status", "error", "width", "x0", "y0", "x1", "y1", "area", "confidence", "objects")


def rows_of(out):
    return {row["path"]: row for row in pq.read_table((out / "results").path).to_pylist()}


@functools.cache
def fresh(data, model):
    """The row and the files that a first run gives this photo."""
    with tempfile.TemporaryDirectory() as scratch:
        root = Location.of(scratch)
        (root / "in/x.jpg").write(data)
        with contextlib.suppress(PopoutError):  # Every image may fail.
            run(root / "in", root, model=model, write="mask,cutout,crop", crop=["1:1", "1:2"])
        return rows_of(root)["x.jpg"], contents(root)


class Archive(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.root, self.numbers = Location.of(tempfile.mkdtemp()), itertools.count(1)
        self.source, self.out = self.root / "in", self.root / "out"
        self.mine = set()
        """Bytes that the user wrote into OUT, and has not taken back."""
        self.named = {}
        """By path, the row and the photo of the last run that finished."""
        self.corrections = {}
        """By path, the photo and the mask of each correction that must hold."""
        for name, data in zip(["a.jpg", "b.jpg"], PHOTOS, strict=False):
            (self.source / name).write(data)
        self.run({"model": "fast", "write": "mask,cutout", "crop": "1:1"})

    def teardown(self):
        try:
            (self.source / "last.jpg").write(PHOTOS[0])
            self.run({"model": "fast", "write": "mask", "crop": "1:1"})
            self.no_bytes_of_the_users_are_gone()
        finally:
            shutil.rmtree(self.root.path)

    @rule(name=NAMES, data=st.sampled_from([*PHOTOS, BROKEN]))
    def save_a_photo(self, name, data):
        (self.source / name).write(data)
        os.utime((self.source / name).path, (0, next(self.numbers)))

    @rule(name=NAMES, other=NAMES, action=st.sampled_from(["touch", "delete", "rename"]))
    def handle_a_photo(self, name, other, action):
        if (file := self.source / name).exists():
            if action == "rename" and other != name:
                self.save_a_photo(other, file.read())
            touch(file) if action == "touch" or other == name else file.remove()

    @rule(name=NAMES, column=st.sampled_from(["mask", "mask", "cutout"]), fits=st.booleans())
    def edit_a_file(self, name, column, fits):
        row, made_from = self.named.get(name, ({}, None))
        if row.get(column) and (file := self.out / row[column]).exists():
            number = next(self.numbers)
            data = encode(painted((number, 5, number + 40, 50), SIZE if fits else (99, 99)), "PNG")
            self.mine = self.mine - {file.read()} | {data}
            file.write(data)
            if column == "mask":
                self.corrections[name] = (made_from, data) if fits else (None, None)

    @rule(part=st.sampled_from(["results", "run.json", ".state", "masks", "cutouts"]))
    def lose(self, part):
        if part == "run.json":
            (self.out / part).remove()
        else:
            self.mine -= set(contents(self.out / part).values())
            (self.out / part).remove_files()
        if part in ("masks", ".state"):  # With the ledger gone, a second loss may hide them.
            self.corrections.clear()
            self.named.clear()

    @rule(side=st.sampled_from(["source", "out"]))
    def copy(self, side):
        target = self.root / f"{side}{next(self.numbers)}"
        shutil.copytree(getattr(self, side).path, target.path, copy_function=shutil.copyfile)
        if side == "source":
            shutil.rmtree(self.source.path)
            os.rename(target.path, self.source.path)
        else:
            self.out = target

    @rule(options=OPTIONS)
    def crash_before_any_row_is_stored(self, options):
        with (
            mock.patch.object(Journal, "append", side_effect=KeyboardInterrupt),
            contextlib.suppress(KeyboardInterrupt, PopoutError),
        ):
            run(self.source, self.out, keep_old_rows=True, **options)
        self.forget_corrections_of_other_photos()
        self.named.clear()

    @rule(options=OPTIONS)
    def run(self, options):
        try:
            run(self.source, self.out, keep_old_rows=True, **options)
        except PopoutError as error:
            if not any(why in str(error) for why in ("--force", "no image", "every image")):
                raise
            self.named.clear()
            return
        self.forget_corrections_of_other_photos()
        rows, photos = rows_of(self.out), contents(self.source)
        assert photos.keys() <= rows.keys()
        assert photos.keys() == rows.keys() or not (
            options.get("prune") or options.get("overwrite")
        )
        self.named = {name: (rows[name], data) for name, data in photos.items()}
        for name, data in photos.items():
            self.check(name, rows[name], data, options)

    def forget_corrections_of_other_photos(self):
        for name, data in contents(self.source).items():
            if name in self.corrections and data not in (BROKEN, self.corrections[name][0]):
                del self.corrections[name]

    def check(self, name, row, data, options):
        expected, files = fresh(data, row["model"])
        mask = row["mask"] and (self.out / row["mask"]).read()
        if self.corrections.get(name, [None])[0] == data:
            assert (row["corrected"], mask) == (True, self.corrections[name][1])
        if row["corrected"]:
            assert mask in self.mine
            assert decode(mask).size != SIZE or box(row) == decode(mask).getbbox()
            return
        assert [row[column] for column in MEASURES] == [expected[column] for column in MEASURES]
        if row["status"] == "ok":
            assert row["cutout"] or "cutout" not in options["write"]
            crops = {crop["aspect"]: crop for crop in expected["crops"]}
            assert options["crop"] in [crop["aspect"] for crop in row["crops"]]
            assert all(box(crop) == box(crops[crop["aspect"]]) for crop in row["crops"])
            pairs = [(row[column], expected[column]) for column in ("mask", "cutout")]
            pairs += [(crop["file"], crops[crop["aspect"]]["file"]) for crop in row["crops"]]
            for ours, theirs in pairs:
                assert not ours or (self.out / ours).read() in {files[theirs], *self.mine}

    @invariant()
    def no_bytes_of_the_users_are_gone(self):
        kept = {(self.out / name).read() for name in names(self.out) if name.endswith(".png")}
        assert self.mine <= kept


@pytest.mark.parametrize("sequences", [4, pytest.param(25, marks=pytest.mark.slow)])
def test_any_sequence(warm, sequences):
    steps = settings(settings.default, max_examples=sequences, stateful_step_count=25)
    run_state_machine_as_test(Archive, settings=steps)
