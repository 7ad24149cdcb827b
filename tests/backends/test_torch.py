"""The GPU's code. Without a GPU, torch runs it on the CPU, in half precision all the same."""

import re
from unittest.mock import Mock

import numpy as np
import pytest
import skimage.data
import torch

import popout
from popout.backends import torch as gpu
from popout.backends.onnxruntime import OnnxBackend
from popout.executors.devices import network_trial, select_device
from popout.models import registry
from popout.ops.feature_maps import CELLS, TOKENS
from popout.ops.image import resize
from popout.training import gpu_trial
from tests.support.models import MODELS
from tests.support.photos import decode, iou, photo
from tests.support.runs import command, fill, numbers, results, run
from tests.support.training import draw_set

HAS_GPU = torch.cuda.is_available()


@pytest.fixture(autouse=True)
def device(monkeypatch):
    if not HAS_GPU:
        monkeypatch.setattr(gpu, "DEVICE", "cpu")


def test_a_batch_gives_what_onnxruntime_gives_each_image():
    folder = registry.find("default")
    squares = [resize(image, 256, 256) for image in (np.asarray(photo()), skimage.data.chelsea())]
    network = folder.network(TOKENS, CELLS)
    answers = gpu.TorchBackend(network).run_batch(squares)
    for square, (saliency, *maps) in zip(squares, answers, strict=True):
        expected, *expected_maps = OnnxBackend(network).run(square)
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


def test_load_and_predictor_take_a_gpu(monkeypatch):
    monkeypatch.setattr("popout.executors.devices.gpu_problem", lambda: None)
    batches, run_batch = [], gpu.TorchBackend.run_batch
    monkeypatch.setattr(
        gpu.TorchBackend, "run_batch", lambda *call: batches.extend(call[1]) or run_batch(*call)
    )
    expected = popout.load("fast").predict(photo()).mask
    assert iou(popout.load("fast", device="cuda").predict(photo()).mask, expected) > 0.95
    added = popout.Predictor("fast", device="cuda")({"image": [photo(), photo()]})
    assert iou(decode(added["mask_png"][1].as_py()), expected) > 0.95
    assert len(batches) == 3


def test_a_failing_gpu_stops_the_run_and_blames_no_image(disk, monkeypatch):
    def fail(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr("popout.executors.devices.gpu_problem", lambda: None)
    monkeypatch.setattr(gpu.Deployed, "forward", fail)
    with pytest.raises(popout.PopoutError, match="the GPU failed: CUDA out of memory"):
        run(fill(disk / "in", 3), disk / "out", device="cuda")
    assert not popout.status((disk / "out").path).failed


def test_a_card_that_torch_lists_but_cannot_use_is_not_taken(monkeypatch):
    failure = torch.AcceleratorError("CUDA error: no kernel image is available\nCompile with...")
    monkeypatch.setattr("popout.executors.devices.has_gpu_driver", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", Mock(side_effect=failure))
    assert select_device("auto", on_ray=False)[0] is False
    with pytest.raises(popout.PopoutError, match=r"\(CUDA error: no kernel image is available\)"):
        select_device("cuda", on_ray=False)


def test_each_core_beside_a_gpu_has_a_worker_of_its_own(s3, bucket, monkeypatch):
    monkeypatch.setattr("popout.executors.devices.gpu_problem", lambda: None)
    monkeypatch.setattr("popout.pipelines.run.compute.available_cores", lambda: 3)
    source, out, writers = fill(bucket / "in", 7), bucket / "out", set()
    (source / "0002.jpg").write(b"")
    s3.watch = lambda _, path, __: writers.update(re.findall(r"journal/(.+)/", path))
    summary = run(source, out, model="fast", device="cuda", workers=3)
    assert (summary.ok, summary.computed, len(writers)) == (6, 7, 3)
    assert numbers(out) == {f"{n:04}.jpg": n for n in range(7)} | {"0002.jpg": "empty file"}


@pytest.mark.parametrize(
    ("rates", "spoil", "line"),
    [
        ((100, 10), lambda maps: maps, "device: cuda"),
        ((1, 10), lambda maps: maps, "the GPU did 8 images/s and the CPU 40"),
        ((100, 10), lambda maps: [0 * it for it in maps], "the GPU's maps differed from the CPU's"),
    ],
)
def test_auto_takes_a_gpu_only_if_it_agrees_and_is_faster(monkeypatch, rates, spoil, line):
    monkeypatch.setattr("popout.executors.devices.has_gpu_driver", lambda: True)
    monkeypatch.setattr("popout.executors.devices.gpu_problem", lambda: None)
    monkeypatch.setattr("popout.executors.gpu_trial.calls_a_second", Mock(side_effect=rates))
    run_batch = gpu.TorchBackend.run_batch
    monkeypatch.setattr(gpu.TorchBackend, "run_batch", lambda *it: list(map(spoil, run_batch(*it))))
    trial = network_trial([registry.find("fast")], cores=4)
    takes, said = select_device("auto", False, trial)
    assert (takes, line in said) == (line == "device: cuda", True)
    assert select_device("cuda", False, trial)[0]


@pytest.mark.slow
def test_training_has_a_trial_of_its_own(monkeypatch):
    rates = iter([2, 1, 1, 2])
    monkeypatch.setattr(gpu_trial, "calls_a_second", lambda step: step() and next(rates))
    assert gpu_trial.try_training() is None
    assert gpu_trial.try_training() == "in a trial the GPU did 8 images/s and the CPU 16"


@pytest.mark.skipif(HAS_GPU, reason="this machine has a GPU")
@pytest.mark.slow
def test_cuda_without_a_gpu_is_an_error_that_names_the_fix(disk):
    ended = command("run", fill(disk / "in", 1), disk / "out", "--device", "cuda")
    assert (ended.returncode, (disk / "out").exists()) == (1, False)
    assert "--device cpu" in ended.stderr
    with pytest.raises(popout.PopoutError, match="cannot run on this machine"):
        popout.load(device="cuda")
    with pytest.raises(popout.PopoutError, match="--device cuda needs a GPU"):
        popout.train_net(
            draw_set(disk / "data", 3).path, (disk / "model").path, init="default", device="cuda"
        )
