"""Small sets to train on, and a look at the stages that training stored."""

import shutil

import cv2
import numpy as np
from PIL import Image

from tests.support.photos import encode, photo
from tests.support.runs import names


def drawn(number):
    """A bright ellipse on a dull, grainy ground, and its mask."""
    rng, mask = np.random.default_rng(number), np.zeros((120, 150), np.uint8)
    centre, axes = rng.integers(45, 80, 2).tolist(), rng.integers(20, 40, 2).tolist()
    cv2.ellipse(mask, centre, axes, rng.uniform(0, 180), 0, 360, 255, -1)
    colours = np.where(mask[..., None], rng.permutation([230, 140, 20]), rng.integers(60, 110, 3))
    return (colours + rng.integers(0, 20, colours.shape)).astype(np.uint8), mask


def draw_set(folder, count):
    for number in range(count):
        image, mask = map(Image.fromarray, drawn(number))
        (folder / f"images/{number}.jpg").write(encode(image))
        (folder / f"masks/{number}.png").write(encode(mask, "PNG"))
    return folder


def stages(out):
    """The folders of the finished stages."""
    return {name.partition("/")[0] for name in names(out / "stages") if name.endswith("_done.json")}


def kinds(folders):
    return {name.partition("-")[0] for name in folders}


def download_model(out, folder):
    for file in out.files(recursive=False):
        (folder / file.path).write((out / file.path).read())
    return folder.path


def flawed_copy(source, folder):
    """The set, with an image without a mask, one whose mask has another size, and an empty one."""
    shutil.copytree(source, folder, copy_function=shutil.copyfile)
    for part in folder.iterdir():
        part.chmod(0o755)
    for name in ("images/lonely.jpg", "images/resized.jpg", "masks/broken.png"):
        photo().save(folder / name)
    photo(5).save(folder / "masks/resized.png")
    (folder / "images/broken.jpg").write_bytes(b"")
    return folder
