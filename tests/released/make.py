"""Make the archives of `stored/` with a released popout, which must be the one that is imported.

PYTHONPATH=CHECKOUT python tests/released/make.py outputs|models|first-model EMPTY_FOLDER

The folder's path ends up in the archive. `first-model` is for commit ce44da8; the rest for b83e40e.
"""

import io
import os
import shutil
import signal
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import numpy as np
import skimage.data
import timm
from PIL import Image, ImageDraw

import popout

NETWORK = '[network]\ntrunk = "test_vit"\nsize = 32\ntaps = [1]\nwidth = 64\n'
RECIPES = {
    "net": f"{NETWORK}[training]\nepochs = 6\nbatch = 2\ntuned_blocks = 1\n",
    "muon": f"{NETWORK}depth = 1\n[training]\nepochs = 40\nbatch = 2\ntuned_blocks = 1\n",
    "rst": "[forest]\ntrees = 2\nrows = 200\n[patches]\npositive = 60\nweak = 60\nnegative = 80\n",
    "ssd": "[network]\nwidth = 8\n[patches]\ncount = 40\n[training]\nepochs = 1\n",
}


def portrait(number):
    return Image.fromarray(skimage.data.astronaut()[:384]).resize((128 + number, 96))


def settle(folder):
    """Give the files a time that any archive and disk can hold."""
    for file in Path(folder).rglob("*"):
        os.utime(file, (1_700_000_000, 1_700_000_000), follow_symlinks=False)


def outputs():
    """Make a finished OUT, and one that was killed after a flush, with a file still unrecorded."""
    Path("photos/trips").mkdir(parents=True)
    for number, name in enumerate(["a.jpg", "b.jpg", "trips/c.jpg", "12:30.jpg"]):
        portrait(number).save(f"photos/{name}")
    Path("photos/empty.jpg").touch()
    Path("photos/film.mp4").write_bytes(bytes(99))
    Path("photos/cut.zip").write_bytes(b"PK")
    Path("photos/broken.jpg").symlink_to("nowhere")
    with tarfile.open("photos/shard.tar", "w") as archive:
        portrait(4).save(data := io.BytesIO(), "JPEG")
        member = tarfile.TarInfo("d.jpg")
        member.size = data.tell()
        archive.addfile(member, io.BytesIO(data.getvalue()))
    settle("photos")
    popout.run("photos", "finished", write="mask,cutout,crop", crop="1:1")
    killed = """
import os, popout
from popout.runtime.journal import Journal
append = Journal.append
def cut_short(self, writer, rows):
    append(self, writer, rows.sort_by("path").slice(0, 2))
    os.kill(os.getpid(), 9)
Journal.append = cut_short
popout.run("photos", "interrupted", write="mask,cutout,crop", crop="1:1")
"""
    subprocess.run([sys.executable, "-c", killed])


def draw_data():
    for part in ("images", "masks"):
        Path("data", part).mkdir(parents=True)
    for number in range(10):
        mask = Image.new("L", (64, 48))
        ImageDraw.Draw(mask).ellipse((8 + 2 * number, 8, 36 + 2 * number, 38), 255)
        mask.save(f"data/masks/{number}.png")
        layers = Image.new("RGB", mask.size, "orange"), Image.new("RGB", mask.size, "navy")
        Image.composite(*layers, mask).save(f"data/images/{number}.png")
    settle("data")
    for name, text in RECIPES.items():
        Path(f"{name}.toml").write_text(text)


def keep_answer(model):
    if model != "ssd":  # Its stages stand for those of a finished training.
        shutil.rmtree(f"{model}/stages")
    found = popout.load(f"./{model}")
    np.save(f"{model}.npy", found.maps([np.asarray(Image.open("data/images/0.png"))])[0])


def first_model():
    draw_data()
    popout.train_net("data", "net", preset="quick", recipe="net.toml")
    keep_answer("net")


def models():
    """Make a model folder of each kind with its map of one image, and a killed training."""
    first_model()
    for kind, train in (("rst", popout.train_rst), ("ssd", popout.train_ssd)):
        train("data", kind, preset="quick", recipe=f"{kind}.toml", network="./net")
        keep_answer(kind)
    line = [sys.executable, __file__, "train", "."]
    with subprocess.Popen(line, start_new_session=True) as training:
        while not list(Path().glob("muon/stages/fit-*/log.json")):
            time.sleep(0.01)
        os.killpg(training.pid, signal.SIGKILL)


def train():
    popout.train_net("data", "muon", preset="best", recipe="muon.toml")


def anonymous(member):
    member.uname = member.gname = ""
    return member


if __name__ == "__main__":
    name, folder = sys.argv[1:]
    target = Path(__file__).resolve().parent / "stored" / f"{name}.tar.xz"
    os.chdir(folder)
    create = timm.create_model  # A tiny untrained trunk keeps the archives small.
    timm.create_model = lambda name, **options: create(name, **options | {"pretrained": False})
    globals()[name.replace("-", "_")]()
    target.parent.mkdir(exist_ok=True)
    with tarfile.open(target, "w:xz") as archive:
        for entry in sorted(os.listdir()):
            archive.add(entry, filter=anonymous)
