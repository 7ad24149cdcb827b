"""OpenVINO beside onnxruntime, and what they keep in the cache."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import popout
from popout.backends.base import Network
from popout.backends.onnxruntime import OnnxBackend
from popout.models import registry
from popout.models.net import NetModel
from popout.storage.cache import cached, is_cached
from tests.support.models import NETWORKS, in_openvino
from tests.support.photos import iou, photo


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "popout"


@pytest.mark.parametrize("name", NETWORKS)
def test_both_backends_give_one_mask(name):
    folder = registry.find(name)
    masks = (
        model.predict(photo()).mask
        for model in (
            NetModel(in_openvino(folder.network())),
            NetModel(OnnxBackend(Network(folder.graph))),
        )
    )
    assert iou(*masks) > 0.97


def test_threads_that_share_a_model_get_their_own_results():
    model, photos = popout.load("fast"), [photo().rotate(9 * number) for number in range(16)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(model.predict, photos))
    for image, found in zip(photos, together, strict=True):
        np.testing.assert_array_equal(found.mask, model.predict(image).mask)


def test_a_first_use_and_a_later_one_give_one_map_and_so_does_a_forked_child(cache, tmp_path):
    code = """
import multiprocessing, numpy, popout, skimage.data
model = popout.load('fast')
def mask(_): return model.predict(skimage.data.chelsea()).mask
first, model = mask(0), popout.load('fast')
with multiprocessing.get_context('fork').Pool(1) as pool:
    assert first.any() and (mask(0) == first).all() and (pool.apply(mask, [0]) == first).all()
"""
    home = tmp_path / "home"
    home.mkdir()
    environment = {name: value for name, value in os.environ.items() if name != "CI"}
    line = [sys.executable, "-c", code]
    subprocess.run(line, env=environment | {"HOME": str(home)}, check=True, timeout=120)
    assert not list(home.iterdir()), "no telemetry of OpenVINO's"


def test_a_cached_file_is_made_once_and_again_if_it_is_torn(cache):
    made = []

    def make():
        made.append(1)
        return b"contents"

    assert not is_cached("a/b")
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: cached("a/b", make), range(8))) == {b"contents"}
    assert (len(made), is_cached("a/b")) == (1, True)
    (cache / "a/b").write_bytes((cache / "a/b").read_bytes()[:-1])
    assert (cached("a/b", make), len(made)) == (b"contents", 2)


def test_a_model_works_where_nothing_can_be_cached(cache):
    cache.write_text("a file, where the folder should be")
    assert popout.load("fast").predict(photo()).box


def test_best_without_a_network_names_the_cause_and_the_way_out(cache, tmp_path):
    photo().save(tmp_path / "a.jpg")
    line = [sys.executable, "-m", "popout", "run", "a.jpg", "out", "--model", "best"]
    environment = os.environ | {"HF_HUB_CACHE": str(tmp_path / "empty")}
    ended = subprocess.run(line, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert ended.returncode == 1
    assert "error: cannot fetch timm/vit_base_patch14_dinov2.lvd142m" in ended.stderr
    assert "copy ~/.cache/popout" in ended.stderr
    assert not popout.status(tmp_path / "out").failed
