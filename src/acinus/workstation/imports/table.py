"""The table that says whose slides are in a folder."""

import os
import re
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime
from pathlib import Path

from pydantic import ValidationError

from acinus.batch.cases import CASE_COLUMNS, SPECIMEN_COLUMNS, check_not_cut_short
from acinus.clinical.class_map import MISSING_VALUES
from acinus.errors import TableError
from acinus.records import explain
from acinus.slides.scale import row_mpp
from acinus.tables import Row, read_table
from acinus.wording import count, some
from acinus.workstation.cases.details import Identity, Placement
from acinus.workstation.cases.filing import patient_conflict
from acinus.workstation.refusals import TooLargeError

MAX_SLIDES = 5000
TABLE = "The table"
PATH = ("path", "file", "filename", "file_name", "slide")
COLUMNS = {
    "accession": CASE_COLUMNS,
    "patient_name": ("patient", "patient_name"),
    "birth_date": ("birth_date", "date_of_birth", "dob"),
    "record_number": ("record_number", "mrn", "patient_id"),
    "specimen": SPECIMEN_COLUMNS,
    "site": ("site",),
    "sampling": ("sampling",),
    "stain": ("stain",),
    "mpp": ("mpp",),
}
_DATE_FORMS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%d.%m.%Y"),
    *("%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d %b %Y", "%d-%b-%Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"),
)


def check_size(slides: int) -> None:
    if slides > MAX_SLIDES:
        raise TooLargeError(f"One import takes at most {count(MAX_SLIDES, 'slide')}.")


def read_placements(table: Path, folder: Path) -> tuple[dict[Path, Placement], list[str]]:
    """Each slide's placement, and notes for the person."""
    try:
        rows = [replace(row, table=Path(TABLE)) for row in read_table(table, PATH)]
    except TableError as error:
        raise TableError(str(error).replace(str(table), TABLE)) from error
    check_size(len(rows))
    present = rows[0].cells
    path = next(name for name in PATH if name in present)
    columns: dict[str, str] = {}
    for field, names in COLUMNS.items():
        found = [name for name in names if name in present]
        if len(found) > 1:
            raise TableError(f"{TABLE} has both {found[0]!r} and {found[1]!r}: keep one.")
        if found:
            columns[field] = found[0]

    placed: dict[Path, Placement] = {}
    cases: dict[str, set[Identity]] = {}
    for row in rows:
        # Merged cells, or cells left empty for "as above", must not scatter a case.
        for needed in filter(None, (path, columns.get("accession"))):
            if not _stated(row, needed):
                raise row.error(f"{needed} is empty")
        file = Path(os.path.normpath(folder / row.file(path)))
        place = _placement(row, columns)
        if placed.setdefault(file, place) != place:
            raise row.error(f"{row.cells[path]} is listed twice, with different details")
        if place.accession:
            known = cases.setdefault(place.accession.casefold(), set())
            for conflict in filter(None, (patient_conflict(one, place) for one in known)):
                raise row.error(f"in an earlier row of case {place.accession} {conflict}")
            known.add(Identity(**place.model_dump(include=set(Identity.model_fields))))
    unused = [name for name in present if name and name not in (path, *columns.values())]
    return placed, [f"Columns that were not used: {some(unused, 20)}."] if unused else []


def _stated(row: Row, column: str) -> str:
    """Two patients must not become one because both have the number N/A."""
    return "" if row.cells[column] in MISSING_VALUES else row.cells[column]


def _placement(row: Row, columns: dict[str, str]) -> Placement:
    cells: dict[str, object] = {field: _stated(row, name) for field, name in columns.items()}
    for field in ("accession", "record_number", "patient_name", "specimen"):
        if field in columns:
            check_not_cut_short(row, columns[field])
    cells["mpp"] = row_mpp(row)
    cells["sampling"] = str(cells.get("sampling", "")).casefold()
    cells["birth_date"] = _date(row, str(cells.get("birth_date", "")))
    try:
        return Placement.model_validate(cells)
    except ValidationError as error:
        raise row.error(explain(error)) from error


def _date(row: Row, text: str) -> date | None:
    """With dots the day comes first everywhere. With slashes it may not, and is never guessed."""
    if not text:
        return None
    plain, days = re.sub(r"[ T]0?0:00(:00)?$", "", text).replace(". ", "."), set()
    # Without separators, only all eight digits have one meaning.
    for form in _DATE_FORMS if len(plain) >= 8 else ():
        with suppress(ValueError):
            days.add(datetime.strptime(plain, form).date())
    if len(days) != 1:
        doubt = "can be read in two ways" if days else "is not a date with a four-digit year"
        raise row.error(f"the birth date {text!r} {doubt}: write it as 1950-03-28")
    return days.pop()
