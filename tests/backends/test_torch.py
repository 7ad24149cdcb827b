"""The GPU's code. Without a GPU, torch runs it on the CPU, in half precision all the same."""

import numpy as np
import pytest
import skimage.data
import torch

import popout
from popout.backends import torch as gpu
from popout.models import registry
from popout.models.net import NetModel
from popout.ops.feature_maps import CELLS, TOKENS
from popout.ops.image import resize
from tests.support.models import MODELS
from tests.support.photos import iou, photo
from tests.support.runs import command, fill, results, run
from tests.support.training import draw_set

HAS_GPU = torch.cuda.is_available()


@pytest.fixture(autouse=True)
def device(monkeypatch):
    if not HAS_GPU:
        monkeypatch.setattr(gpu, "DEVICE", "cpu")


def test_a_batch_gives_what_onnxruntime_gives_each_image():
    folder = registry.find("default")
    squares = [resize(image, 256, 256) for image in (np.asarray(photo()), skimage.data.chelsea())]
    answers = gpu.GpuNetwork(folder)([(square, (TOKENS, CELLS)) for square in squares])
    for square, (saliency, *maps) in zip(squares, answers, strict=True):
        expected, *expected_maps = NetModel(folder.graph, TOKENS, CELLS).outputs(square)
        assert iou(saliency, expected) > 0.95
        for found, wanted in zip(maps, expected_maps, strict=True):
            assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
            assert np.corrcoef(found.ravel(), wanted.ravel())[0, 1] > 0.95


@pytest.mark.parametrize("name", MODELS)
def test_a_run_gives_the_cpus_masks(name, disk, monkeypatch, capsys):
    monkeypatch.setattr("popout.executors.devices.gpu_problem", lambda: None)
    source = fill(disk / "in", 2)
    (source / "bad.jpg").write(b"")
    assert run(source, disk / "gpu", model=name, device="cuda", progress=True).ok == 2
    assert "device: cuda" in capsys.readouterr().err
    row = results(disk / "gpu")["0001.jpg"]
    mask = popout.load(name).predict((source / "0001.jpg").read()).mask
    assert row["area"] == pytest.approx((mask > 127).mean(), abs=0.01)


def test_a_failing_gpu_stops_the_run_and_blames_no_image(disk, monkeypatch):
    def fail(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr("popout.executors.devices.gpu_problem", lambda: None)
    monkeypatch.setattr(gpu.GpuNetwork, "__call__", fail)
    with pytest.raises(popout.PopoutError, match="the GPU failed: CUDA out of memory"):
        run(fill(disk / "in", 3), disk / "out", device="cuda")
    assert not popout.status((disk / "out").path).failed


@pytest.mark.skipif(HAS_GPU, reason="this machine has a GPU")
def test_cuda_without_a_gpu_is_an_error_that_names_the_fix(disk):
    ended = command("run", fill(disk / "in", 1), disk / "out", "--device", "cuda")
    assert (ended.returncode, (disk / "out").exists()) == (1, False)
    assert "--device cpu" in ended.stderr
    with pytest.raises(popout.PopoutError, match="--device cuda needs a GPU"):
        popout.train_net(
            draw_set(disk / "data", 3).path, (disk / "model").path, init="default", device="cuda"
        )
