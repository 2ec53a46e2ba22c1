"""Grades of whole slides or specimens beside their labels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from acinus.analysis.analyse import analyse_open
from acinus.analysis.measure import pool_tumour
from acinus.analysis.result import Analysis, Status
from acinus.datasets.bags import Bags
from acinus.datasets.faults import UNUSABLE, check_repeats, refuse_serious, settle
from acinus.datasets.graded_slides import specimens, standing_for, whole_specimens, with_grades
from acinus.datasets.manifest import Fault, Manifest, Sample
from acinus.datasets.whole_slides import open_whole, whole_slides
from acinus.datasets.witness import reading
from acinus.errors import ModelError, SlideError
from acinus.evaluation.choices import Choices
from acinus.evaluation.scales import CLINICAL
from acinus.evaluation.scored import Scored
from acinus.evaluation.unseen import unseen_by
from acinus.models.bag import Bag
from acinus.models.features import mismatch
from acinus.models.folder import Model
from acinus.models.grader import Grader, GraderPart
from acinus.progress import Progress, silent
from acinus.threads import in_order
from acinus.units import Floats
from acinus.wording import count

GROUPS = CLINICAL["groups"]


def grade_bags(
    grader: Grader, bags: Bags, samples: Sequence[Sample], progress: Progress = silent
) -> tuple[list[Sample], Floats]:
    """One sample for each bag, and the ensemble's probabilities before calibration."""
    members, raw = specimens(samples), []
    for own in in_order(bags.load, members):
        raw.append(grader(own)[0])
        progress("Grading bags", len(raw), len(members))
    return list(map(standing_for, members)), np.array(raw)


def scored_bags(part: GraderPart, samples: Sequence[Sample], raw: Floats) -> Scored:
    groups, probabilities, sets = part.conclude(raw)
    ends = {} if sets is None else {"set_lowest": sets[:, 0], "set_highest": sets[:, 1]}
    return replace(_scored(samples, groups.tolist()), probabilities=probabilities, tallies=ends)


def check_features_fit(model: Model, bags: Bags) -> GraderPart:
    name, part = model.card.about.name, model.card.grader
    if part is None:
        raise ModelError(f"The model {name} has no grader part.")
    if cause := mismatch(part.features, bags.kind):
        remedy = f" acinus embed --encoder {model.folder.name} makes the right ones."
        raise ModelError(
            f"The features are not those that {name} learnt from: {cause}."
            + remedy * bool(model.card.embedding_of("grader"))
        )
    if part.gate is not None and not all(file.has_sharpness for file in bags.used):
        raise ModelError(f"The gate of {name} needs each tile's sharpness, and some files lack it.")
    return part


def coverage_notes(model: Model) -> list[str]:
    fitted = model.card.grader and model.card.grader.calibration
    if not fitted or fitted.threshold is None:
        return []
    return [
        f"The grade sets are fitted to hold {fitted.coverage:.0%} of labels in the cohort of "
        f"{fitted.fitted_on}. No coverage is claimed for any other."
    ]


def score_features(
    model: Model, manifest: Manifest, choices: Choices, progress: Progress
) -> tuple[Scored, Manifest]:
    options = {"by_specimen": _by_specimen(model), "skip_faulty": choices.skip_faulty}
    bags = Bags(manifest, **options, memory=2**30, progress=progress)
    part, manifest = check_features_fit(model, bags), unseen_by(bags.manifest, model, choices)
    scored = scored_bags(part, *grade_bags(model.grader, bags, manifest.samples, progress))
    return scored, manifest.changed(notes=coverage_notes(model))


def score_slides(
    model: Model, manifest: Manifest, choices: Choices, progress: Progress
) -> tuple[Scored, Scored | None, Manifest]:
    """By the grade that `acinus grade` reports; and by the grader's, where that is another."""
    unneeded = {"cribriform": None} | ({"patterns": None} if choices.on == "grader" else {})
    model = model.changed(**unneeded)
    if choices.on == "grader" and not model.card.grader:
        raise ModelError(f"The model {model.card.about.name} has no grader part.")
    model.check_grades_prostate()
    slides, manifest = whole_slides(check_repeats(manifest))
    tiles, samples, faults = {s.sample.key: s.tiles for s in slides}, [], []
    for slide in slides:
        try:
            samples.append(replace(slide.sample, digest=slide.digest()))
        except SlideError as error:
            samples.append(slide.sample)
            faults.append(Fault(UNUSABLE, slide.sample, str(error)))
    manifest = with_grades(manifest.changed(samples, faults), _by_specimen(model))
    manifest = whole_specimens(unseen_by(manifest, model, choices))
    refuse_serious(manifest, choices.skip_faulty)

    def analysed(sample: Sample) -> tuple[Analysis, Bag | None]:
        with reading(sample.file), open_whole(sample.file, sample.mpp, tiles[sample.key]) as slide:
            return analyse_open(slide, model, silent)

    members, faults, unfamiliar = specimens(manifest.sound), [], 0
    firsts, groups, chances, raw, unscored = [], [], [], [], []
    for done, own in enumerate(members):
        progress("Grading slides", done, len(members))
        try:
            found = [pair for pair in map(analysed, own) if pair[0].cancer_probability is not None]
        except SlideError as error:
            faults += [Fault(UNUSABLE, sample, str(error)) for sample in own]
            continue
        bags = [bag for _, bag in found if bag and len(bag.features)]
        if not found or (model.card.grader and not bags):
            faults += [Fault("No tissue that can be scored", s, s.path) for s in own]
            continue
        tumour = pool_tumour(piece for analysis, _ in found for piece in analysis.pieces)
        firsts.append(standing_for(own))
        if not tumour and any(analysis.status != Status.GRADED for analysis, _ in found):
            unscored.append(bool(firsts[-1].grade_group))
        unfamiliar += any(r.code == "unfamiliar" for analysis, _ in found for r in analysis.reasons)
        groups.append(tumour.grade_group if tumour else 0)
        chances.append(max(analysis.cancer_probability or 0 for analysis, _ in found))
        raw += [model.grader(bags)[0]] if bags else []
    notes = coverage_notes(model)
    if unscored and model.card.patterns:
        notes.append(
            f"The pattern map left {count(len(unscored), 'sample')} suspicious or incomplete: "
            f"{unscored.count(False)} benign, and {sum(unscored)} with cancer. Each counts as "
            "group 0, since no tumour was scored."
        )
    if unfamiliar:
        notes.append(f"Unfamiliar tissue was flagged in {count(unfamiliar, 'sample')}.")
    manifest = settle(manifest.changed(faults=faults, notes=notes), choices.skip_faulty)
    by_grader = scored_bags(model.card.grader, firsts, np.array(raw)) if model.card.grader else None
    if by_grader and not model.card.patterns:
        return by_grader, None, manifest
    return replace(_scored(firsts, groups), finding_scores=np.array(chances)), by_grader, manifest


def _scored(samples: Sequence[Sample], groups: Sequence[int]) -> Scored:
    return Scored(samples, GROUPS, np.array([s.grade_group for s in samples]), np.array(groups))


def _by_specimen(model: Model) -> bool:
    return bool(model.card.settings_of("grader").get("bags", "specimen") == "specimen")
