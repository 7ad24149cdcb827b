"""The manual's examples run as they are written, and the public functions explain themselves."""

import inspect
import os
import re
import shlex
from pathlib import Path

import pytest
import typer

import popout
from popout.cli.app import app
from popout.executors.cluster import ray_session
from popout.storage.location import Location
from tests.support.photos import encode, jpeg, painted
from tests.support.runs import command, fill, results, run

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    found = re.findall(r"^ *```(\w*)\n(.*?)^ *```", page.read_text(), re.MULTILINE | re.DOTALL)
    return [code for kind, code in found if kind == language]


def commands(page):
    lines = "\n".join(blocks(page, "")).splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("popout ")]


@pytest.fixture
def home(disk, s3, monkeypatch):
    """The files and buckets that the examples speak of."""
    monkeypatch.chdir(disk.path)
    for name in ("photos", "derived", "catalogue"):
        bucket = Location.of(f"s3://{name}")
        bucket.remove_files() if bucket.exists() else bucket.fs.mkdir(name)
    fill(Location.of("s3://photos/2026"), 2), fill(disk / "photos", 2)
    for file in (disk / "cat.jpg", disk / "shoes/red.jpg", Location.of("s3://catalogue/blue.jpg")):
        file.write(jpeg())
    for folder in ("masks", "other-maps", "other-tool/maps", "DUTS-TE/masks"):
        (disk / folder / "0000.png").write(encode(painted(), "PNG"))
    return disk


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_in_the_manual_parses(page):
    for words in commands(page):
        found = typer.main.get_command(app)
        while hasattr(found, "commands"):
            found = found.commands[words.pop(0)]
        assert found.make_context("popout", words).params


def test_the_readmes_examples(home):
    for words in commands(ROOT / "README.md"):
        assert command(*words).returncode == 0
    assert len(results(home / "out")) == 2
    assert len(results(Location.of("s3://derived/saliency"))["0000.jpg"]["crops"]) == 2
    for page, name, size in (("README.md", "result", 1), ("docs/results.md", "to_check", 2)):
        scope = {}
        for code in blocks(ROOT / page, "python"):
            exec(code, scope)
        assert len(getattr(scope[name], "objects" if size == 1 else "index")) == size


def test_the_examples_of_a_manifest_and_of_scoring(home, web):
    page = ROOT / "docs/sources.md"
    (home / "products.csv").write(blocks(page, "")[0].replace("https://example.org", web).encode())
    assert command(*commands(page)[0]).stdout.startswith("3 ok")
    assert {row["key"] for row in results(home / "out").values()} == {"A-001", "A-002", "A-003"}
    run(home / "photos", home / "out", overwrite=True)
    assert command(*commands(ROOT / "docs/evaluation.md")[0]).returncode == 0
    assert os.path.exists("curves.png")


def test_the_examples_of_pictures_datasets_and_one_photo(home):
    (home / "products.csv").write(b"path,key\ncat.jpg,A-007\n")
    (home / "outputs.toml").write(blocks(ROOT / "docs/pictures.md", "toml")[0].encode())
    for page in ("pictures", "datasets", "predict"):
        for words in commands(ROOT / f"docs/{page}.md"):
            assert command(*words).returncode == 0
    exec(blocks(ROOT / "docs/predict.md", "python")[0], {})
    made = "out/cutouts/A-007.jpg", "out/renditions/shop/A-007.jpg", "objects.json", "cat.webp"
    assert all(map(os.path.exists, made))


@pytest.mark.slow
def test_the_python_page(home, monkeypatch):
    """Training takes minutes, and has tests of its own. Here its calls must only bind."""
    for name in ("train_net", "train_rst", "train_ssd"):
        monkeypatch.setattr(popout, name, inspect.signature(getattr(popout, name)).bind, False)
    run(home / "photos", home / "out")
    scope = {}
    with ray_session(2):
        for code in blocks(ROOT / "docs/python.md", "python"):
            exec(code, scope)
    assert scope["summary"].ok == 2
    assert all(map(os.path.exists, ["cat.png", "report.html", "saliency"]))


@pytest.mark.parametrize("name", popout.__all__)
def test_every_public_function_describes_its_parameters(name):
    public = getattr(popout, name)
    members = vars(public).items() if inspect.isclass(public) else ()
    methods = [getattr(public, key) for key, _ in members if key[0] != "_" or key == "__call__"]
    for function in [public, *filter(callable, methods)]:
        if not (inspect.isclass(function) and issubclass(function, Exception)):
            for parameter in inspect.signature(function).parameters.keys() - {"self"}:
                assert re.search(rf"\b{parameter}(, \w+)?: ", function.__doc__), (
                    function,
                    parameter,
                )
