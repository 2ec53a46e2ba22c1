"""The labels to score against: any column of a table, or what a data set gives."""

from dataclasses import replace
from pathlib import Path

from acinus.clinical.class_map import IGNORE, SKIP
from acinus.datasets.layouts import panda
from acinus.datasets.manifest import FOLDER_TABLE, Manifest
from acinus.datasets.read import read_manifest
from acinus.errors import UsageError
from acinus.evaluation.choices import Choices
from acinus.evaluation.tables import GRADES, Answers, AnswerTable
from acinus.slides.scale import stated_mpp
from acinus.wording import count


def read_labels(data: Path, choices: Choices) -> Answers:
    table = data / FOLDER_TABLE if (data / FOLDER_TABLE).exists() else data
    if not table.is_dir() and not panda.is_its_table(table):
        return AnswerTable(table, choices).labels()
    manifest = read_manifest(data, mpp=choices.mpp, class_map=choices.class_map)
    column = "label" if any(sample.label for sample in manifest.samples) else "grade_group"
    column = "gleason_score" if choices.scale == "scores" else column
    column = {"isup_grade": "grade_group"}.get(str(choices.label), choices.label) or column
    if column not in ("label", *GRADES):
        raise UsageError(f"In {data}, --label can be label, grade_group or gleason_score.")
    values = (getattr(sample, column) for sample in manifest.samples)
    return Answers(manifest, column, [None if value is None else str(value) for value in values])


def labelled(labels: Answers, choices: Choices) -> Manifest:
    """The samples with their answers as their labels, but for those that are to be ignored."""
    mpp, pairs = stated_mpp(choices.mpp), zip(labels.manifest.samples, labels.values, strict=True)
    samples = [
        s if s.label == label and not mpp else replace(s, label=label, mpp=s.mpp or mpp)
        for s, label in pairs
        if label not in (IGNORE, SKIP)
    ]
    ignored = len(labels.values) - len(samples)
    notes = [f"The class map leaves out {count(ignored, 'sample')}."] * bool(ignored)
    return labels.manifest.changed(samples, notes=notes)
