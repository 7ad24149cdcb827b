"""Puts a folder from `popout train` into the package, as a shipped model.

python recipes/ship.py OUT NAME [--trunk-revision COMMIT] [--released]

With a revision, the model's published trunk is left out, to be fetched from that commit on
huggingface.co. So is any file that another shipped model already has. `--released` says that the
network which is replaced has been released, so that trainings which began with it can go on.
"""

import argparse
import json
import tempfile
from pathlib import Path

from popout.models import registry
from popout.models.card import render_card
from popout.models.config import CARD, CONFIG, GRAPH, REPLACED, STRIPPED_GRAPH, parse_config
from popout.models.pretrained import assemble
from popout.ops.net.backbone import strip_backbone


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out")
    parser.add_argument("name")
    parser.add_argument("--trunk-revision")
    parser.add_argument("--released", action="store_true")
    options = parser.parse_args()
    model, target = registry.find(options.out), registry.find("default").path.parent / options.name
    others = [path for path in target.parent.iterdir() if path != target]
    description = model.config.document
    files = {
        name: model.read(name)
        for name in description["files"]
        if not any(model.read_verified(name, other) for other in others)
    }
    if options.trunk_revision:
        files[STRIPPED_GRAPH] = strip_backbone(files.pop(GRAPH))
        repository = f"timm/{model.config.architecture['trunk']}"
        description["publisher"] = {"repository": repository, "revision": options.trunk_revision}
        with tempfile.TemporaryDirectory() as trial:  # It fails unless the trunk is that commit's.
            Path(trial, STRIPPED_GRAPH).write_bytes(files[STRIPPED_GRAPH])
            assemble(Path(trial), parse_config(json.dumps(description).encode(), options.name))
    files[CONFIG] = json.dumps(description, indent=2).encode() + b"\n"
    files[CARD] = render_card(description).encode()
    if options.released:
        old = registry.shipped(options.name)
        kept = {name: it for name, it in old.config.document.items() if name != "publisher"}
        documents = [kept, *(config.document for config in old.replaced)]
        files[REPLACED] = "".join(f"{json.dumps(it)}\n" for it in documents).encode()
    target.mkdir(exist_ok=True)
    for name, content in files.items():
        (target / name).write_bytes(content)


if __name__ == "__main__":
    main()
