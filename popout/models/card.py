"""A model's card: its description, as a page for people."""

import json
import pkgutil
import textwrap
from typing import Any, NamedTuple

from popout.models.config import KINDS

Scores = dict[str, float]

STAGES = {
    "network": "The proposal network alone",
    "unranked": "Patterns, unranked",
    "ranked": "Patterns, ranked",
    "propagated": "Propagated",
    "final": "The model's map",
    "averaged": "Shapes, averaged",
    "refined": "Refined by the hierarchy",
}
"""The maps that the validation of a model with several stages scores."""


class CardText(NamedTuple):
    """The parts of a card that depend on the method."""

    summary: str
    start: str
    notes: str


def render_card(description: dict[str, Any]) -> str:
    """Render the contents of a `model.json` as Markdown."""
    text: CardText = pkgutil.resolve_name(KINDS[description["kind"]].card)(description)
    recipe, validation = description["recipe"], validation_scores(description)
    final = list(validation)[-1]
    rows = [_row("Validation", label, scores) for label, scores in validation.items()]
    parts = description["validation"].get("parts", {})
    rows += [_row(f"Validation: {kind}", final, scores) for kind, scores in parts.items()]
    rows += [_row(name, final, scores) for name, scores in description.get("test_sets", {}).items()]
    files = [
        f"| SHA-256 of `{name}` | `{digest}` |" for name, digest in description["files"].items()
    ]
    digests, table = map("\n".join, (files, rows))
    earlier = "".join(map(_earlier_recipe, description.get("lineage", [])))
    return f"""# Model card

{_wrapped(text.summary)}

| | |
|---|---|
| Started from | {text.start} |
| Trained on | {_trained_on(description)} |
| Terms | {recipe["card"]["terms"]} |
{digests}

## Scores

| Set | Of | `max_f_pr` | S | MAE |
|---|---|---|---|---|
{table}

The validation images were set aside from the training data by a hash of the name.

{_wrapped(text.notes)}

## Recipe

{_toml(recipe)}{earlier}"""


def _toml(recipe: dict[str, dict[str, Any]]) -> str:
    tables = "\n".join(
        f"[{table}]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in values.items())
        for table, values in recipe.items()
    )
    return f"```toml\n{tables}```\n"


def _trained_on(description: dict[str, Any]) -> str:
    text = f"{description['recipe']['card']['data']}: {description['samples']:,} images"
    if scenes := description.get("scenes"):
        text += f", and {scenes:,} scenes composed from them or drawn"
    if teacher := description.get("teacher"):
        if teacher["samples"]:
            text += f"; {teacher['samples']:,} more images, model-labelled by {_named(teacher)}"
        if teacher.get("distilled"):
            text += f". It imitated the maps and features of `{teacher['name']}` on all of them"
    return text


def _named(model: dict[str, Any]) -> str:
    """Name a model with the start of its hash, since a name may since have had new weights."""
    return f"`{model['name']}` ({model['sha256'][:12]})"


def _earlier_recipe(model: dict[str, Any]) -> str:
    text = f"It started from {_origin(model)}, and was trained on {_trained_on(model)}."
    return f"\n## Before that: {_named(model)}\n\n{_wrapped(text)}\n\n{_toml(model['recipe'])}"


def _origin(description: dict[str, Any]) -> str:
    shape = description["recipe"]["network"]
    if lineage := description.get("lineage"):
        return f"the model {_named(lineage[0])}"
    if parent := description.get("init"):
        return f"the model `{parent}`"
    return f"`timm/{shape.get('resnet') or shape['trunk']}`"


def validation_scores(description: dict[str, Any]) -> dict[str, Scores]:
    """Collect the validation scores by what was scored. The model as it is stored comes last."""
    checks = description["validation"]
    if description["kind"] == "net":
        return {
            name: {"images": checks["images"]} | checks[name]
            for name in ("float32", "int8")
            if name in checks
        }
    return {STAGES[name]: scores for name, scores in checks.items()}


def headline(scores: Scores) -> str:
    return "validation max_f_pr {max_f_pr:.4f}, S {s_measure:.4f}, MAE {mae:.4f}".format(**scores)


