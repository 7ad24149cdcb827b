"""Evaluations as tables for documents, and as plots."""

import csv
import io
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from popout.errors import PopoutError
from popout.ops import formats
from popout.storage.location import Location, Url, storage_errors

if TYPE_CHECKING:
    from popout.pipelines.evaluate import Evaluation

MEASURES = (
    *("max_f", "max_f_pr", "auc", "roc_auc", "adaptive_precision", "adaptive_recall", "adaptive_f"),
    *("mcc", "mae", "s_measure", "e_measure", "max_e", "weighted_f"),
)
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
_LATEX |= {mark: "\\" + mark for mark in "&%$#_{}"}


def cells(evaluations: Sequence["Evaluation"]) -> list[list[str]]:
    """Format a header, and a row for each method."""
    rows = [["name", "images", *MEASURES]]
    for evaluation in evaluations:
        scores, name = evaluation.metrics.scores(), " ".join(evaluation.name.split())
        rows.append(
            [
                name,
                str(evaluation.metrics.images),
                *(f"{scores[measure]:.4f}" for measure in MEASURES),
            ]
        )
    return rows


def as_csv(evaluations: Sequence["Evaluation"]) -> str:
    text = io.StringIO()
    # A spreadsheet would run a name that starts like a formula.
    rows = ([re.sub(r"^(?=[=+\-@])", "'", name), *rest] for name, *rest in cells(evaluations))
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


def as_markdown(evaluations: Sequence["Evaluation"]) -> str:
    header, *rows = cells(evaluations)
    rows = [[re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", name), *rest] for name, *rest in rows]
    rule = ["---", *["---:"] * (len(header) - 1)]
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *rows))


def as_latex(evaluations: Sequence["Evaluation"]) -> str:
    header, *rows = (
        " & ".join(cell.translate(str.maketrans(_LATEX)) for cell in row) + r" \\"
        for row in cells(evaluations)
    )
    columns = "l" + "r" * (len(MEASURES) + 1)
    return "\n".join(
        [
            rf"\begin{{tabular}}{{{columns}}}",
            r"\hline",
            header,
            r"\hline",
            *rows,
            r"\hline",
            r"\end{tabular}",
            "",
        ]
    )


def plot_format(file: Url) -> str:
    if (kind := formats.suffix(str(file))[1:]) not in ("png", "svg", "pdf"):
        raise PopoutError(f"--plot takes a file that ends in .png, .svg or .pdf, not {file}.")
    return kind


def plot(evaluations: Sequence["Evaluation"], file: Url) -> None:
    """Plot precision against recall, and F against the threshold, with a line for each method."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 4.6), layout="constrained")
    left, right = figure.subplots(1, 2)
    for evaluation in evaluations:
        left.plot(evaluation.metrics.curve("recall"), evaluation.metrics.curve("precision"))
        right.plot(evaluation.metrics.curve("f"))
    left.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1), ylim=(0, 1))
    right.set(xlabel="Threshold", ylabel="F (β² = 0.3)", xlim=(0, 255), ylim=(0, 1))
    labels = [
        f"{evaluation.name} (AUC {evaluation.metrics.scores()['auc']:.3f})"
        for evaluation in evaluations
    ]
    for text in left.legend(
        left.get_lines(), [" " + label for label in labels], loc="lower left"
    ).get_texts():
        text.set_parse_math(False)
    for axes in (left, right):
        axes.grid(alpha=0.3)
    image, target = io.BytesIO(), Location.of(file)
    figure.savefig(image, format=plot_format(file), dpi=130)
    with storage_errors(f"write {target}"):
        target.write(image.getvalue())
