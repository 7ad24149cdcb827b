import json
import shutil

import pytest

import popout
from popout.models import registry
from tests.support.photos import photo


@pytest.fixture
def url(bucket, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    folder = registry.find("default")
    (bucket / "model/model.onnx").write(folder.graph)
    (bucket / "model/model.json").write_json(folder.config.document)
    return bucket / "model"


def test_a_model_at_a_url_is_fetched_once_and_again_if_the_copy_is_damaged(url, s3, tmp_path):
    requests, expected = [], popout.load().predict(photo()).box
    s3.fault = lambda method, path: requests.append(path) if path.endswith(".onnx") else None
    assert [popout.load(str(url)).predict(photo()).box for _ in range(2)] == [expected] * 2
    assert len(requests) == 1
    next(tmp_path.rglob("model.onnx")).write_bytes(b"cut short")
    assert popout.load(str(url)).predict(photo()).box == expected


def test_a_bad_model_at_a_url_is_refused(url):
    with pytest.raises(popout.PopoutError, match=r"has no model\.json"):
        popout.load(str(url / "absent"))
    (url / "model.onnx").write(b"cut short")
    with pytest.raises(popout.PopoutError, match="damaged"):
        popout.load(str(url))
    (url / "model.json").write_json((url / "model.json").read_json() | {"files": {"../../x": ""}})
    with pytest.raises(popout.PopoutError, match="does not describe"):
        popout.load(str(url))


def test_a_folder_of_format_1_opens_with_the_same_identity(tmp_path):
    folder = registry.find("default")
    first = {name: value for name, value in folder.config.document.items() if name != "files"}
    (tmp_path / "model.json").write_text(json.dumps(first | {"format": 1}))
    (tmp_path / "model.onnx").write_bytes(folder.graph)
    assert registry.find(tmp_path).config == folder.config
    assert popout.load(tmp_path).predict(photo()).box == popout.load().predict(photo()).box


def test_a_shipped_name_that_is_also_a_model_folder_is_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "fast").mkdir()
    assert popout.load("fast").size == 192
    shutil.copytree(registry.find("default").path, "fast", dirs_exist_ok=True)
    with pytest.raises(popout.PopoutError, match=r"Write \./fast for the folder"):
        popout.load("fast")
    assert popout.load("./fast").size == 256
