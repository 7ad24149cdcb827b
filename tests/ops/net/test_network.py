import platform
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest
import torch
from scipy.ndimage import uniform_filter

import popout
from popout.models import registry
from popout.ops.image import resize
from popout.ops.net.export import to_onnx
from popout.ops.net.muon import orthogonalised
from popout.ops.net.quantising import quantise
from popout.ops.net.refinenet import ChainedPooling, RefineNet
from popout.ops.net.settings import (
    Architecture,
    MuonConfig,
    RefineNetArchitecture,
    StepDecayConfig,
    TrainConfig,
    architecture_from_json,
)
from popout.ops.net.transformer import SaliencyNet, structure_loss
from popout.ops.net.weights import load_weights
from popout.training.trainer import Trainer
from tests.support.models import NETWORKS, maps
from tests.support.photos import iou, photo

TINY = Architecture(trunk="vit_tiny_patch16_224", size=64, taps=(1, 2), width=64)
CPU = torch.device("cpu")


def tiny():
    torch.manual_seed(0)
    return SaliencyNet(TINY)


def squares(seed):
    rng = np.random.default_rng(seed)
    masks = np.zeros((4, 64, 64), np.uint8)
    for mask, (x, y) in zip(masks, rng.integers(0, 36, (4, 2)), strict=True):
        mask[y : y + 24, x : x + 24] = 255
    return masks[..., None] // 2 + rng.integers(0, 100, (4, 64, 64, 3), np.uint8), masks


def batch(seed):
    images, masks = squares(seed)
    return [images], masks


def packed(network, images):
    with torch.no_grad():
        return network.trunk.pack(network.trunk(network.normalise(torch.tensor(images)))).numpy()


def trainer(kind=TrainConfig, **changes):
    return Trainer(tiny(), kind(**{"decoder_rate": 3e-3, "tuned_blocks": 1} | changes), 40, CPU)


def test_the_loss_is_its_definition():
    masks = squares(0)[1] / 255
    masks[3] = 0
    logits, expected = np.random.default_rng(0).normal(size=masks.shape), []
    for p, mask in zip(1 / (1 + np.exp(-logits)), masks, strict=True):
        local = uniform_filter(mask, 31, mode="constant") / uniform_filter(
            mask * 0 + 1, 31, mode="constant"
        )
        weight = 1 + 5 * np.abs(local - mask)
        entropy = np.average(-mask * np.log(p) - (1 - mask) * np.log(1 - p), weights=weight)
        overlap, union = (weight * p * mask).sum(), (weight * (p + mask - p * mask)).sum()
        found = 1 if mask.any() else 0.02 * mask.size
        expected.append(entropy + 1 - (overlap + found) / (union + found))
    loss = structure_loss(torch.tensor(logits).float(), torch.tensor(masks).float())
    assert loss.item() == pytest.approx(np.mean(expected), rel=1e-5)


@pytest.mark.parametrize("shape", [(20, 50), (50, 20)])
def test_muons_direction_has_the_gradients_singular_vectors_and_values_near_one(shape):
    gradient = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(gradient, full_matrices=False)
    values = left.T @ orthogonalised(gradient) @ right.T
    torch.testing.assert_close(values, values.diag().diag(), atol=1e-3, rtol=0)
    assert 0.6 < values.diag().min() < values.diag().max() < 1.25


@pytest.mark.parametrize(("kind", "tuned"), [(MuonConfig, 0), (TrainConfig, 1)])
def test_it_learns_and_changes_only_the_tuned_blocks(kind, tuned):
    learner = trainer(kind, tuned_blocks=tuned)
    for step in range(40):
        images, masks = squares(step)
        cached = [] if tuned else [packed(learner.network, images)]
        learner.fit_batch([images, *cached], masks)
    images, masks = squares(99)
    assert iou(learner.predict(images), masks) > 0.7
    before, after = tiny().trunk.state_dict(), learner.network.trunk.state_dict()
    changed = {name[:8] for name in before if not torch.equal(before[name], after[name])}
    assert changed == ({"blocks.1"} if tuned else set())


@pytest.mark.parametrize("kind", [TrainConfig, MuonConfig])
def test_a_restored_trainer_takes_the_same_next_steps(kind):
    first, second = trainer(kind), trainer(kind)
    for step in range(3):
        first.fit_batch(*batch(step))
    second.restore(first.checkpoint())
    for learner in (first, second):
        for step in range(3, 5):
            learner.fit_batch(*batch(step))
    assert first.checkpoint() == second.checkpoint()


