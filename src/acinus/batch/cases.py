"""Grouping a batch's slides into cases and specimens, by the columns of their table."""

import re
from collections.abc import Hashable, Sequence

from acinus.clinical.class_map import MISSING_VALUES
from acinus.errors import TableError
from acinus.tables import Row

CASE_COLUMNS = ("case", "accession", "accession_number", "case_id", "case_number")
SPECIMEN_COLUMNS = ("specimen", "specimen_id")
type Cases[S: Hashable] = dict[str, dict[str, list[S]]]


def names_cases(row: Row) -> bool:
    return not row.cells.keys().isdisjoint(CASE_COLUMNS)


def check_not_cut_short(row: Row, column: str) -> None:
    """Several long ids become the same 1.23E+11."""
    if re.fullmatch(r"\d([.,]\d+)?[Ee]\+\d+", text := row.cells[column]):
        raise row.error(f"{column} is {text}, a number that a spreadsheet cut short")


def group_cases[S: Hashable](listed: Sequence[tuple[Row, S]]) -> Cases[S]:
    """Names that differ only in letter case are one, spelt as they were first."""
    cases: Cases[S] = {}
    spellings: dict[tuple[str, ...], str] = {}
    placed: dict[S, tuple[str, str]] = {}
    for row, slide in listed:
        case, specimen = _name(row, CASE_COLUMNS), _name(row, SPECIMEN_COLUMNS)
        case = spellings.setdefault((case.casefold(),), case)
        specimen = spellings.setdefault((case, specimen.casefold()), specimen)
        if slide not in placed:
            cases.setdefault(case, {}).setdefault(specimen, []).append(slide)
        if placed.setdefault(slide, (case, specimen)) != (case, specimen):
            raise row.error("an earlier row puts this slide in another specimen")
    return cases


def _name(row: Row, names: Sequence[str]) -> str:
    if row.cells.keys().isdisjoint(names):
        raise TableError(f"The table has no {names[0]!r} column.")
    column, *others = (name for name in names if name in row.cells)
    if others:
        raise row.error(f"there are both {column!r} and {others[0]!r} columns: keep one")
    # Merged cells, or cells left empty for "as above", must not take a specimen from its case.
    if row.cells[column] in ("", *MISSING_VALUES):
        raise row.error(f"{column} is empty")
    check_not_cut_short(row, column)
    return row.cells[column]
