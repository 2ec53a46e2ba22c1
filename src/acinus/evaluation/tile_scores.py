"""A model's predictions for tiles beside their labels, on data that it has not seen."""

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
from acinus.datasets.slide_labels import BENIGN_SLIDE, Tiling
from acinus.datasets.tiling import NOTHING_MARKED, basis_notes, cut_slides
from acinus.errors import UsageError
from acinus.evaluation.choices import Choices
from acinus.evaluation.predict import classify_samples
from acinus.evaluation.scales import choose_scale
from acinus.evaluation.scored import Scored
from acinus.evaluation.unseen import unseen_by
from acinus.models.folder import Model
from acinus.progress import Progress


def score_tiles(
    model: Model, manifest: Manifest, choices: Choices, progress: Progress
) -> tuple[Scored, Manifest]:
    manifest = check_files(check_repeats(manifest))
    tiling = Tiling(exhaustive=choices.exhaustive, benign_ratio=0)
    rule = rule_for(model.patterns.network, tiling, choices.class_map)
    manifest = cut_slides(manifest, rule, progress=progress)
    unmarked = any(f.kind == NOTHING_MARKED and f.sample.grade_group for f in manifest.faults)
    if unmarked and all(sample.basis == BENIGN_SLIDE for sample in manifest.sound):
        raise UsageError(
            f"{manifest.name} grades whole slides, and marks no cancer in them: score --on slides."
        )
    manifest = unseen_by(manifest.changed(with_digests(manifest.samples)), model, choices)
    manifest = check_labelled(manifest.changed(notes=basis_notes(manifest.sound)))
    refuse_serious(manifest, choices.skip_faulty)
    samples, classes = manifest.sound, model.patterns.classes
    labels = {str(sample.label) for sample in samples}
    scale = choose_scale(labels, classes, choices.scale, choices.classes)
    found = classify_samples(samples, model.classifier, progress)
    failures = (Fault(UNUSABLE, samples[i], cause) for i, cause in found.failures.items())
    manifest = settle(manifest.changed(faults=failures, notes=found.cautions), choices.skip_faulty)
    probabilities = np.delete(found.probabilities, list(found.failures), axis=0)
    return Scored.of(manifest.samples, scale, classes, probabilities), manifest
