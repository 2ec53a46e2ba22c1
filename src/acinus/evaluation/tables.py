"""Tables of predictions or labels, from Acinus, another tool or a rater."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from acinus.clinical.class_map import ClassMap
from acinus.clinical.patterns import CANCER, class_named
from acinus.datasets.layouts.table import GROUP_COLUMNS, mention_unused, samples_of, unused_columns
from acinus.datasets.manifest import Manifest
from acinus.errors import TableError
from acinus.files import sha256_of
from acinus.tables import Row, column_name, read_table, unguarded
from acinus.units import Floats
from acinus.wording import some

FILE_KEYS = ("path", "image_id", "image_name", "filename", "file", "image")
KEYS = (*FILE_KEYS, "id", "slide_id", "slide")
GRADES = (*GROUP_COLUMNS, "gleason_score")
LABELS = ("label", *GRADES, "ground_truth", "truth", "y_true", "true_label")
PREDICTIONS = (
    "prediction",
    "predictions",
    "pred",
    "preds",
    "predicted",
    "y_pred",
    "pred_label",
    "predicted_label",
)
_FROM_GRADE = {"status", "needs_review", "grade_group"}
SUM_TOLERANCE = 0.03


@dataclass(frozen=True)
class Answers:
    """Samples whose label is the answer in one column of a table."""

    manifest: Manifest
    column: str
    classes: Sequence[str] = ()
    """Those that have a column of probabilities: all of them, or just one."""
    probabilities: Floats | None = None
    """Samples × `classes`; NaN where a cell is empty."""


@dataclass(frozen=True)
class TableReader:
    names: ClassMap
    key: str | None = None
    scale: str | None = None
    alone: bool = False
    """One table holds both the labels and the predictions."""

    def labels(self, table: Path, column: str | None) -> Answers:
        usual = ("gleason_score", *LABELS) if self.scale == "scores" else LABELS
        rows = self._rows(table, column, usual)
        chosen = _choose(rows, column, usual, "--label")
        if not self.alone:
            mention_unused(rows[0], [*KEYS, str(self.key), *chosen.split("+")])
        return self._answers(rows, chosen)

    def predictions(self, table: Path, column: str | None) -> Answers:
        """The answer is in a prediction column, else in the probabilities.

        A label or grade column serves only where nothing else could be the answer, since tools
        often write the truth beside their own.
        """
        rows = self._rows(table, column, PREDICTIONS)
        classes, found = self._probabilities(rows)
        used = {*KEYS, *LABELS, *map(column_name, [self.key or "", *(column or "").split("+")])}
        used |= {
            name for name in rows[0].cells if name.startswith("p_") or name == "cancer_probability"
        }
        usual: Sequence[str] = PREDICTIONS
        grades = GRADES[::-1] if self.scale == "scores" else GRADES
        if set(rows[0].cells) >= _FROM_GRADE and not self.alone:
            usual, used = (*usual, *grades), set(rows[0].cells)
        elif not column and set(usual).isdisjoint(rows[0].cells):
            if found is not None:
                manifest = self._manifest(rows, _most_probable(rows[0].table, classes, found))
                return Answers(manifest, "highest probability", classes, found)
            if not self.alone and used | {next(iter(rows[0].cells))} >= set(
                unused_columns(rows[0])
            ):
                usual = (*usual, *grades, "label")
        chosen = _choose(rows, column, usual, "--prediction")
        if not self.alone or not column:
            mention_unused(rows[0], {*used, chosen})
        return replace(self._answers(rows, chosen), classes=classes, probabilities=found)

    def _rows(self, table: Path, column: str | None, usual: Sequence[str]) -> list[Row]:
        stated = [self.key, column, column and column.partition("+")[0]]
        return read_table(table, [*filter(None, stated), *usual, *KEYS])

    def _answers(self, rows: Sequence[Row], column: str) -> Answers:
        label = cache(lambda text: self.names.label(unguarded(text)) or None)

        def answer(row: Row) -> str | None:
            if column in row.cells:
                return label(row.cells[column])
            first, second = (_pattern(row, c, label(row.cells[c])) for c in column.split("+"))
            if not first and not second:
                return None if first is None else "benign"
            if not first or not second:
                raise row.error(f"{column} needs two patterns, or none for benign")
            return f"{first}+{second}"

        return Answers(self._manifest(rows, list(map(answer, rows))), column)

    def _probabilities(self, rows: Sequence[Row]) -> tuple[list[str], Floats | None]:
        columns = [name for name in rows[0].cells if name.startswith("p_") and name != "p_value"]
        if len(columns) > 2 and "p_cancer" in columns:  # the sum of the patterns' own
            columns.remove("p_cancer")
        classes = [self.names.label(name[2:]) for name in columns]
        if not columns and "cancer_probability" in rows[0].cells:
            columns, classes = ["cancer_probability"], [CANCER]
        if not columns:
            return [], None
        found = np.array([[row.number(column) for column in columns] for row in rows], float)
        for index, column in np.argwhere((found < 0) | (found > 1 + 1e-6)):
            raise rows[index].error(f"{columns[column]} is not a probability from 0 to 1")
        if len(columns) > 1:
            for index in np.flatnonzero(np.abs(found.sum(axis=1) - 1) > SUM_TOLERANCE).tolist():
                raise rows[index].error(f"{some(columns)} do not add up to 1")
        return classes, found

    def _manifest(self, rows: Sequence[Row], labels: Sequence[str | None]) -> Manifest:
        """Without a known key the first column serves, and in a table alone the row does."""
        column = _choose(rows, self.key, (*KEYS, *filter(None, rows[0].cells)), "--key")
        keys = [row.cells[column] for row in rows]
        guessed = not self.key and column not in FILE_KEYS
        if self.alone and guessed and len(set(keys) - {""}) < len(keys):
            keys = [f"row {row.line}" for row in rows]
        keyed = []
        for row, key in zip(rows, keys, strict=True):
            if not key:
                raise row.error(f"{column} is empty")
            keyed.append(Row(row.table, row.line, {**row.cells, "path": key}))
        samples = (replace(s, label=own) for s, own in zip(samples_of(keyed), labels, strict=True))
        return Manifest(tuple(samples), (sha256_of(rows[0].table),))


def _choose(rows: Sequence[Row], column: str | None, usual: Sequence[str], option: str) -> str:
    """`a+b` names the two columns that hold a Gleason score's patterns."""
    present = [name for name in rows[0].cells if name]
    if column is None:
        found = next((name for name in usual if name in present), None)
    elif column_name(column) in present:
        found = column_name(column)
    else:
        parts = list(map(column_name, column.split("+")))
        found = "+".join(parts) if len(parts) == 2 and set(parts) <= set(present) else None
    if not found:
        raise TableError(
            f"{rows[0].table} has no {column or usual[0]!r} column: name one of "
            f"{some(present, 20)} with {option}."
        )
    return found


def _pattern(row: Row, column: str, label: str | None) -> int | None:
    """0 is benign."""
    if label is None:
        return None
    code = re.sub(r"[.,]0+$", "", label)
    if code in ("0", "benign"):
        return 0
    if not (pattern := class_named(code) or class_named(f"g{code}")):
        raise row.error(
            f"{column} is {label!r}, which is no Gleason pattern: give each code's pattern, "
            "as in --map 1=3 --map 2=4 --map 3=5"
        )
    return int(pattern[-1])


def _most_probable(table: Path, classes: list[str], found: Floats) -> list[str | None]:
    if len(classes) == 1:
        negative = {CANCER: "benign", "1": "0"}.get(classes[0])
        if negative is None:
            raise TableError(f"{table} has one probability and no prediction column.")
        classes, found = [*classes, negative], np.column_stack([found, 1 - found])
    return [None if np.isnan(own).any() else classes[own.argmax()] for own in found]
