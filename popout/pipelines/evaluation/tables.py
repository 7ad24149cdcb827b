"""Evaluations as tables: for documents, and of each image."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import pyarrow as pa

from popout.ops.bootstrap import Difference
from popout.pipelines.evaluation.result import ERRORS, Evaluation, by_set
from popout.sources.base import printable
from popout.storage.location import Location, Url, storage_errors
from popout.storage.tables import write_table

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
_LATEX |= {mark: "\\" + mark for mark in "&%$#_{}"}


class Comparison(NamedTuple):
    """A method's scores less those of the first method on its set."""

    method: Evaluation
    baseline: Evaluation
    differences: dict[str, Difference]


class Row(NamedTuple):
    labels: list[str]
    """The user's text."""
    numbers: list[str]
    best: Sequence[int] = ()
    """The places among `numbers` at which no other method on the set does better."""


def comparisons(evaluations: Sequence[Evaluation]) -> list[Comparison]:
    return [
        Comparison(method, first, method.difference(first))
        for first, *others in by_set(evaluations)
        for method in others
    ]


def rows(evaluations: Sequence[Evaluation], compared: Sequence[Comparison] = ()) -> list[Row]:
    """Make a header, a row for each method on each set, and three for each comparison."""

    def labels(evaluation: Evaluation, name: str) -> list[str]:
        return [" ".join(it.split()) for it in (evaluation.set, name) if it is not None]

    measures = evaluations[0].measures
    table = [Row(["set", "name"] if evaluations[0].set else ["name"], ["images", *measures])]
    for methods in by_set(evaluations):
        shown = [[f"{value:.4f}" for value in it.scores().values()] for it in methods]
        columns = zip(measures, zip(*shown, strict=True), strict=True)
        tops = [(min if name in ERRORS else max)(column, key=float) for name, column in columns]
        for method, values in zip(methods, shown, strict=True):
            best = [place + 1 for place, top in enumerate(tops) if values[place] == top]
            numbers = [str(method.metrics.images), *values]
            table.append(Row(labels(method, method.name), numbers, best * (len(methods) > 1)))
    for method, baseline, differences in compared:
        count = str(len(method.per_image.keys() & baseline.per_image.keys()))
        parts = zip(*differences.values(), strict=True)
        for suffix, part in zip(("", ", 2.5%", ", 97.5%"), parts, strict=True):
            name = f"{method.name} - {baseline.name}{suffix}"
            table.append(Row(labels(method, name), [count, *(f"{it:+.4f}" for it in part)]))
    return table


def cells(
    table: Sequence[Row], escaped: Callable[[str], str] = str, bold: str = "{}"
) -> list[list[str]]:
    return [
        [
            *map(escaped, labels),
            *(bold.format(it) if place in best else it for place, it in enumerate(numbers)),
        ]
        for labels, numbers, best in table
    ]


def as_csv(table: Sequence[Row]) -> str:
    text = io.StringIO()
    # A spreadsheet would run a name that starts like a formula.
    lines = cells(table, lambda name: re.sub(r"^(?=[=+\-@])", "'", name))
    csv.writer(text, lineterminator="\n").writerows(lines)
    return text.getvalue()


def as_markdown(table: Sequence[Row]) -> str:
    header, *lines = cells(table, lambda it: re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", it), "**{}**")
    rule = ["---"] * len(table[0].labels) + ["---:"] * len(table[0].numbers)
    return "".join(f"| {' | '.join(line)} |\n" for line in (header, rule, *lines))


def as_latex(table: Sequence[Row]) -> str:
    def escaped(text: str) -> str:
        return text.translate(str.maketrans(_LATEX))

    titles, *rest = table
    both = [titles._replace(numbers=list(map(escaped, titles.numbers))), *rest]
    header, *lines = (" & ".join(it) + r" \\" for it in cells(both, escaped, r"\textbf{{{}}}"))
    begin = rf"\begin{{tabular}}{{{'l' * len(titles.labels)}{'r' * len(titles.numbers)}}}"
    rule = r"\hline"
    return "\n".join([begin, rule, header, rule, *lines, rule, r"\end{tabular}", ""])


def store_per_image(evaluations: Sequence[Evaluation], file: Url) -> None:
    """Write a Parquet row for each method's map of each image."""
    measures = dict.fromkeys(evaluations[0].measures, pa.float64())
    schema = pa.schema(dict.fromkeys(("set", "name", "image"), pa.string()) | measures)
    images = [
        {"set": it.set, "name": printable(it.name), "image": printable(stem)} | own.scores()
        for it in evaluations
        for stem, own in it.per_image.items()
    ]
    with storage_errors(f"write {Location.of(file)}"):
        write_table(Location.of(file), pa.Table.from_pylist(images, schema))
