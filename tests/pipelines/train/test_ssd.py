import json

import huggingface_hub
import pytest

import popout
from popout.models.model import as_photo
from popout.ops.image import resize
from popout.ops.metrics import measure
from tests.support.photos import iou
from tests.support.runs import command, kill, started, wait_for
from tests.support.training import download_model, draw_set, drawn, kinds, stages


@pytest.mark.slow
def test_a_killed_run_on_s3_continues_to_a_model(data, s3, bucket, disk):
    (disk / "recipe.toml").write(b"[training]\nepochs = 8\n")
    out = bucket / "out"
    arguments = [
        "train",
        "ssd",
        data / "duts-tr-100",
        out,
        "--preset",
        "quick",
        "--recipe",
        disk / "recipe.toml",
    ]

    with s3.holding("PUT", "/scores.json", after=2) as held, started(*arguments) as process:
        wait_for(held.is_set, 500)
        kill(process)
    assert not (out / "model.json").exists()
    ended = command(*arguments)

    assert ended.returncode == 0, ended.stderr
    assert "continuing after epoch 2" in ended.stderr
    assert ended.stderr.count("epoch 1/8") == ended.stderr.count("epoch 8/8") == 1
    model = json.loads((out / "model.json").read())
    assert model["patches"] >= 3000
    assert model["patch_mae"] < 0.2
    assert min(scores["max_f_pr"] for scores in model["validation"].values()) > 0.8
    weights = json.loads((out / "fusion.json").read())
    assert (len(weights), sum(weights)) == (16, pytest.approx(1, abs=1e-4))
    image, mask = drawn(0)
    assert iou(popout.load(download_model(out, disk / "copy")).predict(image).mask, mask) > 0.7


@pytest.fixture
def train(disk, own_ray):
    source, out = draw_set(disk / "data", 20), disk / "out"

    def train(settings):
        """The model's score on a new image, and the stages that were run."""
        (disk / "recipe.toml").write(settings.encode())
        before = stages(out)
        popout.train_ssd(source.path, out.path, preset="quick", recipe=(disk / "recipe.toml").path)
        image, mask = drawn(999)
        saliency = resize(popout.load(out.path).saliency(as_photo(image)), *mask.shape[::-1])
        return measure(saliency, mask).scores()["max_f"], kinds(stages(out) - before)

    return train


@pytest.mark.slow
def test_a_changed_setting_redoes_only_what_depends_on_it(train):
    assert train('[network]\noutput = "dictionary"')[0] > 0.7
    score, redone = train("[network]\nside = 8\nalpha = 3\n[inference]\nrefine = false")
    assert score > 0.7
    assert redone == {"patches", "start", "fit", "export", "maps", "scores"}
    assert train("[network]\nside = 8\nalpha = 3")[1] == {"fusion", "scores"}


TWO_CROPS = """size = 64
form = "crops"
[patches]
count = 100
[training]
tuned_blocks = 1
decoder_rate = 5e-4
[inference]
boxes = 30
"""
FCN = 'size = 128\noutput = "fcn"\nside = 32'


@pytest.mark.slow
@pytest.mark.parametrize("network", [TWO_CROPS, FCN], ids=["two crops", "fcn"])
def test_a_backbone_of_its_own(train, network):
    if not huggingface_hub.try_to_load_from_cache("timm/resnet18.a1_in1k", "model.safetensors"):
        pytest.skip("ResNet-18 is not in the Hugging Face cache")
    assert train(f'[network]\nbackbone = "resnet18.a1_in1k"\n{network}')[0] > 0.6
