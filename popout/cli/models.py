"""`popout models`."""

from typing import Annotated

from typer import Argument

from popout.cli.tables import print_table
from popout.errors import PopoutError
from popout.models import registry
from popout.models.card import render_card


def models(
    model: Annotated[
        str | None, Argument(metavar="[NAME|PATH]", help="Print this model's card.")
    ] = None,
) -> None:
    """List the shipped models, with their scores, speed and terms."""
    if model:
        if not (description := registry.find(model).config.document):
            raise PopoutError(f"{model} is not one of popout's models, so it has no card.")
        print(render_card(description), end="")
        return
    rows, machines = [["name", "DUTS-TE", "ECSSD", "images/s", "MB", "terms"]], set()
    for folder in map(registry.shipped, registry.shipped_names()):
        config, size = folder.config, sum(file.stat().st_size for file in folder.path.iterdir())
        scores = [
            "{max_f_pr:.3f} / {s_measure:.3f} / {mae:.3f}".format(**config.test_sets[name])
            for name in rows[0][1:3]
        ]
        assert config.speed is not None
        rate, megabytes = f"{config.speed.rate:.0f}", f"{size / 1e6:.1f}"
        rows.append([folder.name, *scores, rate, megabytes, config.terms])
        machines.add(config.speed.machine)
    print_table(rows)
    print("\nScores are max_f_pr / S / MAE. MB is what a model adds to the package.")
    print("rst and ssd build on default. best fetches its trunk from huggingface.co on first use.")
    print(f"Speed is that of a whole run on DUTS-TE, on {'; '.join(sorted(machines))}.")
    print("The code and the DINOv2 trunks are under Apache-2.0.")
    print("`popout models NAME` prints a model's card.")
