"""A report as a FHIR R4 bundle. Its codes were read from implementation guides."""

import json
import uuid
from collections.abc import Iterator
from html import escape
from typing import Any

from acinus.clinical.findings import Finding
from acinus.clinical.gleason import parse_score
from acinus.workstation.cases.diagnosis import CATEGORY_NAMES, FINDING_NAMES, Category, Diagnosis
from acinus.workstation.cases.totals import Extent
from acinus.workstation.reports.content import Issue, Report, ReportedSpecimen
from acinus.workstation.reports.wording import Worded, conclusion, worded

Json = dict[str, Any]
Values = Iterator[tuple[str, Json]]
LOCAL = "urn:acinus:codes"
LOINC = {
    "Prostate biopsy report": "66117-3",
    "Primary pattern": "44641-9",
    "Secondary pattern": "44642-7",
    "Gleason score": "35266-6",
    "Grade group": "94734-1",
    "Tumour length": "44618-7",
    "Core length": "44619-5",
    "Percent involved": "44654-2",
    "Positive cores": "44651-8",
    "Total cores": "44652-6",
    "Perineural invasion": "92837-4",
    "High-grade PIN": "94666-5",
    "ASAP": "94667-3",
}
_TERMS = "http://terminology.hl7.org/CodeSystem"


def fhir_bundle(issue: Issue) -> bytes:
    report = issue.report
    bundle = _Bundle(report)
    subject = bundle.add("Patient", "patient", _patient(report))
    results, specimens = list(bundle.observations("case", subject, None, _case(report))), []
    for number, specimen in enumerate(report.specimens):
        own = bundle.add("Specimen", f"specimen {number}", _specimen(report, specimen, subject))
        specimens.append(own)
        if specimen.decision:
            values = _findings(specimen.decision.diagnosis, specimen.extent)
            results += bundle.observations(f"specimen {number}", subject, own, values)
    fields: Json = {
        "text": {"status": "generated", "div": _narrative(worded(issue))},
        "identifier": _identifier("ACSN", report.accession),
        "status": bundle.status,
        "category": [{"coding": [{"system": f"{_TERMS}/v2-0074", "code": "SP"}]}],
        "code": _code("Prostate biopsy report"),
        "subject": subject,
        "specimen": specimens,
        "result": results,
        "conclusion": conclusion(report),
    }
    if signature := report.signature:
        signer = {"name": [{"text": signature.name}], "identifier": [{"value": signature.username}]}
        fields["resultsInterpreter"] = [bundle.add("Practitioner", "signer", signer)]
        fields["issued"] = signature.at.isoformat()
        fields["identifier"] += [{"system": "urn:acinus:sha256", "value": issue.sha256}]
    bundle.add("DiagnosticReport", "report", fields)
    entries = [bundle.entries.pop(), *bundle.entries]
    whole = {"resourceType": "Bundle", "type": "collection", "entry": entries}
    return json.dumps(whole, indent=2, ensure_ascii=False).encode()


class _Bundle:
    def __init__(self, report: Report) -> None:
        self.entries: list[Json] = []
        self.status = (
            "partial" if not report.signature else "amended" if report.earlier else "final"
        )
        self._report = report

    def add(self, kind: str, key: str, fields: Json) -> Json:
        """Returns a reference. The report keeps its id from version to version."""
        report = self._report
        version = report.version if key != "report" else ""
        own = uuid.uuid5(
            uuid.NAMESPACE_URL, f"{report.workstation}/{report.case_id}/{version}/{key}"
        )
        resource: Json = {"resourceType": kind, "id": str(own)}
        resource |= {name: value for name, value in fields.items() if value not in ("", [], None)}
        if report.synthetic:
            resource["meta"] = {"security": [{"system": f"{_TERMS}/v3-ActReason", "code": "HTEST"}]}
        self.entries.append({"fullUrl": own.urn, "resource": resource})
        return {"reference": own.urn}

    def observations(
        self, key: str, subject: Json, specimen: Json | None, values: Values
    ) -> Iterator[Json]:
        # An observation has no status "partial".
        status = "registered" if self.status == "partial" else self.status
        for number, (name, value) in enumerate(values):
            fields = {
                "status": status,
                "code": _code(name),
                "subject": subject,
                "specimen": specimen,
            }
            yield self.add("Observation", f"{key} {number}", fields | value)


def _patient(report: Report) -> Json:
    return {
        "identifier": _identifier("MR", report.record_number),
        "name": [{"text": report.patient_name}] if report.patient_name else None,
        "birthDate": report.birth_date and report.birth_date.isoformat(),
    }


