"""Tables of predictions or labels, from Acinus, another tool or a rater."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from acinus.clinical.class_map import ClassMap
from acinus.clinical.patterns import CANCER, class_named
from acinus.datasets.layouts.table import GROUP_COLUMNS, mention_unused, samples_of, unused_columns
from acinus.datasets.manifest import Manifest
from acinus.errors import TableError
from acinus.evaluation.choices import Choices
from acinus.evaluation.scored import TALLY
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
CANCER_SCORE = "cancer_probability"
SUM_TOLERANCE = 0.03


@dataclass(frozen=True)
class Answers:
    """Samples, and each one's answer in one column of a table."""

    manifest: Manifest
    column: str
    values: Sequence[str | None]
    classes: Sequence[str] = ()
    """Those that have a column of probabilities: all of them, or just one."""
    probabilities: Floats | None = None
    """Samples × `classes`; NaN where a cell is empty."""
    tallies: Mapping[str, Floats] = field(default_factory=dict)


class AnswerTable:
    """`alone` says that it holds both the labels and the predictions."""

    def __init__(self, path: Path, choices: Choices, *, alone: bool = False) -> None:
        self.path, self.choices, self.alone = path, choices, alone
        self.names = ClassMap(choices.class_map)
        stated = list(filter(None, (choices.key, choices.label, choices.prediction)))
        stated += [name.partition("+")[0] for name in stated]
        self.rows = read_table(path, [*stated, *KEYS, *PREDICTIONS, *LABELS])
        self.columns = list(filter(None, self.rows[0].cells))

    def labels(self) -> Answers:
        usual = ("gleason_score", *LABELS) if self.choices.scale == "scores" else LABELS
        chosen = self._choose(self.choices.label, usual, "--label")
        if not self.alone:
            mention_unused(self.rows[0], [self._key, *chosen.split("+")])
        return Answers(self._manifest, chosen, self._values(chosen))

    def predictions(self) -> Answers:
        """The answer is in a prediction column, else in the probabilities.

        A label or grade column serves only where nothing else could be the answer, since tools
        often write the truth beside their own.
        """
        column, (classes, found) = self.choices.prediction, self._probabilities()
        used = {self._key, *LABELS, *map(column_name, (column or "").split("+"))}
        used |= {name for name in self.columns if name.startswith("p_") or name == CANCER_SCORE}
        tallies = self._tallies()
        used |= set(tallies)
        usual: Sequence[str] = PREDICTIONS
        grades = GRADES[::-1] if self.choices.scale == "scores" else GRADES
        if set(self.columns) >= _FROM_GRADE and not self.alone:
            usual, used = (*usual, *grades), set(self.columns)
        elif not column and set(usual).isdisjoint(self.columns):
            if found is not None:
                values = _most_probable(self.path, classes, found)
                return Answers(self._manifest, "highest probability", values, classes, found)
            if not self.alone and used >= set(unused_columns(self.rows[0])):
                usual = (*usual, *grades, "label")
        chosen = self._choose(column, usual, "--prediction")
        if not self.alone or not column:
            mention_unused(self.rows[0], {*used, chosen})
        return Answers(self._manifest, chosen, self._values(chosen), classes, found, tallies)

    def _tallies(self) -> dict[str, Floats]:
        """What an evaluation wrote beside its predictions."""
        names = filter(TALLY.fullmatch, self.columns)
        found = {name: np.array([row.number(name) for row in self.rows], float) for name in names}
        return found if all(np.isfinite(values).all() for values in found.values()) else {}

    def _values(self, column: str) -> list[str | None]:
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

        return list(map(answer, self.rows))

    def _probabilities(self) -> tuple[list[str], Floats | None]:
        columns = [name for name in self.columns if name.startswith("p_") and name != "p_value"]
        if len(columns) > 2 and "p_cancer" in columns:  # the sum of the patterns' own
            columns.remove("p_cancer")
        classes = [self.names.label(name[2:]) for name in columns]
        if not columns and CANCER_SCORE in self.columns:
            columns, classes = [CANCER_SCORE], [CANCER]
        if not columns:
            return [], None
        found = np.array([[row.number(column) for column in columns] for row in self.rows], float)
        for index, column in np.argwhere((found < 0) | (found > 1 + 1e-6)).tolist():
            raise self.rows[index].error(f"{columns[column]} is not a probability from 0 to 1")
        if len(columns) > 1:
            for index in np.flatnonzero(np.abs(found.sum(axis=1) - 1) > SUM_TOLERANCE).tolist():
                raise self.rows[index].error(f"{some(columns)} do not add up to 1")
        return classes, found

    @cached_property
    def _key(self) -> str:
        return self._choose(self.choices.key, (*KEYS, *self.columns), "--key")

    @cached_property
    def _manifest(self) -> Manifest:
        """In a table alone, rows go by their numbers if nothing else tells them apart."""
        keys = [row.cells[self._key] for row in self.rows]
        guessed = not self.choices.key and self._key not in FILE_KEYS
        if self.alone and guessed and len(set(keys) - {""}) < len(keys):
            keys = [f"row {row.line}" for row in self.rows]
        if "" in keys:
            raise self.rows[keys.index("")].error(f"{self._key} is empty")
        pairs = zip(self.rows, keys, strict=True)
        keyed = (Row(row.table, row.line, {**row.cells, "path": key}) for row, key in pairs)
        return Manifest(tuple(samples_of(keyed)), (sha256_of(self.path),))

    def _choose(self, column: str | None, usual: Sequence[str], option: str) -> str:
        """`a+b` names the two columns that hold a Gleason score's patterns."""
        if column is None:
            found = next((name for name in usual if name in self.columns), None)
        elif column_name(column) in self.columns:
            found = column_name(column)
        else:
            parts = list(map(column_name, column.split("+")))
            found = "+".join(parts) if len(parts) == 2 and set(parts) <= set(self.columns) else None
        if not found:
            raise TableError(
                f"{self.path} has no {column or usual[0]!r} column: name one of "
                f"{some(self.columns, 20)} with {option}."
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
