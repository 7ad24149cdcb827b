"""What `train net` adds to the photos: scenes, a teacher's labels, and heads."""

from collections import Counter

import cv2
import numpy as np
import pytest
import skimage.data
from PIL import Image

import popout
from popout.models import registry
from popout.ops.net.faces import FaceDetector
from popout.ops.scenes.settings import Mix
from popout.sources.pairs import pair_by_stem
from popout.training.net.mix import store_mix, store_parts
from popout.training.net.teacher import store_labelled
from popout.training.run import TrainingRun
from popout.training.samples import Split, SplitWithUnseen, name_hash, shard_samples, store_samples
from popout.training.stages import Stages
from tests.support.photos import encode, iou, photo
from tests.support.training import draw_set, drawn


def read(stage, files):
    return [sample for file in files for sample in shard_samples(stage.folder / file)]


@pytest.fixture
def two_colours(disk, without_ray):
    """Samples whose two validation images are blue, and whose eight training images are red."""
    mask = drawn(0)[1]
    for place, name in enumerate(sorted(map(str, range(10)), key=name_hash)):
        image = Image.new("RGB", mask.shape[::-1], "blue" if place < 2 else "red")
        (disk / f"data/images/{name}.png").write(encode(image, "PNG"))
        (disk / f"data/masks/{name}.png").write(encode(Image.fromarray(mask), "PNG"))
    pairs = pair_by_stem(disk / "data/images", disk / "data/masks").pairs
    return Stages(disk).run("samples", store_samples, pairs, Split(), 128, data=disk / "data")


def share_of(colour, samples):
    return np.mean(
        [(np.abs(image - np.array(colour)).max(2) < 9).mean() for _, image, _ in samples]
    )


def test_scenes_follow_their_weights_and_never_cross_the_split(two_colours, disk):
    weights = dict.fromkeys(Mix().weights, 0) | {"small": 3, "tight": 1}
    mix = Stages(disk).run("mix", store_mix, two_colours, Mix(8, **weights), 64, 0)
    parts = Stages(disk).run("parts", store_parts, two_colours, 64)

    training, validation = (
        read(mix, mix.result["training"]["files"]),
        read(parts, parts.result.values()),
    )
    kinds = Counter(name.rpartition("/")[2] for name, *_ in training)
    assert len(training) == mix.result["training"]["samples"] == 64
    assert kinds == pytest.approx({"small": 48, "tight": 16}, abs=8)
    assert len(validation) == 2 * (len(weights) - 1)
    red, blue = (255, 0, 0), (0, 0, 255)
    assert share_of(red, training) > 0.5 > 1e-4 > share_of(blue, training)
    assert share_of(blue, validation) > 0.2 > 1e-4 > share_of(red, validation)


def test_a_teacher_gives_soft_masks_to_the_images_that_have_none(disk, without_ray):
    data, teacher, said = draw_set(disk / "data", 2), registry.find("fast"), []
    (data / "images/lonely.jpg").write(encode(photo()))
    (data / "images/broken.jpg").write(b"")
    with TrainingRun.begin(
        "net", data.path, (disk / "out").path, said.append, False, (None, None), True
    ) as run:
        arguments = run.unlabelled, run.network(teacher), teacher.config.ranges, 512
        labelled = run.stages.run("labelled", store_labelled, *arguments, data=data)

    ((name, _, mask),) = read(labelled, labelled.result["training"]["files"])
    assert (name, said, labelled.result["problems"]) == (
        "lonely.jpg",
        [],
        ["broken.jpg (empty file)"],
    )
    assert iou(mask, popout.load("fast").predict(photo()).mask) > 0.95
    assert len(np.unique(mask)) > 100


def test_yunet_labels_a_face_and_nothing_else(data):
    if not (file := data / "yunet_n_320_320.onnx").exists():
        pytest.skip(f"POPOUT_TEST_DATA has no {file.name}")
    detect = FaceDetector(file.read_bytes())
    faces = np.asarray(Image.fromarray(detect(skimage.data.astronaut())).resize((512, 512)))
    assert faces[120, 225] == 255
    assert (
        faces[:, :160].max()
        == faces[200:].max()
        == detect(skimage.data.brick()[..., None].repeat(3, 2)).max()
        == 0
    )


