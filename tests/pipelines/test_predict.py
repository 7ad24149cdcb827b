import io
import json
import subprocess

import pytest

import popout
from tests.support.photos import decode, encode, jpeg, photo
from tests.support.runs import COMMAND, box, command, fill, results, run


def test_the_row_and_the_files_are_a_runs(disk):
    source, out = fill(disk / "in", 1), disk / "out"
    run(source, out, write="mask,cutout", crop="1:1", format="webp")
    files = "--mask", disk / "a.png", "--cutout", disk / "a.WEBP"
    row = json.loads(command("predict", source / "0000.jpg", *files, "--crop", "1:1").stdout)
    stored = results(out)["0000.jpg"]
    assert (box(row), box(row["crops"][0])) == (box(stored), box(stored["crops"][0]))
    assert (disk / "a.png").read() == (out / stored["mask"]).read()
    assert (disk / "a.WEBP").read() == (out / stored["cutout"]).read()


def test_pipes():
    line = [*COMMAND, "predict", "-", "--cutout", "-", "--canvas", "64x32"]
    ended = subprocess.run(line, input=jpeg(), capture_output=True, check=True)
    assert (decode(ended.stdout).size, json.loads(ended.stderr)["width"]) == ((64, 32), 320)


def test_file_objects():
    row = popout.predict(io.BytesIO(jpeg()), mask=(file := io.BytesIO()))
    assert decode(file.getvalue()).size == (320, 240)
    assert box(row) == popout.load().predict(io.BytesIO(jpeg())).box
    with pytest.raises(TypeError, match="binary"):
        popout.predict(io.StringIO("text"))


def test_only_popouts_own_files_are_replaced(tmp_path):
    own, mine = tmp_path / "own.png", tmp_path / "mine.png"
    mine.write_bytes(before := encode(photo(), "PNG"))
    for number in range(2):
        popout.predict(photo(number), cutout=own)
    assert decode(own.read_bytes()).width == 321
    for image, target, message in ((own, mine, "not as popout wrote"), (own, own, "photo itself")):
        with pytest.raises(popout.PopoutError, match=message):
            popout.predict(image, cutout=target)
    assert mine.read_bytes() == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"image": "absent.jpg"}, "cannot read absent.jpg: No such file"),
        ({"image": b"text", "mask": "a.png"}, "not a readable image"),
        ({"mask": "a.jpg"}, "a mask is a PNG"),
        ({"cutout": "a.gif"}, "must end in png, jpg"),
        ({"cutout": "a.png", "format": "jpg"}, "must end in jpg"),
        ({"mask": "a.png", "cutout": "a.png"}, "the same file"),
        ({"trim": True}, "need --cutout"),
    ],
)
def test_mistakes_write_nothing(options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(popout.PopoutError, match=message):
        popout.predict(**{"image": jpeg()} | options)
    assert not list(tmp_path.iterdir())


def test_a_run_from_one_photo_to_one_picture_points_here(disk):
    with pytest.raises(popout.PopoutError, match=r"popout predict \S+0000.jpg --cutout \S+cat.png"):
        run(fill(disk, 1) / "0000.jpg", disk / "cat.png")
    assert not (disk / "cat.png").exists()
