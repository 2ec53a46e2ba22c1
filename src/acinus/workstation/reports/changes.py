"""What a new version of a report says otherwise than the one before."""

from collections.abc import Iterator

from acinus.workstation.cases.diagnosis import FINDING_NAMES
from acinus.workstation.reports.content import Report, ReportedSpecimen
from acinus.workstation.reports.wording import UNASSESSED, UNCOUNTED, diagnosis_lines

_IDENTITY = {
    "accession": "accession number",
    "patient_name": "patient's name",
    "birth_date": "birth date",
    "record_number": "record number",
}


def changes_between(old: Report, new: Report) -> Iterator[str]:
    for field, name in _IDENTITY.items():
        if (was := getattr(old, field)) != getattr(new, field):
            yield f"The {name} was {was or 'not given'}."
    for field, name in (("clinical", "clinical information"), ("comment", "comment")):
        if getattr(old, field) != getattr(new, field):
            yield f"The {name} has changed."
    for name in ("highest", "global"):
        was, now = (getattr(own.summary, f"{name}_score") or "not given" for own in (old, new))
        if was != now:
            yield f"The {name} grade is {now}, and was {was}."
    before = {specimen.name: specimen for specimen in old.specimens}
    for specimen in new.specimens:
        if specimen.name not in before:
            yield f"Specimen {specimen.name} is new."
        elif (earlier := before.pop(specimen.name)) != specimen:
            same = f"Specimen {specimen.name} was decided again, with the same findings."
            yield from list(_specimen_changes(earlier, specimen)) or [same]
    yield from (f"Specimen {name} is no longer part of the case." for name in before)


def _specimen_changes(old: ReportedSpecimen, new: ReportedSpecimen) -> Iterator[str]:
    title = f"Specimen {new.name}"
    if old.headline != new.headline:
        yield f"{title} was: {old.headline}. It is now: {new.headline}."
    was, now = _facts(old), _facts(new)
    for name in now | was:
        if was.get(name) != now.get(name):
            blank = UNASSESSED if name in FINDING_NAMES.values() else "Not given"
            yield f"{title}, {name.lower()}: {now.get(name, blank)} (was: {was.get(name, blank)})."
    for verb, these, those in (("Added to", new, old), ("Taken from", old, new)):
        for slide in these.slides:
            if slide not in those.slides:
                yield f"{verb} specimen {new.name}: {slide.label}."


def _facts(specimen: ReportedSpecimen) -> dict[str, str]:
    lines = [("Site", specimen.site), ("Sampling", specimen.sampling)]
    if specimen.decision:
        lines += diagnosis_lines(specimen.decision.diagnosis, specimen.extent)
    # The report gives this a line of its own only where there is no tumour.
    if (extent := specimen.extent) and extent.tissue_mm:
        lines.append(("Tissue length", f"{extent.tissue_mm:g} mm"))
    return {name: text for name, text in lines if text and name not in (UNASSESSED, UNCOUNTED[0])}
