import numpy as np
import pytest
import torch
from scipy.stats import spearmanr

from popout.backends import torch as gpu
from popout.backends.base import Network
from popout.backends.onnxruntime import OnnxBackend
from popout.backends.registry import open_backend
from popout.ops.feature_maps import TOKENS
from popout.ops.geometry import confidence
from popout.ops.net.deployed import Deployed
from popout.ops.net.export import to_onnx
from popout.ops.net.faces import close_up
from popout.ops.net.heads import ErrorHead, FaceHead, Heads, patch_statistics, to_bytes
from popout.ops.net.quantising import quantise
from popout.ops.net.settings import Architecture, TrainConfig
from popout.ops.net.static import measure_ranges
from popout.ops.net.transformer import SaliencyNet
from popout.ops.net.weights import load_heads
from popout.training.trainer import Trainer

TINY = Architecture(trunk="vit_tiny_patch16_224", size=32, taps=(1,), width=64)


def logits(count=3):
    return 4 * torch.randn(count, 32, 32, generator=torch.Generator().manual_seed(0))


def fitted(head, batch, steps=60):
    trainer = Trainer(head, TrainConfig(decoder_rate=1e-2), steps, torch.device("cpu"))
    for step in range(steps):
        trainer.fit_batch(*batch(np.random.default_rng(step)))
    return trainer


def test_patch_statistics_are_their_definition():
    patch = logits()[1, 16:, :16].numpy()
    level = 1 / (1 + np.exp(-patch))
    expected = [
        (level > 0.5).sum(),
        (1 - level[level > 0.5]).sum(),
        level[level <= 0.5].sum(),
        *((1 / (1 + np.exp(np.abs(patch) / flatter)) ** 2).sum() for flatter in (2, 5)),
    ]
    np.testing.assert_allclose(256 * patch_statistics(logits())[1, :, 1, 0], expected, rtol=1e-4)


def test_an_unfitted_error_head_gives_the_confidence_of_the_maps_levels():
    (error,) = Heads(8, faces=False)(logits(), torch.randn(3, 4, 8))
    expected = [confidence(levels) for levels in to_bytes(logits()).numpy()]
    assert (1 - error).tolist() == pytest.approx(expected, abs=0.005)


def test_the_error_head_learns_an_error_that_only_the_tokens_show():
    def batch(rng):
        errors = rng.uniform(0.02, 0.6, (16, 1)).astype(np.float32)
        tokens = np.tile(6 * errors[..., None] - 2, (1, 4, 8))
        return [tokens, patch_statistics(logits(16)).numpy()], 255 * np.tile(errors, 5)

    torch.manual_seed(0)
    head = fitted(ErrorHead(8), batch, 150).network
    inputs, errors = batch(np.random.default_rng(99))
    assert spearmanr(head(*map(torch.tensor, inputs))[:, 0].detach(), errors[:, 0])[0] > 0.9


def test_the_face_head_finds_faces_that_were_mostly_not_labelled():
    def batch(rng, labelled=0.15):
        tokens, maps = np.zeros((16, 4, 4, 8), np.float32), np.zeros((16, 2, 8, 8), np.uint8)
        for view, (row, column) in enumerate(rng.integers(0, 4, (16, 2))):
            tokens[view, row, column] = 1
            cells = maps[view, :, 2 * row : 2 * row + 2, 2 * column : 2 * column + 2]
            cells[0], cells[1] = 255 * (rng.random() < labelled), 255
        return [tokens.reshape(16, 16, 8)], maps

    torch.manual_seed(0)
    inputs, maps = batch(np.random.default_rng(99), labelled=1)
    found = fitted(FaceHead(8), batch).predict(*inputs)
    np.testing.assert_array_equal(found > 127, maps[:, 0] > 127)


def test_a_close_up_holds_the_largest_face_whole():
    faces = np.zeros((400, 500), np.uint8)
    faces[300:340, 400:430] = faces[10:30, 10:30] = 255
    for seed in range(10):
        assert (faces[close_up(faces, np.random.default_rng(seed))] > 0).sum() == 40 * 30
    assert faces[close_up(0 * faces, np.random.default_rng(0))].shape == faces.shape


def test_every_backend_gives_the_heads_outputs_or_else_the_feature_maps(monkeypatch):
    monkeypatch.setattr(gpu, "DEVICE", "cpu")
    torch.manual_seed(0)
    network = SaliencyNet(TINY).eval()
    heads = Heads(network.trunk.channels, faces=True)
    for layer in (heads.error.correct[-1], heads.faces.layers[-2]):
        torch.nn.init.normal_(layer.weight, std=0.5)
    torch.nn.init.zeros_(heads.faces.layers[-2].bias)
    torch.nn.init.constant_(network.decoder.coarse.bias, 1)
    images = np.random.default_rng(0).integers(0, 256, (1, 32, 32, 3), np.uint8)
    expected = [it[0].detach().numpy() for it in Deployed(network, heads)(torch.tensor(images))]
    graph = quantise(to_onnx(network, heads))

    torch.testing.assert_close(load_heads(graph).state_dict(), heads.state_dict(), rtol=0, atol=0)
    plain = Network(graph, (), measure_ranges(graph, images), vars(TINY))
    for backend in (OnnxBackend, open_backend, gpu.TorchBackend):
        saliency, error, faces = backend(plain).run(images[0])
        assert np.abs(saliency - expected[0].astype(int)).mean() < 3
        assert error == pytest.approx(expected[1], abs=0.02)
        assert np.abs(faces - expected[2].astype(int)).mean() < 4 < faces.std()
        _, tokens = backend(Network(graph, (TOKENS,), None, vars(TINY))).run(images[0])
        assert tokens.shape == (4, network.trunk.channels)
