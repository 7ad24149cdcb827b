import csv
import io
import json
import re

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

import popout
from popout.pipelines.evaluation.figures import most_different
from tests.support.photos import encode, photo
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
    ended = command("eval", *folders, "--json", "--all-images")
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


def test_methods_are_scored_on_the_images_that_they_all_have(folders, disk):
    ended = command("eval", *folders, "--json")
    exact, half = json.loads(ended.stdout)
    assert (exact["images"], half["images"], exact["maps_not_shared"]) == (1, 1, ["v1.2.PNG"])
    assert "another method lacks, not scored: v1.2.PNG" in ended.stderr
    assert half["curves"]["recall"][1:] == [0.5] * 255
    (disk / "apart/unmapped.png").write(square(10))
    with pytest.raises(popout.PopoutError, match="has a map from every method"):
        popout.evaluate([str(disk / "exact"), str(disk / "apart")], str(disk / "truth"))


@pytest.fixture
def two_sets(disk):
    """`near` is right on A and `far` on B. The other is off by 0, 4, 8 and 2 pixels."""
    for name, right in (("A", "near"), ("B", "far")):
        for stem, shift in zip("wxyz", (0, 4, 8, 2), strict=True):
            (disk / f"{name}/masks/{stem}.png").write(square(10))
            (disk / f"{name}/images/{stem}.jpg").write(encode(photo(), "JPEG"))
            for method in ("near", "far"):
                (disk / f"{method}/{name}/{stem}.png").write(square(10 + shift * (method != right)))
    maps = disk / "near/{set}", disk / "far/{set}"
    return *maps, "--masks", disk / "{set}/masks", "--set", "A", "--set", "B"


def test_one_table_holds_several_sets_with_the_best_of_each_in_bold(two_sets):
    chosen = "--measures", "mae,adaptive_recall"
    assert command("eval", *two_sets, *chosen, "--format", "markdown").stdout.splitlines() == [
        "| set | name | images | mae | adaptive_recall |",
        "| --- | --- | ---: | ---: | ---: |",
        "| A | near | 4 | **0.0000** | **1.0000** |",
        "| A | far | 4 | 0.0875 | 0.8250 |",
        "| B | near | 4 | 0.0875 | 0.8250 |",
        "| B | far | 4 | **0.0000** | **1.0000** |",
    ]
    latex = command("eval", *two_sets, *chosen, "--format", "latex", "--compare").stdout
    assert r"A & near & 4 & \textbf{0.0000} & " in latex
    assert r"B & far - near & 4 & -0.0875 & +0.1750 \\" in latex


def test_each_images_scores_the_intervals_and_the_sheet(two_sets, disk):
    files = "--per-image", disk / "each.parquet", "--sheet", disk / "sheet.svg"
    more = "--images", disk / "{set}/images", "--measures", "sad,mse", "--compare", "--json"
    near, far, *_ = json.loads(command("eval", *two_sets, *files, *more).stdout)
    assert (near["set"], "difference" in near, far["difference"]["from"]) == ("A", False, "near")
    value, low, high = far["difference"]["sad"].values()
    assert 0 <= low < value < high <= 0.32
    assert value == pytest.approx(0.14)
    rows = pq.read_table((disk / "each.parquet").path).to_pylist()
    assert len(rows) == 16
    assert rows[6] == pytest.approx(
        {"set": "A", "name": "far", "image": "y", "sad": 0.32, "mse": 0.2}
    )
    titles = re.findall(r"<!-- (A/\w|truth|far: .*) -->", (disk / "sheet.svg").read().decode())
    assert titles[:4] == ["A/y", "truth", "far: sad 0.320", "A/x"]


def test_a_single_methods_sheet_has_its_worst_images(two_sets, disk):
    scored = popout.evaluate(str(disk / "far/A"), str(disk / "A/masks"), per_image=True)
    assert most_different(scored, "mae") == most_different(scored, "s_measure") == list("yxzw")


@pytest.mark.parametrize(
    ("options", "message"), [({"measures": "f1"}, "no measure"), ({"sets": ["A"]}, "needs {set}")]
)
def test_a_wrong_choice_is_named(folders, disk, options, message):
    with pytest.raises(popout.PopoutError, match=message):
        popout.evaluate(str(disk / "exact"), str(disk / "truth"), **options)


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
