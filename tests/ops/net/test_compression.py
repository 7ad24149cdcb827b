"""Pruning, int8 with scales for each token or fixed ones, and a graph without its trunk."""

import copy
import functools

import numpy as np
import pytest
import torch

from popout.ops.net.backbone import Factors, restore_backbone, strip_backbone, with_factors
from popout.ops.net.export import to_onnx, trunk_to_onnx
from popout.ops.net.pruning import keep_units, prune
from popout.ops.net.quantising import quantise
from popout.ops.net.settings import Architecture, FineArchitecture, PrunedArchitecture
from popout.ops.net.static import measure_ranges, with_ranges
from popout.ops.net.transformer import SaliencyNet
from popout.ops.net.weights import load_weights
from tests.support.models import maps

TINY = {"trunk": "vit_tiny_patch16_224", "size": 64, "taps": (1, 2), "width": 64}
IMAGES = (
    np.random.default_rng(0).integers(0, 256, (64, 8, 8, 3), np.uint8).repeat(8, 1).repeat(8, 2)
)


@functools.cache
def fine():
    """A network whose map has contrast, and its int8 graph."""
    torch.manual_seed(0)
    network = SaliencyNet(FineArchitecture(**TINY, depth=1)).eval()
    network.decoder.coarse.weight.data *= 10
    return network, quantise(to_onnx(network), IMAGES[:2])


def test_the_unit_removed_is_the_one_whose_loss_least_squares_best_makes_up_for():
    rng = np.random.default_rng(0)
    units = np.c_[rng.normal(size=(200, 9)) @ rng.normal(size=(9, 9)), np.ones(200)]
    weights, gains = rng.normal(size=(4, 10)), rng.uniform(0.1, 3, 4)
    fits = [np.linalg.lstsq(np.delete(units, unit, 1), units @ weights.T) for unit in range(9)]
    spare = np.argmin([residues @ gains**2 for _, residues, *_ in fits])
    kept, refitted = keep_units(*map(torch.tensor, (units.T @ units, weights, gains)), 8)
    assert kept.tolist() == np.delete(np.arange(9), spare).tolist()
    np.testing.assert_allclose(refitted, fits[spare][0].T, atol=0.05)


@torch.no_grad()
def test_pruning_units_that_do_nothing_changes_nothing():
    torch.manual_seed(0)
    source = SaliencyNet(Architecture(**TINY)).eval()
    for block, useful in zip(source.trunk.blocks, (40, 90), strict=True):
        block.mlp.fc2.weight[:, :-useful] = 0
        block.mlp.fc2.weight *= 30
    pixels = source.normalise(torch.tensor(IMAGES[:2]))

    def error(*hidden):
        pruned = prune(source, PrunedArchitecture(**TINY, hidden=hidden), IMAGES)
        assert [block.mlp.fc1.out_features for block in pruned.trunk.blocks] == list(hidden)
        return (pruned.trunk(pixels) - source.trunk(pixels)).abs().mean()

    assert error(40, 90) < 0.01 < error(20, 90)


def test_the_fine_decoder_gives_torchs_map_in_every_form_of_int8():
    network, graph = fine()
    expected = network(torch.tensor(IMAGES[:4])).sigmoid().detach().numpy() * 255
    ranges = measure_ranges(graph, IMAGES[4:12])
    assert expected.std() > 10
    for form, known in ((graph, None), (with_ranges(graph, ranges), None), (graph, ranges)):
        assert np.abs(maps(form, IMAGES[:4], known) - expected).mean() < 2
    loaded = SaliencyNet(network.architecture)
    load_weights(loaded, graph)
    torch.testing.assert_close(loaded.state_dict(), network.state_dict(), rtol=0, atol=0.01)


def test_one_huge_token_does_not_cost_the_others_their_precision():
    torch.manual_seed(0)
    network = SaliencyNet(Architecture(**TINY)).eval()
    mlp = network.trunk.blocks[0].mlp
    # As in DINOv2-B, one unit is far above the rest for one token.
    network.trunk.summary.data[..., 0] = 100
    mlp.fc1.weight.data[0], mlp.fc1.bias.data[0] = 0, -400
    mlp.fc1.weight.data[0, 0] = 80
    mlp.fc2.weight.data[:, 0] = 0
    mlp.fc2.weight.data *= 10
    graph = trunk_to_onnx(network)

    def error(quantised):
        found, exact = (maps(form, IMAGES[9:10])[0] for form in (quantised, graph))
        return np.abs(found.astype(int) - exact).mean()

    assert error(quantise(graph, IMAGES[:2])) < 0.2 * error(quantise(graph))


def test_the_published_weights_fill_a_hollow_graph_to_the_bit():
    network, graph = fine()
    published = {name: value.numpy() for name, value in network.trunk.state_dict().items()}
    assert len(graph) - len(strip_backbone(graph)) == pytest.approx(2 * 12 * 192**2, abs=100)
    assert restore_backbone(strip_backbone(graph), published.__getitem__) == graph


def test_they_fill_one_with_adapters_too():
    network, _ = fine()
    published = {name: value.numpy().copy() for name, value in network.trunk.state_dict().items()}
    rng, name, tuned = np.random.default_rng(0), "blocks.1.mlp.fc1.weight", copy.deepcopy(network)
    factors = Factors(*(np.float16(rng.normal(0, 0.1, shape)) for shape in ((768, 4), (4, 192))))
    tuned.trunk.get_parameter(name).data = torch.tensor(factors.added_to(published[name]))
    plain = quantise(to_onnx(tuned))
    graph = with_factors(plain, {f"trunk.{name}": factors})

    assert restore_backbone(strip_backbone(graph), published.__getitem__) == graph
    assert restore_backbone(strip_backbone(plain), published.__getitem__) != plain
    np.testing.assert_array_equal(maps(graph, IMAGES[:1]), maps(plain, IMAGES[:1]))
