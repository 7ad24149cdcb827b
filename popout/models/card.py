"""A model's card: its description, as a page for people."""

import json
from typing import Any


def render_card(description: dict[str, Any]) -> str:
    recipe, checks, shape = (
        description["recipe"],
        description["validation"],
        description["recipe"]["network"],
    )
    start = (
        f"the model `{description['init']}`" if description["init"] else f"`timm/{shape['trunk']}`"
    )
    rows = [
        _row(f"Validation, {checks['images']:,} images", precision, checks[precision])
        for precision in ("float32", "int8")
    ]
    rows += [
        _row(f"{name}, {scores['images']:,} images", "int8", scores)
        for name, scores in description.get("test_sets", {}).items()
    ]
    settings = [
        f"[{table}]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in values.items())
        for table, values in recipe.items()
    ]
    table, toml, card = "\n".join(rows), "\n".join(settings), recipe["card"]
    wrong, scenes = checks["false_objects"], checks["empty_scenes"]
    return f"""# Model card

A salient object network: {shape["taps"][-1]} blocks of a vision transformer at {shape["size"]} px,
and a decoder that takes edges from the image. `popout train net` exported it as ONNX, in int8.

| | |
|---|---|
| Started from | {start} |
| Trained on | {card["data"]}: {description["samples"]:,} images |
| Terms | {card["terms"]} |
| SHA-256 of `model.onnx` | `{description["sha256"]}` |

## Scores

| Set | Weights | `max_f_pr` | S | MAE |
|---|---|---|---|---|
{table}

The validation images were set aside from the training data by a hash of the name. On them, the
int8 and float32 masks differ by {checks["int8_difference"]:.4f} on average, on a scale of 0 to 1.

It reports an object in {wrong} of {scenes} background-only crops of the validation images
({wrong / max(scenes, 1):.1%}).

## Recipe

```toml
{toml}```
"""


def headline(scores: dict[str, float]) -> str:
    return "validation max_f_pr {max_f_pr:.4f}, S {s_measure:.4f}, MAE {mae:.4f}".format(**scores)


def _row(name: str, precision: str, scores: dict[str, float]) -> str:
    figures = "{max_f_pr:.4f} | {s_measure:.4f} | {mae:.4f}".format(**scores)
    return f"| {name} | {precision} | {figures} |"
