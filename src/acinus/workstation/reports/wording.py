"""A report in words, the same on the page, in the PDF and in the FHIR narrative."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from acinus.clinical.findings import Finding
from acinus.clinical.gleason import parse_score
from acinus.records import Record
from acinus.wording import count
from acinus.workstation.cases.decisions import Decision
from acinus.workstation.cases.diagnosis import (
    CARCINOMAS,
    CATEGORY_NAMES,
    FINDING_NAMES,
    Category,
    Diagnosis,
)
from acinus.workstation.cases.totals import Core, Extent
from acinus.workstation.reports.content import Earlier, Issue, Report, ReportedSpecimen

NOTICE = (
    "Acinus is research software and not a medical device. "
    "The model suggests, and the diagnosis is the signer's."
)
UNASSESSED, UNCOUNTED = "Not assessed", ("Cores", "Not confirmed")
Lines = Iterator[tuple[str, str]]


class Section(Record):
    title: str
    headline: str = ""
    lines: list[tuple[str, str]]


class Worded(Record):
    title: str
    laboratory: str
    state: str
    patient: str
    warnings: list[str]
    sections: list[Section]
    seal: list[tuple[str, str]]
    notice: str = NOTICE


def worded(issue: Issue) -> Worded:
    report = issue.report
    sections = [
        Section(title="Patient", lines=list(_patient(report))),
        Section(title="Changes to the first report", lines=list(_changes(report))),
        Section(title="Case", headline=conclusion(report), lines=list(_summary(report))),
        Section(title="Specimens", lines=list(_overview(report))),
        Section(title="Comments", lines=list(_comments(report))),
        *map(_specimen, report.specimens),
        Section(title="Signature", lines=list(_signature(report))),
    ]
    kind = {"original": "Final", "amendment": "Amended", "addendum": "With addendum"}[report.kind]
    state = f"{kind if report.signature else 'Draft'}, version {report.version}"
    warnings = {
        f"This version is superseded by version {issue.superseded_by}.": issue.superseded_by,
        "Draft: this report is not signed.": not report.signature,
        "Synthetic case: the tissue is drawn, and there is no patient.": report.synthetic,
    }
    seal = [
        ("Content SHA-256", str(issue.sha256)),
        (f"Audit entry {issue.audit_number}", str(issue.audit_hash)),
    ]
    born = f"born {report.birth_date}" if report.birth_date else ""
    number = report.record_number and f"record {report.record_number}"
    return Worded(
        title="Prostate biopsy report",
        laboratory=report.laboratory,
        state=state + ", superseded" * bool(issue.superseded_by),
        patient=" · ".join(filter(None, [report.accession, report.patient_name, born, number])),
        warnings=[text for text, applies in warnings.items() if applies],
        sections=[section for section in sections if section.lines or section.headline],
        seal=seal if report.signature else [],
    )


def conclusion(report: Report) -> str:
    decisions = [specimen.decision for specimen in report.specimens]
    if not decisions:
        return "No specimen belongs to this case"
    if not all(decisions):
        return "Not every specimen is decided"
    return "; ".join(CATEGORY_NAMES[category] for category in _categories(report))


def in_short(report: Report) -> str:
    """For the worklist: the highest score, or else the gravest diagnosis."""
    return report.summary.highest_score or next(iter(_categories(report)), "")


def _categories(report: Report) -> list[Category]:
    """The gravest first. A case is benign only if no specimen has more to say."""
    found = {c for s in report.specimens if s.decision for c in s.decision.diagnosis.categories}
    if found - {Category.BENIGN, Category.INADEQUATE}:
        found.discard(Category.BENIGN)
    return [category for category in CATEGORY_NAMES if category in found]


def decision_line(decision: Decision) -> str:
    suggestion, reader = decision.suggestion, decision.reader
    if suggestion.status != "graded":
        none = "" if suggestion.status in ("none", "pending") else f" ({suggestion.status})"
        return f"No grade was suggested{none}. Read by {reader}."
    verb = {"accept": "Accepted", "edit": "Edited", "reject": "Rejected"}.get(decision.action)
    done = f"{verb} by {reader}" if verb else f"Withheld until {reader} had read the specimen"
    return f"{suggestion.headline}. {done}."


def moment(at: datetime) -> str:
    return f"{at:%Y-%m-%d %H:%M} UTC{at.isoformat()[-6:]}".removesuffix("+00:00")


def _patient(report: Report) -> Lines:
    yield "Accession", report.accession or "missing"
    yield "Name", report.patient_name or "missing"
    yield from _given(
        ("Birth date", str(report.birth_date or "")),
        ("Record number", report.record_number),
        ("Clinical information", report.clinical),
    )


def _changes(report: Report) -> Lines:
    versions: list[Earlier | Report] = [*report.earlier, report]
    for version in versions:
        if version.kind != "original":
            yield f"Version {version.version}: {version.kind}", f"Reason: {version.reason}"
            yield from _given(
                ("Changes", "\n".join(version.changes)), ("Addendum", version.addendum)
            )


def _summary(report: Report) -> Lines:
    summary = report.summary
    decided = [(own.name, own.decision.diagnosis) for own in report.specimens if own.decision]
    if summary.highest_score:
        worst = ", ".join(n for n, d in decided if d.gleason_score == summary.highest_score)
        yield "Highest grade", f"{_grade(summary.highest_score)} (the worst specimen: {worst})"
        pooled = "Not given: it needs the lengths and percentages of every graded specimen"
        if summary.global_score:
            pooled = f"{_grade(summary.global_score)} (all graded tumour pooled)"
            pooled += ". This exceeds the highest grade." * summary.global_exceeds_highest
        yield "Global grade", pooled
    if summary.extent is None:
        yield "Positive cores", "Not given: the cores of some specimens are not confirmed"
    else:
        yield from _extent(summary.extent)
    for key, name in FINDING_NAMES.items():
        if where := [n for n, d in decided if getattr(d.findings, key) == Finding.PRESENT]:
            yield name, f"Present in {', '.join(where)}"


def _overview(report: Report) -> Lines:
    """One line a specimen, so that the first page has the whole case."""
    for specimen in report.specimens if len(report.specimens) > 1 else ():
        text, extent = specimen.headline, specimen.extent
        if extent and extent.positive_cores:
            text += f"; {extent.positive_cores} of {count(extent.total_cores, 'core')}"
            text += f", {extent.tumour_mm:g} mm" if extent.tumour_mm else ""
        yield _place(specimen), text


def _place(specimen: ReportedSpecimen) -> str:
    return specimen.name + f": {specimen.site}" * (specimen.site not in ("", specimen.name))


def _specimen(specimen: ReportedSpecimen) -> Section:
    title = f"Specimen {_place(specimen)}" + f" ({specimen.sampling})" * bool(specimen.sampling)
    slides = ", ".join(slide.label for slide in specimen.slides)
    if (decision := specimen.decision) is None:
        return Section(title=title, headline=specimen.headline, lines=[("Slides", slides)])
    lines = _given(
        *diagnosis_lines(decision.diagnosis, specimen.extent),
        ("Model's suggestion", decision_line(decision)),
        ("Justification", decision.justification),
        ("Model", ", ".join(model.label for model in decision.suggestion.models)),
        ("Slides", slides),
    )
    return Section(title=title, headline=specimen.headline, lines=list(lines))


def diagnosis_lines(diagnosis: Diagnosis, extent: Extent | None) -> Lines:
    yield from _given(
        ("Histological type", diagnosis.histological_type),
        ("Not graded because", diagnosis.ungraded_reason),
    )
    for pattern, percent in ((4, diagnosis.percent_pattern4), (5, diagnosis.percent_pattern5)):
        if percent is not None:
            yield f"Pattern {pattern}", f"{percent:g}% of the tumour"
    if extent:
        yield from (totals := dict(_extent(extent))).items()
        for core in extent.cores:
            if core.tumour_mm and _core(core) not in totals.values():
                yield f"Core {core.name}", _core(core)
    else:
        yield UNCOUNTED
    unassessed = []
    for key, state in diagnosis.findings:
        if state == Finding.NOT_ASSESSED:
            # These are findings in a carcinoma, and without one they go without saying.
            if not CARCINOMAS.isdisjoint(diagnosis.categories):
                unassessed.append(FINDING_NAMES[key].lower())
        elif key == "intraductal" and state == Finding.PRESENT:
            included = "included" if diagnosis.intraductal_in_grade else "not included"
            yield FINDING_NAMES[key], f"Present; {included} in the grade"
        else:
            yield FINDING_NAMES[key], state.capitalize()
    yield from _given(
        (UNASSESSED, ", ".join(unassessed).capitalize()),
        ("Immunostains", diagnosis.immunostains),
        ("Remarks", diagnosis.text),
    )


def _extent(extent: Extent) -> Lines:
    yield "Positive cores", f"{extent.positive_cores} of {extent.total_cores}"
    if extent.tumour_mm:
        lengths = f"{extent.tumour_mm:g} mm of {extent.tissue_mm:g} mm"
        yield "Tumour length", f"{lengths} ({extent.percent_involved:g}%)"
    elif extent.tissue_mm:
        yield "Tissue length", f"{extent.tissue_mm:g} mm"


def _core(core: Core) -> str:
    text = f"{core.tumour_mm:g} mm of {core.length_mm:g} mm ({core.percent_involved:g}%)"
    if core.end_to_end_mm and core.end_to_end_mm > core.tumour_mm:
        text += f" with foci summed; {core.end_to_end_mm:g} mm end to end"
    return text + f", on level {core.level}" * (core.level > 1)


def _comments(report: Report) -> Lines:
    yield from _given(("Comment", report.comment))
    for opinion in report.opinions:
        scribe = f" (recorded by {opinion.recorded_by})" * bool(opinion.recorded_by)
        yield f"Opinion of {opinion.name}", opinion.text + scribe


def _signature(report: Report) -> Lines:
    if signature := report.signature:
        yield "Signed by", f"{signature.name} ({signature.username})"
        yield "Signed at", moment(signature.at)
        yield "Meaning", signature.meaning
    for old in report.earlier:
        yield (
            f"Version {old.version}",
            f"Signed by {old.signature.name}, {moment(old.signature.at)}",
        )


def _grade(text: str) -> str:
    score = parse_score(text)
    return score.in_full if score else text


def _given(*lines: tuple[str, str]) -> Sequence[tuple[str, str]]:
    return [line for line in lines if line[1]]