def _specimen(report: Report, specimen: ReportedSpecimen, subject: Json) -> Json:
    facts = {"bodySite": specimen.site, "method": specimen.sampling}
    return {
        "identifier": [{"value": specimen.name}],
        "accessionIdentifier": next(iter(_identifier("ACSN", report.accession)), None),
        "type": {"text": "Prostate needle biopsy"},
        "subject": subject,
        "collection": {name: {"text": text} for name, text in facts.items() if text} or None,
    }


def _case(report: Report) -> Values:
    summary = report.summary
    for name, text in (("Highest", summary.highest_score), ("Global", summary.global_score)):
        if score := parse_score(text or "benign"):
            yield f"{name} Gleason score", {"valueString": str(score)}
            yield f"{name} grade group", {"valueInteger": score.group}
    yield from _extent(summary.extent)


def _findings(diagnosis: Diagnosis, extent: Extent | None) -> Values:
    for category in diagnosis.categories:
        yield "Diagnosis", {"valueCodeableConcept": _local(CATEGORY_NAMES[category], category)}
    for name, category in (("High-grade PIN", Category.HIGH_GRADE_PIN), ("ASAP", Category.ASAP)):
        if category in diagnosis.categories:
            yield name, _state(Finding.PRESENT)
    if score := diagnosis.score:
        yield "Primary pattern", {"valueInteger": score.primary}
        yield "Secondary pattern", {"valueInteger": score.secondary}
        yield "Gleason score", {"valueInteger": score.primary + score.secondary}
        yield "Grade group", {"valueInteger": score.group}
    for pattern, percent in ((4, diagnosis.percent_pattern4), (5, diagnosis.percent_pattern5)):
        if percent is not None:
            yield f"Percent pattern {pattern}", _quantity(percent, "%")
    yield from _extent(extent)
    for core in extent.cores if extent else ():
        parts = {"Core length": core.length_mm, "Tumour length": core.tumour_mm}
        parts |= {"Tumour end to end": core.end_to_end_mm} if core.end_to_end_mm else {}
        components = [{"code": _code(name), **_quantity(mm, "mm")} for name, mm in parts.items()]
        yield "Core", {"valueString": core.name, "component": components}
    for key, state in diagnosis.findings:
        yield FINDING_NAMES[key], _state(state)
    if diagnosis.findings.intraductal == Finding.PRESENT:
        included = bool(diagnosis.intraductal_in_grade)
        yield "Intraductal carcinoma in grade", {"valueBoolean": included}
    texts = {
        "Histological type": diagnosis.histological_type,
        "Reason not graded": diagnosis.ungraded_reason,
        "Immunostains": diagnosis.immunostains,
        "Remarks": diagnosis.text,
    }
    yield from ((name, {"valueString": text}) for name, text in texts.items() if text)


def _extent(extent: Extent | None) -> Values:
    if extent:
        yield "Positive cores", {"valueInteger": extent.positive_cores}
        yield "Total cores", {"valueInteger": extent.total_cores}
    if extent and extent.tissue_mm:
        yield "Tumour length", _quantity(extent.tumour_mm, "mm")
        yield "Core length", _quantity(extent.tissue_mm, "mm")
        yield "Percent involved", _quantity(extent.percent_involved, "%")


def _state(state: Finding) -> Json:
    if state == Finding.NOT_ASSESSED:
        absent = {"system": f"{_TERMS}/data-absent-reason", "code": "not-performed"}
        return {"dataAbsentReason": {"coding": [absent], "text": str(state)}}
    return {"valueCodeableConcept": _local(state)}


def _quantity(value: float | None, unit: str) -> Json:
    measure = {"value": value, "unit": unit, "system": "http://unitsofmeasure.org", "code": unit}
    return {"valueQuantity": measure}


def _code(name: str) -> Json:
    if name not in LOINC:
        return _local(name)
    return {"coding": [{"system": "http://loinc.org", "code": LOINC[name]}], "text": name}


def _local(text: str, code: str = "") -> Json:
    code = (code or text).lower().replace(" ", "-").replace("_", "-")
    return {"coding": [{"system": LOCAL, "code": code}], "text": str(text)}


def _identifier(kind: str, value: str) -> list[Json]:
    coding = {"system": f"{_TERMS}/v2-0203", "code": kind}
    return [{"type": {"coding": [coding]}, "value": value}] if value else []


def _narrative(words: Worded) -> str:
    parts = [f"<p>{escape(text)}</p>" for text in (words.patient, words.state, *words.warnings)]
    for section in words.sections:
        parts.append(f"<h2>{escape(section.title)}</h2><p><b>{escape(section.headline)}</b></p>")
        parts += [f"<p>{escape(name)}: {escape(value)}</p>" for name, value in section.lines]
    parts += [f"<p>{escape(': '.join(line))}</p>" for line in (*words.seal, [words.notice])]
    return f'<div xmlns="http://www.w3.org/1999/xhtml">{"".join(parts)}</div>'
