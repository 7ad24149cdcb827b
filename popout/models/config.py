"""`model.json`: what a model folder says of itself."""

import hashlib
import json
from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import msgspec

from popout.errors import PopoutError

FORMAT = 3
"""Format 3 adds `heads`. A model without any is written as 2, which older releases open."""
CONFIG = "model.json"
CARD = "CARD.md"
GRAPH = "model.onnx"
STRIPPED_GRAPH = "hollow.onnx"
"""A graph without the matrices of its frozen backbone, in place of `GRAPH`."""
REPLACED = "replaced.jsonl"
"""In a shipped network's folder: the `model.json` of each earlier release's weights."""
FOREST = "forest.npz"
HEAD = "head.onnx"
FUSION = "fusion.json"


class Kind(NamedTuple):
    """A method that a model folder can hold. Its functions are imported when they are needed."""

    opener: str
    """Takes a `ModelFolder` and an `OpenBackend`, and returns the `Model`."""
    card: str
    """Takes the contents of `model.json`, and returns the `CardText`."""
    seconds: float
    """The cost of an image on one core, for a model whose own has not been measured."""
    patience: float = 0
    """Seconds that an image gets on top of `--timeout`, for a network of unknown speed."""


KINDS = {
    "net": Kind("popout.models.net:open_net", "popout.models.card:net_text", 0.02),
    "rst": Kind("popout.models.rst:open_rst", "popout.models.card:rst_text", 0.12),
    "ssd": Kind("popout.models.ssd:open_ssd", "popout.models.card:ssd_text", 0.12),
    "onnx": Kind("popout.models.foreign_net:open_foreign", "", 1.0, patience=600),
}


class Publisher(msgspec.Struct):
    """The commit on huggingface.co that has a backbone which the folder leaves out."""

    repository: str
    revision: str


class Speed(msgspec.Struct):
    """Images a second of a whole run on a machine, and one core's seconds for an image."""

    rate: float
    machine: str
    seconds: float | None = None


class ModelConfig(msgspec.Struct):
    """The fields that every kind of model has."""

    kind: str
    sha256: str
    """Of everything that shapes the model's maps."""
    files: dict[Annotated[str, msgspec.Meta(pattern=r"^\w[\w.-]*\Z")], str]
    """The SHA-256 of each file."""
    recipe: dict[str, dict[str, Any]]
    architecture: dict[str, Any] | None = None
    """That of the saliency network in `GRAPH`, if the model has one."""
    ranges: dict[str, list[float]] | None = None
    heads: list[str] = []
    """The network's outputs after its map: "error", and perhaps "faces"."""
    publisher: Publisher | None = None
    speed: Speed | None = None
    test_sets: dict[str, dict[str, float]] = {}
    document: dict[str, Any] = {}
    """The whole file, with the facts that only the card shows."""

    @property
    def terms(self) -> str:
        return str(self.recipe["card"]["terms"])

    @property
    def seconds(self) -> float:
        """The rough cost of an image on one core."""
        return (self.speed and self.speed.seconds) or KINDS[self.kind].seconds


def parse_config(text: bytes, folder: str) -> ModelConfig:
    """Validate the `model.json` of any released format. `folder` is for the error message."""
    try:
        document = json.loads(text)
        if document["format"] > FORMAT or document["kind"] not in KINDS.keys() - {"onnx"}:
            raise PopoutError(f"{folder} was exported by a newer popout. Upgrade popout to use it.")
        if document["format"] == 1:  # It had one file, and so no list of them.
            document |= {"format": 2, "files": {GRAPH: document["sha256"]}}
        own = {"architecture": document["recipe"]["network"]} if document["kind"] == "net" else {}
        return msgspec.convert(document | own | {"document": document}, ModelConfig)
    except (ValueError, KeyError, TypeError) as error:
        raise PopoutError(f"{folder}/{CONFIG} does not describe a popout model: {error}") from error


def identify(
    kind: str, files: dict[str, bytes], settings: Any = None, heads: Sequence[str] = ()
) -> dict[str, Any]:
    """Make the first fields of a `model.json`. `settings` shape the maps besides the files."""
    digests = {name: sha256(data) for name, data in files.items()}
    whole = sha256(json.dumps([digests, settings], sort_keys=True).encode())
    return {
        "format": FORMAT if heads else 2,
        "kind": kind,
        "sha256": digests[GRAPH] if kind == "net" else whole,
        "files": digests,
        **({"heads": list(heads)} if heads else {}),
    }


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
