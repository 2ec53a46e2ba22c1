"""Getting labels and predictions side by side, from a model or from tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from acinus.clinical.class_map import IGNORE, SKIP, ClassMap
from acinus.datasets.contents import with_digests
from acinus.datasets.faults import (
    UNUSABLE,
    check_files,
    check_labelled,
    check_repeats,
    refuse_serious,
    settle,
)
from acinus.datasets.images import rule_for
from acinus.datasets.layouts import panda
from acinus.datasets.manifest import FOLDER_TABLE, SIDE_NAMES, Fault, Manifest
from acinus.datasets.read import read_manifest
from acinus.datasets.seen import Seen
from acinus.datasets.slide_labels import BENIGN_SLIDE, Tiling
from acinus.datasets.tiling import NOTHING_MARKED, basis_notes, cut_slides
from acinus.errors import LeakError, TableError, UsageError
from acinus.evaluation.joining import join
from acinus.evaluation.predict import classify_samples
from acinus.evaluation.scales import choose_scale
from acinus.evaluation.scored import Scored
from acinus.evaluation.tables import GRADES, Answers, TableReader
from acinus.models.folder import Model
from acinus.progress import Progress
from acinus.wording import count, some


@dataclass(frozen=True)
class Choices:
    """What to score, and how to read it. See `evaluate`."""

    label: str | None = None
    prediction: str | None = None
    key: str | None = None
    class_map: Mapping[str, str] = field(default_factory=dict)
    scale: str | None = None
    classes: Sequence[str] = ()
    split: str | None = None
    fold: int | None = None
    mpp: float | None = None
    exhaustive: bool = False
    allow_overlap: bool = False
    skip_seen: bool = False
    skip_faulty: bool = False


def score_table(
    table: Path, data: Path | None, choices: Choices
) -> tuple[Scored, Manifest, str, str]:
    """Also gives the labels' manifest, and the columns of the predictions and of the labels."""
    reader = TableReader(ClassMap(choices.class_map), choices.key, choices.scale, data is None)
    predictions = reader.predictions(table, choices.prediction)
    labels = _labels(data or table, reader, choices)
    if data is None and labels.column == predictions.column:
        raise UsageError(f"The labels and the predictions are both the column {labels.column!r}.")
    manifest = check_labelled(check_repeats(_chosen(labels.manifest, choices)))
    predicted = {sample.label for sample in predictions.manifest.samples if sample.label}
    scale = choose_scale(
        {sample.label for sample in manifest.sound if sample.label},
        predicted | set(predictions.classes if len(predictions.classes) > 1 else ()),
        choices.scale,
        choices.classes,
        graded=labels.column in GRADES or predictions.column in GRADES,
    )
    return (
        *join(manifest, predictions, scale, choices.skip_faulty),
        predictions.column,
        labels.column,
    )


def score_model(
    model: Model, data: Path, choices: Choices, progress: Progress
) -> tuple[Scored, Manifest]:
    if choices.prediction or choices.key:
        raise UsageError("--prediction and --key are for tables of predictions, not for a model.")
    if choices.label:
        reader = TableReader(ClassMap(choices.class_map))
        manifest = _labels(data, reader, choices).manifest
    else:
        manifest = read_manifest(data, mpp=choices.mpp, class_map=choices.class_map)
    manifest = check_files(check_repeats(_chosen(manifest, choices)))
    tiling = Tiling(exhaustive=choices.exhaustive, benign_ratio=0)
    rule = rule_for(model.patterns.network, tiling, choices.class_map)
    manifest = cut_slides(manifest, rule, progress=progress)
    unmarked = any(f.kind == NOTHING_MARKED and f.sample.grade_group for f in manifest.faults)
    if unmarked and all(sample.basis == BENIGN_SLIDE for sample in manifest.sound):
        raise UsageError(
            f"{data} grades whole slides, and marks no cancer in them: run acinus grade, and "
            "evaluate its results.csv."
        )
    manifest = _unseen(manifest, model, choices)
    manifest = check_labelled(manifest.changed(notes=basis_notes(manifest.sound)))
    refuse_serious(manifest, choices.skip_faulty)
    samples, classes = manifest.sound, model.patterns.classes
    labels = {str(sample.label) for sample in samples}
    scale = choose_scale(labels, classes, choices.scale, choices.classes)
    found = classify_samples(samples, model.classifier, progress)
    failures = (Fault(UNUSABLE, samples[i], cause) for i, cause in found.failures.items())
    manifest = settle(manifest.changed(faults=failures), choices.skip_faulty)
    probabilities = np.delete(found.probabilities, list(found.failures), axis=0)
    return Scored.of(manifest.samples, scale, classes, probabilities), manifest