@pytest.mark.slow
def test_the_export_matches_torch_and_loads_back():
    learner = trainer()
    for step in range(20):
        learner.fit_batch(*batch(step))
    network, images = learner.network, squares(99)[0]
    expected = network(torch.tensor(images)).sigmoid().detach().numpy() * 255
    graph = to_onnx(network)
    assert np.abs(maps(graph, images) - expected).max() <= 1
    assert np.abs(maps(quantise(graph), images) - expected).mean() < 2
    assert __file__.rpartition("/tests/")[0].encode() not in graph

    loaded = SaliencyNet(TINY)
    load_weights(loaded, graph)
    torch.testing.assert_close(loaded.state_dict(), network.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("name", NETWORKS)
def test_shipped_weights_load_into_torch(name):
    folder = registry.find(name)
    network = SaliencyNet(architecture_from_json(folder.config.recipe["network"]))
    load_weights(network.eval(), folder.graph)
    image = resize(np.asarray(photo()), *[network.architecture.size] * 2)
    in_torch = network(torch.tensor(image[None]))[0].sigmoid().detach().numpy() * 255
    assert iou(in_torch, maps(folder.graph, [image])[0]) > 0.95


@pytest.mark.parametrize("name", NETWORKS)
def test_no_pair_of_products_can_saturate_on_avx2(name):
    tensors = onnx.load_from_string(registry.find(name).graph).graph.initializer
    largest = max(
        np.abs(onnx.numpy_helper.to_array(t).astype(int)).max()
        for t in tensors
        if t.data_type == t.INT8
    )
    assert 0 < 2 * 255 * largest < 2**15


@pytest.mark.skipif(
    platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"), reason="qemu-user is missing"
)
def test_a_processor_without_vnni_gives_the_same_map(tmp_path):
    model = popout.load()
    np.save(tmp_path / "in.npy", image := np.asarray(photo()))
    code = "import numpy, popout;"
    code += "numpy.save('out', popout.load().predict(numpy.load('in.npy')).mask)"
    line = ["qemu-x86_64", "-cpu", "Haswell", sys.executable, "-c", code]
    subprocess.run(line, cwd=tmp_path, check=True, capture_output=True)
    assert iou(np.load(tmp_path / "out.npy"), model.predict(image).mask) > 0.98


def test_the_papers_refinenet_has_its_widths_and_schedule():
    with torch.device("meta"):
        network = RefineNet(RefineNetArchitecture(size=100))
        assert network(torch.zeros(1, 100, 100, 3, dtype=torch.uint8)).shape == (1, 100, 100)
    assert len(network.trunk.layer3) == 23, "ResNet-101"
    reducers = [refinement.own[0] for refinement in network.decoder.refinements]
    assert [(layer.in_channels, layer.out_channels) for layer in reducers] == [
        (2048, 512),
        (1024, 256),
        (512, 256),
        (256, 256),
    ]
    schedule = StepDecayConfig()
    rates = [
        schedule.trunk_rate * schedule.factor((epoch + 0.5) / 260)
        for epoch in range(schedule.epochs)
    ]
    assert rates == pytest.approx([5e-5] * 160 + [5e-6] * 100)


def test_chained_pooling_sums_four_ever_wider_poolings():
    pooling, spot = ChainedPooling(1), torch.zeros(1, 1, 21, 21)
    for link in pooling.links:
        torch.nn.init.dirac_(link.weight)
    spot[..., 10, 10] = 1
    assert pooling(spot)[0, 0, 10, 10:].tolist() == [5, 4, 4, 3, 3, 2, 2, 1, 1, 0, 0]


@pytest.mark.slow
def test_refinenet_learns_exports_and_loads_back():
    torch.manual_seed(0)
    shape = RefineNetArchitecture("resnet10t", size=64, width=8)
    learner = Trainer(
        RefineNet(shape), StepDecayConfig(decoder_rate=3e-3, trunk_rate=1e-3), 50, CPU
    )
    for step in range(50):
        learner.fit_batch(*batch(step))
    images, masks = squares(99)
    graph, loaded = to_onnx(learner.network), RefineNet(shape).eval()
    found = maps(graph, images)
    assert iou(found, masks) > 0.7
    load_weights(loaded, graph)
    assert np.abs(loaded(torch.tensor(images)).sigmoid().detach().numpy() * 255 - found).max() <= 1


@pytest.mark.slow
def test_the_training_step_imports_no_ray():
    code = (
        "import sys, popout.training.trainer, popout.ops.net.export; sys.exit('ray' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
