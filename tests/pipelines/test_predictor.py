import numpy as np
import pytest
import ray.data

import popout
from popout.executors.cluster import ray_session
from tests.support.photos import decode, encode, photo
from tests.support.runs import POISON, fill, results, run


@pytest.fixture(scope="module")
def own_ray():
    with ray_session(2):
        yield


@pytest.mark.parametrize("reader", ["read_images", "read_binary_files"])
@pytest.mark.slow
def test_a_stage_in_the_users_own_job(own_ray, tmp_path, reader):
    for number in range(2):
        photo(number).save(tmp_path / f"{number}.png")
    (tmp_path / "2.png").write_bytes(encode(photo().point(lambda _: 255), "PNG"))
    if reader == "read_binary_files":
        (tmp_path / "3.png").write_bytes(b"")
    stage = getattr(ray.data, reader)(str(tmp_path), include_paths=True).map_batches(
        popout.Predictor,
        fn_constructor_kwargs={"crop": ["1:1"]},
        batch_size=1,
        compute=ray.data.ActorPoolStrategy(min_size=1, max_size=1),
    )
    rows, found = (
        sorted(stage.take_all(), key=lambda row: row["path"]),
        popout.load().predict(photo(1)),
    )
    np.testing.assert_array_equal(decode(rows[1]["mask_png"]), found.mask)
    assert (rows[1]["x0"], rows[1]["crops"][0]["x1"]) == (found.box.x0, found.crop("1:1").x1)
    assert (rows[2]["status"], rows[2]["x0"]) == ("ok", None)
    assert [row["error"] for row in rows[3:]] == ["empty file"] * (reader == "read_binary_files")


@pytest.mark.slow
def test_a_run_uses_the_users_ray_and_leaves_it_up(own_ray, tmp_path):
    photo().save(tmp_path / "a.png")
    assert popout.run(tmp_path / "a.png", tmp_path / "out", engine="ray").ok == 1
    assert ray.is_initialized()


def test_paths_and_a_missing_column(tmp_path):
    photo().save(tmp_path / "a.png")
    added = popout.Predictor(column="file")(
        {"file": [str(tmp_path / "a.png"), str(tmp_path / "b.png")]}
    )
    assert added["error"].to_pylist() == [None, "missing"]
    with pytest.raises(popout.PopoutError, match="It has: notes"):
        popout.Predictor()({"notes": []})


def test_whatever_cannot_be_read_is_a_failed_row(tmp_path, web, monkeypatch):
    monkeypatch.syspath_prepend(POISON)
    cells = {
        "forbidden": f"{web}/private.jpg",
        "missing": "",
        "not a file": str(tmp_path),
        "unsupported": "odd://a.jpg",
        "empty file": None,
        "not a readable image": np.zeros((8, 8, 3), np.uint16),
        "crashed": encode(photo(), comment="poison: crash"),
        "ok": f"{web}/a.jpg",
    }
    added = popout.Predictor("fast")({"image": list(cells.values())})
    assert [(error or "ok").split(":")[0] for error in added["error"].to_pylist()] == list(cells)
    assert added["status"].to_pylist() == ["failed"] * 7 + ["ok"]


def test_it_gives_the_row_and_the_mask_that_a_run_does(disk):
    run(fill(disk / "in", 1), disk / "out", crop="1:1", masks_in_rows=True)
    row = results(disk / "out")["0000.jpg"]
    added = popout.Predictor(crop="1:1")({"path": [(disk / "in/0000.jpg").path]})
    del added["path"]
    assert {name: column[0].as_py() for name, column in added.items()}.items() <= row.items()


def test_it_makes_a_runs_files_and_leaves_the_users_columns(disk):
    source, out = fill(disk / "in", 1), disk / "out"
    (disk / "outputs.toml").write(b"[thumb]\nsize = 50\nformat = 'webp'")
    options = {"crop": "3:1", "canvas": "80x80", "outputs": (disk / "outputs.toml").path}
    run(source, out, write="cutout,crop", **options)
    batch = {"Image URL": [(source / "0000.jpg").path, ""], "width": [1, 2]}

    added = popout.Predictor(write="cutout,crop", prefix="sod_", **options)(batch)

    assert (added["width"], added["sod_width"].to_pylist()) == ([1, 2], [320, None])
    for column, name in (
        ("cutout", "cutouts/0000.jpg.png"),
        ("crop_3x1", "crops/3x1/0000.jpg.jpg"),
        ("rendition_thumb", "renditions/thumb/0000.jpg.webp"),
    ):
        assert added[f"sod_{column}"].to_pylist() == [(out / name).read(), None]
