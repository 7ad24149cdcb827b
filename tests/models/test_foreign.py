"""Other projects' ONNX files."""

import numpy as np
import onnx
import onnx.parser
import pytest
from PIL import Image
from scipy.special import expit

import popout
from popout.models import foreign_net, registry
from popout.models.model import as_photo
from tests.support.photos import decode, iou, photo
from tests.support.runs import fill, results, run

SETTINGS = b"mean = [0.5, 0.0, 0.0]\nstd = [0.1, 1.0, 1.0]\n"


def graph(body, shape="1, 3, 24, 32"):
    header = '<ir_version: 10, opset_import: ["" : 20]>'
    return onnx.parser.parse_model(f"{header} net (float[{shape}] x) => (float[] y) {{ {body} }}")


def first_channel(file, last="Identity", shape="1, 3, 24, 32", axis=1):
    body = f"n = Constant<value = int64 {{0}}>() c = Gather<axis = {axis}>(x, n) y = {last}(c)"
    model = graph(body, shape)
    model.graph.output[0].type.tensor_type.ClearField("shape")
    file.write(model.SerializeToString())
    (file.parent / "net.toml").write(SETTINGS)
    return str(file)


@pytest.mark.parametrize(
    ("form", "more", "level"),
    [
        ({}, b"", 153),
        ({"last": "Sigmoid"}, b"", 153),
        ({"shape": "n, 24, 32, 3", "axis": 3}, b"", 153),
        ({"shape": "n, 3, h, w"}, b"size = [32, 24]\nchannels = 'bgr'", 102),
    ],
)
def test_a_described_network_gets_its_input_and_one_sigmoid(disk, form, more, level):
    file = first_channel(disk / "net.onnx", **form)
    (disk / "net.toml").write(SETTINGS + more)
    found = popout.load(file).saliency(as_photo(Image.new("RGB", (9, 9), (153, 0, 102))))
    assert found.shape == (24, 32)
    assert found == pytest.approx(255 * expit((level / 255 - 0.5) / 0.1), abs=0.51)


def test_a_run_takes_one_from_a_bucket_and_knows_it_by_its_bytes_and_settings(
    disk, bucket, monkeypatch
):
    monkeypatch.setenv("XDG_CACHE_HOME", (disk / "cache").path)
    source, out, file = fill(disk / "in", 1), disk / "out", first_channel(bucket / "net.onnx")
    run(source, out, model=file, write="mask,cutout")
    row = results(out)["0000.jpg"]
    assert row["model"] == "net.onnx"
    assert iou(decode((out / row["mask"]).read()), np.asarray(photo())[..., 0]) > 0.7
    assert run(source, out, model=first_channel(disk / "net.onnx")).computed == 0
    (bucket / "net.toml").write(SETTINGS + b"logits = false")
    with pytest.raises(popout.PopoutError, match="holds results of model"):
        run(source, out, model=file)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("net.toml", b"", "Give its mean and std in net.toml"),
        ("net.toml", b"means = 1", 'no setting "means"'),
        ("net.toml", b"mean = [0, 0, 0]", "go together"),
        ("net.toml", SETTINGS + b"output = 'z'", 'no output "z"'),
        ("net.onnx", b"text", "cannot load net.onnx"),
        ("net.onnx", graph("y = Identity(x)").SerializeToString(), "not one map"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_network_that_cannot_be_used_stops_and_blames_no_image(disk, name, content, message):
    file = first_channel(disk / "net.onnx")
    (disk / name).write(content)
    with pytest.raises(popout.PopoutError, match=message) as raised:
        popout.predict(photo(), model=file)
    assert not isinstance(raised.value, popout.UnreadableImageError)


def test_families_are_known_by_their_layers():
    def family(body):
        return foreign_net.family_of(graph(body).graph)

    blocks = "p = MaxPool(x) " + "y = Conv<dilations = [8, 8]>(x, w) " * 3
    assert family(f"a = Conv(x, w) {blocks}") == foreign_net.U2NET
    assert family(f"a = Conv<strides = [2, 2]>(x, w) {blocks}") == foreign_net.ISNET
    assert family("a = Softmax(x) y = GatherND(a, w)") == foreign_net.BIREFNET
    assert family("y = Softmax(x)") is family("y = Conv(x, w)") is None


def test_the_graph_in_popouts_own_folder_means_that_folder():
    folder = registry.find("fast")
    assert registry.find(folder.path / "model.onnx").config == folder.config


@pytest.mark.slow
def test_the_real_u2net_needs_no_settings(data):
    if not (file := data / "u2net.onnx").exists():
        pytest.skip(f"POPOUT_TEST_DATA has no {file.name}")
    from benchmarks.u2net import U2Net

    square = photo().resize((320, 320))
    expected = U2Net(str(file), 1)._levels(np.asarray(square))
    assert expected.std() > 50
    assert np.abs(popout.load(file).predict(square).mask - expected.astype(int)).max() <= 1
