"""Why a draft cannot be signed yet, and what it would lack if it were."""

from collections import defaultdict
from collections.abc import Iterator

from sqlalchemy.orm import Session

from acinus.wording import some
from acinus.workstation.cases.decisions import stored_decision, unsettled
from acinus.workstation.cases.diagnosis import INVASIVE, Category
from acinus.workstation.cases.regions import has_cancer_drawn
from acinus.workstation.fields import has_words
from acinus.workstation.reports.content import Report
from acinus.workstation.store.schema import Case


def blockers(db: Session, case: Case) -> Iterator[str]:
    """What stands between the draft and a signature."""
    if not case.accession:
        yield "The accession number is missing."
    if not (case.patient_name and (case.birth_date or case.record_number)):
        yield "The patient needs a name, and a birth date or a record number."
    if case.waiting_for:
        yield f"The case is waiting for {case.waiting_for}: end the wait first."
    if case.reopened == "addendum" and not has_words(case.addendum):
        yield "The addendum has no text."
    if not case.specimens and not case.version:
        yield "The case has no slides."
    if undecided := [own.name for own in case.specimens if own.decision is None]:
        who = "Specimens {} are" if undecided[1:] else "Specimen {} is"
        yield f"{who.format(', '.join(undecided))} not decided."
    targets = defaultdict(list)
    for specimen in case.specimens:
        if specimen.decision is None:
            continue
        name, diagnosis = f"Specimen {specimen.name}", stored_decision(specimen.decision).diagnosis
        if question := unsettled(specimen):
            yield f"{name}. {question}"
        if INVASIVE.isdisjoint(diagnosis.categories):
            for slide in filter(lambda own: has_cancer_drawn(db, own), specimen.slides):
                yield f"{name} has no invasive carcinoma, and one is drawn on {slide.name}."
        if specimen.sampling == "targeted" and specimen.site and diagnosis.score:
            targets[specimen.site.casefold()].append((specimen, diagnosis.score))
    for graded in targets.values():
        if len({score for _, score in graded}) > 1:
            site, scores = graded[0][0].site, some(f"{s} in {own.name}" for own, s in graded)
            yield (
                f"'{site}' has two grades ({scores}): give it one, move its slides into one "
                "specimen and decide that, or name the targets apart."
            )


def gaps(report: Report) -> Iterator[str]:
    decided = {own.name: own.decision.diagnosis for own in report.specimens if own.decision}
    if len(decided) < len(report.specimens):
        return
    with_tissue = (
        name for name, own in decided.items() if own.categories != (Category.INADEQUATE,)
    )
    if unconfirmed := [name for name in with_tissue if not decided[name].pieces]:
        lacking = "case total in millimetres" if report.summary.extent else "case total of cores"
        yield f"There is no {lacking}, since the cores of {some(unconfirmed)} are not confirmed."
    if report.summary.highest_score and not report.summary.global_score:
        needing = (n for n, d in decided.items() if d.score and not (d.pieces and d.percentages))
        yield f"A global grade needs confirmed cores and percentages in {some(needing)}."