def net_text(description: dict[str, Any]) -> CardText:
    checks, shape = description["validation"], description["recipe"]["network"]
    wrong, scenes = checks["false_objects"], checks["empty_scenes"]
    notes = (
        f"It reports an object in {wrong} of {scenes} background-only crops of the validation "
        f"images ({wrong / max(scenes, 1):.1%})."
    )
    summary = f"RefineNet at {shape['size']} px. `popout train net` exported it as ONNX."
    if "taps" in shape:
        summary = (
            f"A salient object network: {shape['taps'][-1]} blocks of a vision transformer at "
            f"{shape['size']} px, and a decoder that takes edges from the image. "
            "`popout train net` exported it as ONNX, in int8."
        )
        if "hidden" in shape:
            summary += f" Its MLPs were pruned to {sum(shape['hidden']):,} units in all."
        if "publisher" in description:
            summary += " The package leaves out the published trunk, which is fetched on first use."
        notes += (
            " On the validation images, the int8 and float32 masks differ by "
            f"{checks['int8_difference']:.4f} on average, on a scale of 0 to 1."
        )
    if "parts" in checks:
        notes += " The named parts are scenes composed from the validation images, or drawn."
    return CardText(summary, _origin(description), notes + _head_notes(description))


def _head_notes(description: dict[str, Any]) -> str:
    checks, notes = description["validation"], ""
    if (spearman := checks.get("spearman")) is not None:
        kind = "learned" if "heads" in description else "computed from the map's levels"
        notes += (
            f" Its confidence is {kind}, and has a Spearman correlation of {spearman:.2f} with "
            "the validation masks' IoU."
        )
    if faces := checks.get("faces"):
        source = description["face_labels"]
        labeller = "YuNet (Wu et al., 2023; Apache-2.0)" if source == "YuNet" else f"`{source}`"
        notes += (
            f" Its face map learnt from faces that were model-labelled by {labeller}. It marks "
            f"one of those in {faces['found']} of the {faces['labelled']} validation images that "
            "have any."
        )
    return notes


def rst_text(description: dict[str, Any]) -> CardText:
    recipe = description["recipe"]
    source = {"paper": "of the paper's kinds", "trunk": "from the network's own feature maps"}
    summary = (
        f"RST (Zhu et al., ICCV 2017): {recipe['forest']['trees']} structured trees, ranked "
        f"against a proposal network and propagated. They split on {description['features']} "
        f"features {source[recipe['features']['kind']]}."
    )
    patches = ", ".join(f"{count:,} {kind}" for kind, count in description["patches"].items())
    notes = (
        f"The pool of patches held {patches}. The trees have {description['leaves']:,} leaves, "
        f"with {description['patterns']:,} different patterns."
    )
    if share := recipe["inference"]["network_share"]:
        notes += f" Unlike in the paper, {share:.0%} of the model's map is the network's own."
    return CardText(summary, f"the model `{description['network']}`", notes)


def ssd_text(description: dict[str, Any]) -> CardText:
    recipe = description["recipe"]
    shape, refined = recipe["network"], recipe["inference"]["refine"]
    form = {"roi": "one pass of a frozen trunk", "crops": f"crops of {shape['size']} px"}
    summary = (
        f"{'SSD-HS' if refined else 'SSD'} (Kim and Pavlovic, ECCV 2016): the shapes of boxes, "
        f"at {shape['side']} x {shape['side']}, predicted from {form[shape['form']]} and averaged."
    )
    notes = (
        f"It learned from {description['patches']:,} patches. Its mean error on the validation "
        f"images' patches is {description['patch_mae']:.4f}."
    )
    if refined:
        notes += " The weights of the hierarchy's 16 levels were fitted on the validation images."
    shared = f"the model `{description['network']}`"
    return CardText(summary, f"`{shape['backbone']}`" if shape["backbone"] else shared, notes)


def _wrapped(paragraph: str) -> str:
    return textwrap.fill(paragraph, 100, break_on_hyphens=False)


def _row(name: str, label: str, scores: Scores) -> str:
    figures = "{max_f_pr:.4f} | {s_measure:.4f} | {mae:.4f}".format(**scores)
    return f"| {name}, {scores['images']:,} images | {label} | {figures} |"
