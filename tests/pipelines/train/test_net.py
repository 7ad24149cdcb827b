from dataclasses import asdict

import huggingface_hub
import pytest
import torch
from PIL import Image

import popout
from popout.models import registry
from popout.ops.net.networks import build
from popout.ops.net.settings import Architecture
from popout.ops.png import encode_png
from popout.sources.pairs import pair_by_stem
from popout.storage.location import Location
from popout.storage.tables import read_table
from popout.training.net.features import cached_features, cached_inputs
from popout.training.net.start import starting_network
from popout.training.samples import Split, store_samples
from popout.training.stages import Stages
from popout.training.weights import store_weights
from tests.support.photos import encode, iou, photo
from tests.support.runs import command, kill, names, run, started, wait_for
from tests.support.training import download_model, draw_set, flawed_copy

NO_HEADS = "[heads]\nviews = 0\n"


@pytest.mark.slow
def test_training_from_dinov2_survives_a_kill(data, s3, bucket, disk, tmp_path):
    if not huggingface_hub.try_to_load_from_cache(
        f"timm/{Architecture().trunk}", "model.safetensors"
    ):
        pytest.skip("DINOv2 is not in the Hugging Face cache")
    source = flawed_copy(data / "duts-tr-100", tmp_path / "data")
    (tmp_path / "recipe.toml").write_text(
        "[training]\nepochs = 5\nbatch = 2\n[data]\nvalidation = 20"
    )
    out = bucket / "model"
    arguments = [
        "train",
        "net",
        source,
        out,
        "--preset",
        "quick",
        "--recipe",
        tmp_path / "recipe.toml",
        "--workers",
        2,
    ]

    with s3.holding("PUT", "/scores.json", after=2) as held, started(*arguments) as process:
        wait_for(held.is_set, 500)
        kill(process)
    assert not (out / "model.json").exists()
    ended = command(*arguments)

    assert ended.returncode == 0, ended.stderr
    for line in (
        "lonely.jpg",
        "broken (empty file)",
        "is 320x240 and its mask 325x240",
        "continuing after epoch",
    ):
        assert line in ended.stderr
    assert ended.stderr.count("epoch 1/5") == ended.stderr.count("epoch 5/5") == 1
    ours = ("left out", "device: cpu", "done:", "preparing", "epoch", "continuing", "exporting")
    ours += ("composing", "fitting")
    assert [line for line in ended.stderr.splitlines() if not line.startswith(ours)] == []
    checks = (out / "model.json").read_json()["validation"]
    assert checks["int8"]["max_f_pr"] > 0.6
    assert checks["parts"]["studio"]["max_f_pr"] > 0.6
    assert 0 < checks["int8_difference"] < 0.025  # Two blocks bear int8 worse than eight do.

    model = download_model(out, disk / "copy")
    assert run(source / "images/lonely.jpg", tmp_path / "out", model=model).ok == 1


@pytest.mark.slow
def test_fine_tuning_the_default_on_cached_features_on_s3(bucket, tmp_path):
    # These masks call the background salient, which the shipped model would never say.
    for number in range(10):
        mask = 255 - popout.load().predict(photo(number)).mask
        (bucket / f"data/images/{number}.jpg").write(encode(photo(number)))
        (bucket / f"data/masks/{number}.png").write(encode(Image.fromarray(mask), "PNG"))
    settings = "[training]\ntuned_blocks = 0\nepochs = 3\nbatch = 1\n"
    settings += "decoder_rate = 3e-3\nempty_scenes = 0\n"
    settings += "[mix]\nscenes = 0\n" + NO_HEADS
    (tmp_path / "recipe.toml").write_text(settings)

    ended = command(
        "train",
        "net",
        bucket / "data",
        bucket / "model",
        "--init",
        "default",
        "--recipe",
        tmp_path / "recipe.toml",
    )

    assert ended.returncode == 0, ended.stderr
    assert len(ended.stdout.splitlines()) == 3, "the summary, and nothing of Ray's"
    assert any(name.startswith("features-") for name in names(bucket / "model/stages"))
    for name in ("model.onnx", "model.json"):
        (Location.of(tmp_path) / name).write((bucket / "model" / name).read())
    assert iou(popout.load(tmp_path).predict(photo(9)).mask, mask) > 0.8
    assert "research use only" in (bucket / "model/CARD.md").read().decode()


