"""Slides with their grades, and the specimens whose slides share one."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from acinus.clinical.gleason import parse_score
from acinus.datasets.faults import CONFLICT
from acinus.datasets.layouts import crowdgleason
from acinus.datasets.manifest import Fault, Manifest, Sample
from acinus.errors import TableError
from acinus.wording import count

PER_SLIDE = "--set bags=slide"


def with_grades(manifest: Manifest, by_specimen: bool) -> Manifest:
    """Give each slide its grade: its own, its label's, or that of its specimen."""
    samples, faults = _from_labels(manifest.samples), []
    if not by_specimen:
        samples = [replace(sample, specimen=None) for sample in samples]
    samples, graded = _with_patients(samples), []
    for own in specimens(samples):
        groups = sorted({s.grade_group for s in own if s.grade_group is not None})
        graded += [replace(s, grade_group=groups[0] if groups else None) for s in own]
        if not groups:
            cause = "it needs a gleason_score, or a grade_group from 0 to 5"
            faults += [Fault("No grade", sample, cause) for sample in own]
        elif len(groups) > 1:
            cause = (
                f"specimen {own[0].specimen} is in groups {groups[0]} and {groups[1]}; "
                f"if the grades are each slide's own, train with {PER_SLIDE}"
            )
            faults += [Fault(CONFLICT, sample, cause) for sample in own]
    already = {fault.sample.key for fault in manifest.faults if fault.serious}
    notes = [crowdgleason.NOTE] * any(sample.basis == crowdgleason.DERIVED for sample in graded)
    if joined := [own for own in specimens(graded) if len(own) > 1]:
        slides = count(sum(map(len, joined)), "slide")
        notes.append(f"{slides} form {count(len(joined), 'specimen')}, each graded as one bag.")
    return manifest.changed(graded, (f for f in faults if f.sample.key not in already), notes)


def specimens(samples: Sequence[Sample]) -> list[list[Sample]]:
    """A slide without a specimen stands alone."""
    members: dict[object, list[Sample]] = defaultdict(list)
    for sample in samples:
        members[(sample.patient, sample.specimen) if sample.specimen else sample.key].append(sample)
    return [sorted(own, key=lambda sample: sample.path) for own in members.values()]


def whole_specimens(manifest: Manifest) -> Manifest:
    """A specimen's grade may rest on the very slide that is faulty, so the others go with it."""
    sound, faults = {sample.key for sample in manifest.sound}, []
    for own in specimens(manifest.samples):
        if any(sample.key not in sound for sample in own):
            cause = f"another slide of specimen {own[0].specimen} is faulty"
            faults += [Fault("Incomplete specimen", s, cause) for s in own if s.key in sound]
    return manifest.changed(faults=faults)


def _with_patients(samples: Sequence[Sample]) -> list[Sample]:
    """A specimen's patient may stand in one of its rows, as where cells were merged."""
    patients: dict[str | None, set[str | None]] = defaultdict(set)
    for sample in samples:
        patients[sample.specimen] |= {sample.patient} - {None}
    found = []
    for sample in samples:
        if (name := sample.specimen) and not sample.patient:
            if len(patients[name]) > 1 or (name.isalpha() and len(name) < 3):
                raise TableError(f"{sample.origin}: specimen {name} needs its patient.")
            sample = replace(sample, patient=next(iter(patients[name]), None))
        found.append(sample)
    return found


def standing_for(slides: Sequence[Sample]) -> Sample:
    """The one sample that is scored for a specimen's slides."""
    first = slides[0]
    name = " of ".join(filter(None, (f"specimen {first.specimen}", first.patient)))
    return replace(first, path=name.replace("/", " ")) if len(slides) > 1 else first


def _from_labels(samples: Sequence[Sample]) -> list[Sample]:
    """Where there is no column of grades, `label` may hold scores or grade groups."""
    labels = {sample.label for sample in samples if sample.label}
    if any(sample.grade_group is not None for sample in samples):
        labels = set()
    if labels and (labels <= set("0345") or labels <= set("01")):
        raise TableError(
            "These labels need not be grade groups. If they are, name the column grade_group."
        )
    found = []
    for sample in samples:
        label, sample = str(sample.label), replace(sample, label=None)
        if label in labels and label in list("012345"):
            sample = replace(sample, grade_group=int(label))
        elif label in labels and not label.startswith("gleason"):
            try:
                sample = sample.with_score(parse_score(label))
            except ValueError as error:
                raise TableError(f"{sample.origin}: {error}.") from error
        found.append(sample)
    return found
