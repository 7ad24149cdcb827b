import numpy as np
import pytest
import ray.data

import popout
from popout.executors.cluster import ray_session
from tests.support.photos import decode, encode, photo


@pytest.fixture(scope="module")
def own_ray():
    with ray_session(2):
        yield


@pytest.mark.parametrize("reader", ["read_images", "read_binary_files"])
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
    with pytest.raises(popout.PopoutError, match="It has: file"):
        popout.Predictor()({"file": []})
