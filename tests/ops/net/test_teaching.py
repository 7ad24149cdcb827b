"""Adapters and distillation, and the loop that feeds them."""

from dataclasses import asdict

import numpy as np
import pyarrow as pa
import pytest
import torch

from popout.ops.net.adapters import Adapted
from popout.ops.net.augment import augment, augment_at
from popout.ops.net.distillation import Distilled, Lesson
from popout.ops.net.settings import AdapterConfig, Architecture, DistillationConfig
from popout.ops.net.transformer import SaliencyNet, structure_loss
from popout.training.loop import in_processes
from popout.training.net.task import fitted_network
from popout.training.stages import Stage
from popout.training.trainer import Trainer
from popout.training.weights import store_weights
from tests.ops.net.test_network import CPU, TINY, batch, squares, tiny
from tests.support.photos import iou, photo
from tests.support.training import drawn


def exported(trainer, disk):
    """The network of a trainer's checkpoint, as export gets it."""
    store_weights(disk, tiny())
    (disk / "fit").write(trainer.checkpoint())
    start, fitted = Stage(disk, {"architecture": asdict(TINY)}), Stage(disk, {"checkpoint": "fit"})
    return fitted_network(start, fitted)


def test_adapters_change_only_the_tuned_blocks_matrices_and_only_by_their_rank(disk):
    schedule = AdapterConfig(tuned_blocks=1, rank=2, trunk_rate=0.02)
    trainer = Trainer(Adapted(tiny(), 2, 1), schedule, 6, CPU)
    for step in range(6):
        trainer.fit_batch(*batch(step))

    network, factors = exported(trainer, disk)

    before, after = tiny().trunk.state_dict(), network.trunk.state_dict()
    changes = {name: after[name] - before[name] for name in before}
    ranks = {n: torch.linalg.matrix_rank(it, atol=1e-4) for n, it in changes.items() if it.any()}
    layers = "attn.qkv", "attn.proj", "mlp.fc1", "mlp.fc2"
    assert ranks == {f"blocks.1.{layer}.weight": 2 for layer in layers}
    assert set(factors) == {f"trunk.{name}" for name in ranks}
    images = torch.tensor(squares(9)[0])
    torch.testing.assert_close(network(images), trainer.network(images), atol=0.01, rtol=0)


def test_the_distillation_loss_is_its_definition():
    generator = torch.Generator().manual_seed(0)
    logits, taught = torch.randn(2, 4, 64, 64, generator=generator)
    taught = taught.sigmoid() * torch.tensor([1, 1, 1, 0.4])[:, None, None]
    tokens, taught_tokens = torch.randn(2, 4, 16, 8, generator=generator)
    masks = torch.tensor(squares(0)[1] / 255).float()
    masks[1] = 0
    has_mask = torch.tensor([True, True, False, False])
    nothing = torch.zeros(64, 64)
    targets = torch.stack([(masks[0] + taught[0]) / 2, nothing, taught[2], nothing])
    cosines = [
        one @ other / one.norm() / other.norm()
        for one, other in zip(tokens.flatten(0, 1), taught_tokens.flatten(0, 1), strict=True)
    ]

    lesson = Lesson(logits, tokens, taught, taught_tokens, has_mask)
    loss = Distilled(tiny(), tiny(), features=3).loss(lesson, masks)

    expected = structure_loss(logits, targets) + 3 * (1 - np.mean(cosines))
    assert loss.item() == pytest.approx(expected.item(), rel=1e-5)


def test_a_student_learns_from_its_teacher_without_any_mask(disk):
    def doubled(images):
        return images.repeat(2, 1).repeat(2, 2)

    torch.manual_seed(1)
    teacher = SaliencyNet(Architecture(TINY.trunk, 128, (1,), 64))
    school = Trainer(teacher, DistillationConfig(decoder_rate=3e-3), 25, CPU)
    for step in range(25):
        images, masks = squares(step)
        school.fit_batch([doubled(images)], doubled(masks))
    schedule = DistillationConfig(decoder_rate=3e-3)
    student = Trainer(Distilled(tiny(), teacher, 1), schedule, 30, CPU)
    for step in range(30):
        images, masks = squares(step)
        student.fit_batch([images, doubled(images), np.zeros(4, bool)], 255 - masks)

    network, factors = exported(student, disk)

    images, masks = squares(99)
    assert iou(255 * network(torch.tensor(images)).sigmoid().detach().numpy(), masks) > 0.7
    assert not factors
    assert not torch.equal(network.trunk.positions, tiny().trunk.positions)
    assert len(student.network.state_dict()) == len(network.state_dict()) + 2, "not the teacher's"


@pytest.mark.parametrize("seed", range(5))
def test_the_teacher_sees_the_students_view(seed):
    image = np.asarray(photo())
    mask = image[..., 0].copy()
    (small, large), own = augment_at(image, mask, [64, 128], np.random.default_rng(seed))
    alone, its_mask = augment(image, mask, 64, np.random.default_rng(seed))
    np.testing.assert_array_equal(np.dstack([small, own]), np.dstack([alone, its_mask]))
    assert np.abs(large.reshape(64, 2, 64, 2, 3).mean((1, 3)) - small).mean() < 5


class Drawing(torch.utils.data.Dataset):
    def __getitem__(self, order):
        seed, rows = order
        image, mask = augment(*drawn(rows["number"][0].as_py()), 32, np.random.default_rng(seed))
        return [image], mask


@pytest.mark.filterwarnings("ignore:.*fork")
def test_processes_make_the_batches_that_this_one_would_and_in_its_order():
    table = pa.table({"number": range(9)})
    orders = [([7, number], table.slice(number, 1)) for number in range(9)]
    made = list(in_processes(Drawing(), iter(orders), 3))
    for ((image,), mask), order in zip(made, orders, strict=True):
        (expected,), its_mask = Drawing()[order]
        np.testing.assert_array_equal(np.dstack([image, mask]), np.dstack([expected, its_mask]))
