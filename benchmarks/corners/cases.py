"""The groups of work that are timed. Each yields a label and a timing for each of its cases."""

import itertools
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from PIL import Image, ImageOps

from benchmarks.corners.inputs import Inputs
from benchmarks.corners.interfaces import Do
from benchmarks.harness import Timing
from popout.models.registry import shipped_names

Timings = Iterator[tuple[str, Timing]]

_RECIPES = {
    "net": ({"init": "default"}, "[training]\nepochs = 1"),
    "net, pruned": ({"init": "default", "preset": "fast"}, "[training]\nepochs = 1"),
    "net, frozen": ({"init": "default", "preset": "frozen"}, "[training]\nepochs = 1"),
    "rst": ({"preset": "quick"}, ""),
    "ssd": ({"preset": "quick"}, ""),
}


@dataclass
class Cases:
    do: Do
    inputs: Inputs
    data: Path
    """A set with images/ and masks/."""
    scratch: Path
    _numbers: Iterator[int] = field(default_factory=itertools.count)

    def _out(self) -> Path:
        return self.scratch / str(next(self._numbers))

    def _run(self, source: object, **options: object) -> Timing:
        return self.do("run", source, self._out(), **options)

    def warm_up(self) -> None:
        """Compiling happens once a machine, and a cluster's nodes take a while to come."""
        for model in shipped_names():
            self._run(self.inputs.folder(4), model=model)

    def sizes(self) -> Timings:
        for count in (1, 30, 1000):
            yield f"{count:,} of 0.2 MP", self._run(self.inputs.folder(count))
        yield "1,000 of 0.2 MP, `--engine ray`", self._run(self.inputs.folder(1000), engine="ray")

    def archive(self) -> Timings:
        source = self.inputs.folder(50_000, "thumbnail")
        for label in ("50,000 thumbnails, `fast`", "The same again, with nothing to do"):
            yield label, self.do("run", source, self.scratch / "archive", model="fast")
        yield "Their `status`", self.do("status", self.scratch / "archive")
        yield "Their `report`", self.do("report", self.scratch / "archive")

    def photos(self) -> Timings:
        every = {"write": "mask,cutout,crop", "crop": "1:1"}
        for count, size, suffix, options in (
            (100, "12 MP", "jpg", {}),
            (24, "12 MP", "jpg", {"write": "cutout"}),
            (24, "12 MP", "jpg", {"write": "crop", "crop": "1:1"}),
            (8, "12 MP", "png", {}),
            (8, "12 MP", "heic", {}),
            (300, "0.2 MP", "jpg", every),
            (8, "50 MP", "jpg", {}),
            (6, "50 MP", "jpg", every),
            (4, "50 MP", "png", every),
            (4, "50 MP", "heic", every),
        ):
            label = f"{count} of {size} {suffix}: {options.get('write', 'mask')}"
            yield label, self._run(self.inputs.folder(count, size, suffix), **options)

    def sources(self) -> Timings:
        for kind in ("folder", "tar", "parquet"):
            source = getattr(self.inputs, kind)(1000)
            yield f"1,000 from {kind}, `fast`", self._run(source, model="fast")
        out = f"s3://photos/{self.scratch.name}"
        yield "1,000, S3 to S3, `fast`", self.do("run", self.inputs.bucket(1000), out, model="fast")

    def models(self) -> Timings:
        for model, count in itertools.product(shipped_names(), (1, 30)):
            if model != "default":
                yield (
                    f"{count} of 0.2 MP, `{model}`",
                    self._run(self.inputs.folder(count), model=model),
                )

    def scoring(self) -> Timings:
        self.do("run", self.data / "images", out := self._out(), model="fast")
        yield "`eval` of the set", self.do("eval", out, masks=self.data / "masks")
        yield (
            "Its crop windows, from stored masks",
            self.do("run", self.data / "images", out, model="fast", crop="1:1"),
        )

    def corrections(self) -> Timings:
        images, out = self.data / "images", self._out()
        self.do("run", images, out, model="fast", write="mask,cutout")
        for file in sorted((out / "masks").iterdir())[:100]:
            ImageOps.mirror(Image.open(file)).save(file)
        yield (
            "100 corrections among 1,000, with cut-outs",
            self.do("run", images, out, model="fast"),
        )
        copy = shutil.copytree(out, self._out(), copy_function=shutil.copyfile)
        yield "A copy of that OUT, checked", self.do("run", images, copy, model="fast")

    def training(self) -> Timings:
        """On 100 pairs. A stage's time runs from the marker of the one before to its own."""
        data = self._out()
        for part in ("images", "masks"):
            (data / part).mkdir(parents=True)
            for file in sorted((self.data / part).iterdir())[:100]:
                (data / part / file.name).symlink_to(file)
        for name, (options, recipe) in _RECIPES.items():
            (file := self._out()).write_text(recipe)
            command, out = f"train {name.partition(',')[0]}", self._out()
            yield f"`train` {name}", self.do(command, data, out, recipe=file, **options)
            ended = file.stat().st_mtime
            for marker in sorted(out.glob("stages/*/_done.json"), key=lambda f: f.stat().st_mtime):
                began, ended = ended, marker.stat().st_mtime
                stage = marker.parent.name.partition("-")[0]
                yield f"`train` {name}: {stage}", Timing(ended - began, [], [])