def test_a_cache_of_float16_features_is_made_again_under_its_name(disk, without_ray):
    stages, data = Stages(disk / "stages"), draw_set(disk / "data", 5)
    pairs = pair_by_stem(data / "images", data / "masks").pairs
    samples = stages.run("samples", store_samples, pairs, Split(), 64, data=data)
    shape = Architecture("vit_tiny_patch16_224", 32, (1,), 64)
    start = stages.run("start", store_untrained, shape)
    (file,) = samples.result["training"]["files"]
    old = stages.run("features", lambda *_: {}, samples, start, 0)
    (old.folder / file).write(b"old")

    features = cached_features(stages, samples, start, 0)

    assert features.folder == old.folder
    images, packed = cached_inputs(read_table(features.folder / file), 32)
    network = starting_network(start)
    exact = network.trunk(network.normalise(torch.tensor(images)))
    assert (network.trunk.unpack(torch.tensor(packed)) - exact).abs().mean() < 0.06


def store_untrained(folder, shape):
    store_weights(folder, build(shape))
    return {"architecture": asdict(shape)}


@pytest.mark.slow
def test_the_preset_fast_prunes_a_model_and_keeps_its_masks(disk):
    for number in range(10):
        (disk / f"data/images/{number}.jpg").write(encode(image := photo().rotate(3 * number)))
        (disk / f"data/masks/{number}.png").write(encode_png(popout.load().predict(image).mask))
    (disk / "recipe.toml").write(
        b"[network]\nsize = 160\n[training]\nepochs = 1\n" + NO_HEADS.encode()
    )
    out, options = disk / "out", {"init": "default", "recipe": (disk / "recipe.toml").path}
    popout.train_net((disk / "data").path, out.path, preset="fast", **options)
    pruned = popout.load(out.path)
    assert pruned.size == 160
    assert len((out / "model.onnx").read()) < 10e6
    assert iou(pruned.predict(photo()).mask, popout.load().predict(photo()).mask) > 0.9


def test_mistakes_are_found_before_any_work(tmp_path):
    with pytest.raises(popout.PopoutError, match="images does not exist"):
        popout.train_net(tmp_path, tmp_path / "out")
    (tmp_path / "recipe.toml").write_text("[network]\nsize = 128\n")
    with pytest.raises(popout.PopoutError, match="keeps the architecture"):
        popout.train_net(
            tmp_path, tmp_path / "out", init="default", recipe=tmp_path / "recipe.toml"
        )
    data = draw_set(Location.of(tmp_path / "data"), 2).path
    for options, message in (
        ({"teacher": "default"}, "images has none"),
        ({"preset": "distilled"}, "needs a transformer to distil"),
        ({"teacher": "rst"}, "needs a plain network"),
        ({"faces": tmp_path / "absent.onnx"}, "absent.onnx"),
        ({"faces": tmp_path / "recipe.toml"}, "is not YuNet"),
        ({"faces": registry.find("fast").path / "model.onnx"}, "is not YuNet"),
        ({"faces": tmp_path / "recipe.toml", "preset": "refinenet"}, "needs a transformer"),
    ):
        with pytest.raises(popout.PopoutError, match=message):
            popout.train_net(data, tmp_path / "out", **options)
    with pytest.raises(popout.PopoutError, match="best cannot be pruned"):
        popout.train_net(tmp_path, tmp_path / "out", init="best", preset="fast")
    assert not (tmp_path / "out").exists()