def _labels(data: Path, reader: TableReader, choices: Choices) -> Answers:
    """From any column of a table, or as a data set gives them."""
    table = data / FOLDER_TABLE if (data / FOLDER_TABLE).exists() else data
    if not table.is_dir() and not (table.name == panda.TABLE and panda.matches(table.parent)):
        found = reader.labels(table, choices.label)
        kept = (s for s in found.manifest.samples if s.label not in (IGNORE, SKIP))
        samples = (replace(s, mpp=s.mpp or choices.mpp) for s in kept)  # type: ignore[arg-type]
        return replace(found, manifest=found.manifest.changed(samples))
    manifest = read_manifest(data, mpp=choices.mpp, class_map=choices.class_map)
    column = "label" if any(sample.label for sample in manifest.samples) else "grade_group"
    column = "gleason_score" if choices.scale == "scores" else column
    column = {"isup_grade": "grade_group"}.get(str(choices.label), choices.label) or column
    if column not in ("label", *GRADES):
        raise UsageError(f"In {data}, --label can be label, grade_group or gleason_score.")
    values = (getattr(sample, column) for sample in manifest.samples)
    samples = (
        replace(sample, label=None if value is None else str(value))
        for sample, value in zip(manifest.samples, values, strict=True)
    )
    return Answers(manifest.changed(samples), column)


def _chosen(manifest: Manifest, choices: Choices) -> Manifest:
    samples, side = manifest.samples, choices.split and SIDE_NAMES.get(choices.split.casefold())
    if choices.split and not (samples := tuple(s for s in samples if side and s.split == side)):
        sides = sorted({sample.split for sample in manifest.samples if sample.split})
        raise TableError(
            f"No sample is in the split {choices.split!r}: the data has {some(sides) or 'none'}."
        )
    if choices.fold is not None and not (
        samples := tuple(s for s in samples if s.fold == choices.fold)
    ):
        folds = sorted({sample.fold for sample in manifest.samples if sample.fold is not None})
        raise TableError(
            f"No sample is in fold {choices.fold}: the data has {some(folds) or 'none'}."
        )
    kept = {sample.key for sample in samples}
    faults = tuple(fault for fault in manifest.faults if fault.sample.key in kept)
    return (
        replace(manifest, samples=samples, faults=faults)
        if samples is not manifest.samples
        else manifest
    )


def _unseen(manifest: Manifest, model: Model, choices: Choices) -> Manifest:
    samples = with_digests(manifest.samples)
    manifest = manifest.changed(samples)
    met = Seen.by_model(model.card, manifest).among(samples)
    if not any(met):
        return manifest
    share = f"{sum(met):,} of {count(len(samples), 'sample')}"
    overlap = (
        f"{share} share a patient, slide or file with the training data of {model.card.about.name}"
    )
    if choices.allow_overlap:
        return manifest.changed(notes=[f"LEAK: {overlap}, so the figures are inflated."])
    if choices.skip_seen and not all(met):
        unseen = (sample for sample, seen in zip(samples, met, strict=True) if not seen)
        return manifest.changed(unseen, notes=[f"Left out: {overlap}."])
    rest = "" if all(met) else "Score only the others with --skip-seen, --split or --fold. "
    raise LeakError(
        f"{overlap}, the first in {samples[met.index(True)].origin}. {rest}"
        "--allow-overlap scores them all, and marks the figures as leaking."
    )
