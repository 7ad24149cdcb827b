import csv
import io
import json

import numpy as np
import pytest
from PIL import Image

import popout
from tests.support.photos import encode
from tests.support.runs import command, fill, run


def square(left, size=(40, 40)):
    mask = np.zeros((40, 40), np.uint8)
    mask[10:30, left : left + 20] = 255
    return encode(Image.fromarray(mask).resize(size, Image.Resampling.NEAREST), "PNG")


@pytest.fixture
def folders(disk):
    files = {
        **{f"truth/{name}.png": square(10) for name in ("cat", "v1.2", "unmapped")},
        "exact/cat.jpg.png": square(10),
        "exact/v1.2.PNG": square(10, (80, 120)),
        "exact/stray.png": square(10),
        "exact/._cat.png": b"",
        "=half_|$x$/cat.png": square(20),
    }
    for name, data in files.items():
        (disk / name).write(data)
    return [disk / "exact", disk / "=half_|$x$", "--masks", disk / "truth"]


def test_json_has_every_measure_and_names_what_is_unpaired(folders):
    ended = command("eval", *folders, "--json")
    exact, half = json.loads(ended.stdout)
    promised = (
        "name images max_f max_f_pr auc roc_auc adaptive_precision adaptive_recall adaptive_f"
    )
    assert exact.keys() >= {*promised.split(), "mcc", "mae", "s_measure", "e_measure", "weighted_f"}
    assert (exact["name"], exact["images"], exact["mae"], exact["max_f"]) == ("exact", 2, 0, 1)
    assert (half["mae"], half["adaptive_recall"]) == (0.25, 0.5)
    assert "stray.png" in ended.stderr
    assert "unmapped.png" in ended.stderr


def test_names_stay_text_in_tables_and_plots(folders, disk):
    rows = list(csv.DictReader(io.StringIO(command("eval", *folders, "--format", "csv").stdout)))
    assert (rows[1]["name"], rows[1]["mae"]) == ("'=half_|$x$", "0.2500")
    assert r"| =half\_\|\$x\$ | 1 |" in command("eval", *folders, "--format", "markdown").stdout
    assert r"=half\_\textbar{}\$x\$ & 1 &" in command("eval", *folders, "--format", "latex").stdout
    assert "=half_|$x$" in command("eval", *folders, "--plot", disk / "curves.svg").stdout
    assert "=half_|$x$ (AUC" in (disk / "curves.svg").read().decode()


def test_a_runs_out_is_a_folder_of_maps(place):
    run(fill(place / "in", 2), place / "out")
    (scored,) = popout.evaluate(str(place / "out"), str(place / "out/masks"))
    assert (scored.name, scored.metrics.images) == ("out", 2)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"cat.png": b"?"}, "cannot score .*cat.png"),
        ({"dog.png": b""}, "no map in"),
        ({"cat.png": b"", "cat.jpg.png": b""}, "both stand for"),
    ],
)
def test_what_cannot_be_scored_is_an_error(folders, disk, files, message):
    for name, data in files.items():
        (disk / "bad" / name).write(data)
    with pytest.raises(popout.PopoutError, match=message):
        popout.evaluate(str(disk / "bad"), str(disk / "truth"))