def spotted(number):
    """A drawn sample with a white spot on its object, which stands for a face."""
    image, mask = drawn(number)
    rows, columns = np.nonzero(mask)
    return cv2.circle(image, (int(columns.mean()), int(rows.mean())), 14, (255,) * 3, -1), mask


def find_spots(image):
    return np.uint8(255) * (image.min(2) > 235)


@pytest.mark.slow
def test_a_face_map_is_learnt_from_a_detector_and_passed_on(
    disk, own_ray, without_ray, monkeypatch
):
    for module in ("steps", "probes"):
        monkeypatch.setattr(f"popout.training.net.{module}.FaceDetector", lambda _: find_spots)
    for number in range(60):
        image, mask = map(Image.fromarray, spotted(number))
        (disk / f"data/images/{number}.png").write(encode(image, "PNG"))
        (disk / f"data/masks/{number}.png").write(encode(mask, "PNG"))
    (disk / "detector").write(b"spots")
    settings = (
        b"[training]\nepochs = 1\ntuned_blocks = 0\n[mix]\nscenes = 0.1\n[data]\nvalidation = 3\n"
    )
    (disk / "recipe.toml").write(settings)
    data, first, second, recipe = (
        (disk / name).path for name in ("data", "first", "second", "recipe.toml")
    )

    popout.train_net(data, first, init="fast", recipe=recipe, faces=(disk / "detector").path)
    (disk / "data/images/lonely.jpg").write(encode(photo()))
    (disk / "recipe.toml").write(settings.replace(b"blocks = 0", b"blocks = 1"))
    description = popout.train_net(data, second, init=first, recipe=recipe, teacher="default")

    image, mask = spotted(99)
    for model in (first, second):
        found = popout.load(model).predict(image)
        assert iou(found.face_map, find_spots(image)) > 0.5
        assert found.confidence == pytest.approx(iou(found.mask, mask), abs=0.1)
    assert (description["format"], description["heads"]) == (3, ["error", "faces"])
    assert [model["name"] for model in description["lineage"]] == ["first", "fast"]
    card = " ".join((disk / "second/CARD.md").read().decode().split())
    for words in (
        "57 images, and 6 scenes",
        "1 more images, model-labelled by `default`",
        "faces that were model-labelled by `first`",
        "Validation: graphics, 3 images",
        "## Before that: `fast`",
    ):
        assert words in card


def test_unseen_pairs_come_out_of_training_and_leave_validation_as_it_is(disk, without_ray):
    data = draw_set(disk / "data", 30)
    pairs = pair_by_stem(data / "images", data / "masks").pairs

    def parts(split):
        stage = Stages(disk).run("samples", store_samples, pairs, split, 64, data=data)
        files = {part: it["files"] for part, it in stage.result.items() if part != "problems"}
        return {part: {name for name, *_ in read(stage, it)} for part, it in files.items()}

    plain, held = parts(Split()), parts(SplitWithUnseen())

    assert held["validation"] == plain["validation"]
    assert (len(held["unseen"]), held["training"]) == (3, plain["training"] - held["unseen"])


@pytest.mark.slow
def test_a_distilled_network_learns_from_masks_scenes_and_photos_without_masks(
    disk, own_ray, without_ray
):
    data, out = draw_set(disk / "data", 12), disk / "out"
    (data / "images/lonely.jpg").write(encode(photo()))
    settings = b"[training]\nepochs = 1\nbatch = 4\ndecoder_rate = 1e-4\ntrunk_rate = 1e-5\n"
    (disk / "recipe.toml").write(settings + b"[mix]\nscenes = 0.3\n[heads]\nviews = 1\n")
    options = {"init": "fast", "teacher": "default", "recipe": (disk / "recipe.toml").path}

    description = popout.train_net(data.path, out.path, preset="distilled", **options)

    counts = description["samples"], description["scenes"], description["teacher"]["samples"]
    assert counts == (9, 3, 1)
    assert "imitated the maps and features" in (out / "CARD.md").read().decode()
    image, mask = drawn(99)
    assert iou(popout.load(out.path).predict(image).mask, mask) > 0.8
