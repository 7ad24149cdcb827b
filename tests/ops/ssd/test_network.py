import subprocess
import sys

import numpy as np
import pytest
import torch
import torchvision

from popout.backends.onnxruntime import session
from popout.ops.net.settings import TrainConfig
from popout.ops.ssd.embeddings import BackboneTrunk, RoiEmbedding, roi_align
from popout.ops.ssd.network import build, cluster_shapes, head_to_onnx
from popout.ops.ssd.settings import ShapeArchitecture
from popout.ops.ssd.shapes import encode, relative
from popout.training.ssd.recipe import PRESETS
from popout.training.trainer import Trainer

BOXES = torch.tensor([[[0, 0, 1, 1], [0.1, 0.3, 0.25, 0.9], [0.5, 0.02, 0.98, 0.4]]])


def test_roi_align_is_torchvisions():
    maps = torch.randn(1, 5, 12, 12, generator=torch.manual_seed(0))
    expected = torchvision.ops.roi_align(maps, list(BOXES * 12), 8, sampling_ratio=2, aligned=True)
    torch.testing.assert_close(
        roi_align(maps.transpose(1, 2), BOXES)[0].transpose(1, 2), expected, atol=1e-5, rtol=0
    )


def test_past_the_image_the_maps_are_zero():
    pooled = roi_align(torch.ones(1, 12, 1, 12), torch.tensor([[[-1.0, 0, 1, 1]]]))[0, 0, :, 0]
    torch.testing.assert_close(pooled, torch.tensor([0.0] * 4 + [1.0] * 4).expand(8, 8))


def test_the_context_branch_is_the_fine_branch_on_a_larger_box():
    branches, tokens = RoiEmbedding(ShapeArchitecture(alpha=3), 8), torch.randn(1, 16, 8)
    small, large = branches(tokens, torch.tensor([[[0.4, 0.3, 0.6, 0.4], [0.2, 0.2, 0.8, 0.5]]]))[0]
    torch.testing.assert_close(small[1], large[0], atol=1e-5, rtol=0)
    assert not torch.allclose(small[0], large[0], atol=1e-3)


def test_the_papers_network_is_two_tied_alexnets_up_to_fc7():
    network = build(PRESETS["paper"].network, 0).eval()
    crops = torch.randint(256, (1, 1, 2, 227, 227, 3), dtype=torch.uint8)
    assert network.join.weight.shape == (16 * 16, 2 * 4096)
    assert network.saliency(network(crops)).shape == (1, 1, 16, 16)
    torch.testing.assert_close(network.branches(crops).flip(2), network.branches(crops.flip(2)))


def test_the_loss_is_equation_2():
    logits, labels = torch.randn(2, 3, 16), torch.randint(2, (2, 3, 4, 4)).float()
    terms = [
        y * p.log() + (1 - y) * (1 - p).log()
        for y, p in zip(labels.flatten(), logits.sigmoid().flatten(), strict=True)
    ]
    loss = build(ShapeArchitecture(side=4), 8).loss(logits, labels)
    torch.testing.assert_close(loss * 16, -sum(terms) / 6)


def test_a_dictionary_is_learned_by_equation_1_and_read_by_equation_8():
    network = build(ShapeArchitecture(side=2, output="dictionary", words=3), 8)
    shapes = np.uint8([[255, 255, 0, 0]] * 5 + [[0, 0, 0, 255]] * 3 + [[0, 0, 0, 0]])
    words = torch.tensor(cluster_shapes(shapes, 3, np.random.default_rng(0)))
    assert sorted(words.tolist()) == [[0, 0, 0, 0], [0, 0, 0, 1], [1, 1, 0, 0]]
    network.words.copy_(words)
    logits = torch.tensor([[[0.3, -1.0, 2.0]]])
    chances = logits[0, 0].exp() / logits.exp().sum()
    torch.testing.assert_close(
        network.saliency(logits).flatten(),
        sum(word * p for word, p in zip(words, chances, strict=True)),
    )
    torch.testing.assert_close(
        network.loss(logits, words[1].reshape(1, 1, 2, 2) * 0.9), -chances[1].log()
    )


def scenes(seed, shape):
    """Tokens that hold the mask of a square, with boxes and their shapes."""
    rng, tokens, boxes, shapes = np.random.default_rng(seed), [], [], []
    for x, y in rng.integers(0, 4, (4, 2)):
        grid = np.zeros((8, 8), np.uint8)
        grid[y : y + 5, x : x + 5] = 1
        corners = np.hstack([rng.integers(0, 20, (8, 2)), rng.integers(40, 65, (8, 2))]).astype(
            np.int16
        )
        corners = np.int16([[0, 0, 64, 64]]) if shape.output == "fcn" else corners
        tokens.append(np.eye(4, dtype=np.float32)[grid.ravel()])
        boxes.append(relative(corners, (64, 64)))
        shapes.append(encode(255 * grid.repeat(8, 0).repeat(8, 1), corners, shape.side))
    return [np.array(tokens), np.array(boxes)][: 1 if shape.output == "fcn" else 2], np.array(
        shapes
    )


@pytest.mark.parametrize("preset", ["ssd", "bin", "dic", "fcn", "fine"])
@pytest.mark.slow
def test_each_head_learns_and_exports(preset):
    torch.manual_seed(0)
    shape = PRESETS[preset].network
    network, (inputs, shapes) = build(shape, 4), scenes(99, shape)
    if preset == "dic":
        words = cluster_shapes(
            np.concatenate([scenes(n, shape)[1] for n in range(9)]).reshape(-1, 16, 16),
            64,
            np.random.default_rng(0),
        )
        network.words.copy_(torch.tensor(words))
    trainer = Trainer(
        network, TrainConfig(tuned_blocks=0, decoder_rate=3e-3), 80, torch.device("cpu")
    )
    before = np.abs(trainer.predict(*inputs) / 255 - shapes / 255).mean()
    for step in range(80):
        trainer.fit_batch(*scenes(step, shape))
    predicted = trainer.predict(*inputs) / 255
    assert np.abs(predicted - shapes / 255).mean() < 0.65 * before

    head = session(head_to_onnx(network, shape, (64, 4)))
    (found,) = head.run(
        None,
        {entry.name: array[:1] for entry, array in zip(head.get_inputs(), inputs, strict=True)},
    )
    assert np.abs(found - predicted[:1]).mean() < 0.02


def test_a_backbone_gives_its_map_at_stride_16():
    trunk = BackboneTrunk("resnet18", 96, pretrained=False)
    assert trunk(torch.zeros(1, 96, 96, 3, dtype=torch.uint8)).shape == (1, 36, 256)


@pytest.mark.slow
def test_the_network_imports_no_ray():
    code = "import sys, popout.ops.ssd.network; sys.exit('ray' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
