"""A model's predictions beside the labels, on data that it has not seen."""

from pathlib import Path

import numpy as np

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
from acinus.datasets.manifest import Fault, Manifest
from acinus.datasets.read import read_manifest
from acinus.datasets.seen import Seen
from acinus.datasets.slide_labels import BENIGN_SLIDE, Tiling
from acinus.datasets.tiling import NOTHING_MARKED, basis_notes, cut_slides
from acinus.errors import LeakError, UsageError
from acinus.evaluation.choices import Choices, chosen_part
from acinus.evaluation.labels import labelled, read_labels
from acinus.evaluation.predict import classify_samples
from acinus.evaluation.scales import choose_scale
from acinus.evaluation.scored import Scored
from acinus.models.folder import Model
from acinus.progress import Progress
from acinus.wording import count


def score_model(
    model: Model, data: Path, choices: Choices, progress: Progress
) -> tuple[Scored, Manifest]:
    if choices.prediction or choices.key:
        raise UsageError("--prediction and --key are for tables of predictions, not for a model.")
    if choices.label:
        manifest = labelled(read_labels(data, choices), choices)
    else:
        manifest = read_manifest(data, mpp=choices.mpp, class_map=choices.class_map)
    manifest = check_files(check_repeats(chosen_part(manifest, choices)))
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
