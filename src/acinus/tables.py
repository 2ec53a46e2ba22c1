"""Tables as people save them: CSV, TSV or xlsx, in any locale."""

import csv
import io
import math
import os
import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from acinus.errors import TableError, UsageError
from acinus.files import printable, read_text, write_text

SUFFIXES = frozenset({".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods"})
MAX_BYTES = 256 * 2**20
MAX_TITLE_ROWS = 50
_SPELLINGS = {"center": "centre"}
# Excel saves its truth values in the language of its menus.
_YES = {"true", "yes", "y", "1", "x", "wahr", "ja", "vrai", "oui", "verdadero", "vero", "waar"}
_NO = {"false", "no", "n", "0", "falsch", "nein", "faux", "non", "falso", "onwaar"}
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@dataclass(frozen=True)
class Row:
    """One row's cells as text, by lower-case column name."""

    table: Path
    line: int
    cells: Mapping[str, str]

    @property
    def origin(self) -> str:
        return f"{self.table}, row {self.line}"

    def error(self, cause: str) -> TableError:
        return TableError(f"{self.origin}: {cause}.")

    def text(self, column: str) -> str | None:
        return self.cells.get(column) or None

    def number(self, column: str) -> float | None:
        """A comma is a decimal mark: no column that Acinus reads runs into thousands."""
        text = self.text(column)
        if text is None:
            return None
        if not re.fullmatch(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d{1,3})?", text):
            raise self.error(f"{column} is {text!r}, which is not a number")
        if not math.isfinite(value := float(text.replace(",", "."))):
            raise self.error(f"{column} is {text!r}, which is too large")
        return value

    def flag(self, column: str) -> bool | None:
        text = self.text(column)
        if text is not None and text.casefold() not in _YES | _NO:
            raise self.error(f"{column} is {text!r}; use true or false")
        return None if text is None else text.casefold() in _YES

    def first(self, *columns: str) -> str | None:
        """The text of a column that goes by several names."""
        return next(filter(None, map(self.cells.get, columns)), None)

    def whole_number(self, column: str) -> int | None:
        value = self.number(column)
        if value is not None and not value.is_integer():
            raise self.error(f"{column} is {self.cells[column]!r}, which is not a whole number")
        return None if value is None else int(value)

    def file(self, column: str) -> Path:
        """Relative paths start at the table's folder, with either kind of slash."""
        text = self.text(column)
        if text is None:
            raise self.error(f"{column} is empty")
        return self.table.parent / text.replace("\\", "/")


def read_table(path: Path, key: str | Sequence[str] = "path") -> list[Row]:
    """The rows under the first line that names the `key` column, or one of several."""
    key = [column_name(name) for name in ([key] if isinstance(key, str) else key)]
    try:
        if path.stat().st_size > MAX_BYTES:
            raise _too_large(path)
        lines = _workbook_lines(path, key) if zipfile.is_zipfile(path) else _text_lines(path, key)
    except OSError as error:
        raise TableError(f"{path} cannot be read: {error.strerror}.") from error
    except csv.Error as error:
        raise TableError(f"{path} is not a valid table: {error}.") from error
    start = _find_header(lines, key)
    if start is None:
        top = next((" ".join(line).strip() for line in lines if any(line)), "")
        known = top.isprintable() and 0 < len(top) < 300
        hint = f"its first row is {top!r}" if known else "is it a CSV, TSV or xlsx table?"
        raise TableError(f"{path} has no {key[0]!r} column: {hint}{'.' * known}")
    header = [column_name(cell) for cell in lines[start]]
    for name, count in Counter(filter(None, header)).items():
        if count > 1:
            raise TableError(f"{path} has {count} columns named {name!r}.")
    rows = []
    for line, raw in enumerate(lines[start + 1 :], start + 2):
        cells = [cell.strip() for cell in raw]
        row = Row(path, line, dict(zip(header, cells + [""] * len(header), strict=False)))
        if any(cells[len(header) :]):
            raise row.error("it has more cells than the header; quote cells that hold a separator")
        if any(cells):
            rows.append(row)
    if not rows:
        raise TableError(f"{path} has no rows under its header.")
    return rows


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    """Write UTF-8 CSV in which no text can become a spreadsheet formula."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(_cell("", column) for column in columns)
    writer.writerows([_cell(column, row.get(column)) for column in columns] for row in rows)
    write_text(path, text.getvalue())


def check_replaceable(path: Path, columns: Sequence[str], more: bytes = b"") -> None:
    """Refuse to overwrite anything but an earlier result, known by its header.

    `more` is a pattern for the columns that may follow.
    """
    if not path.exists():
        return
    if path.is_file():
        with path.open("rb") as file:
            header = file.readline(100_000)
        if not header or re.fullmatch(",".join(columns).encode() + more, header.rstrip()):
            return
    raise UsageError(f"{path} exists and is not an earlier result: move it, or change --out.")


def _cell(column: str, value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str):
        return value
    # "./" defuses a file name and leaves it naming the same file.
    guard = f".{os.sep}" if column in ("path", "mask", "annotations", "features") else "'"
    return printable(guard + value if value.startswith(_FORMULA_STARTS) else value)


def unguarded(text: str) -> str:
    """A cell as it was before `write_table` defused it."""
    return text[1:] if text.startswith("'") and text[1:].startswith(_FORMULA_STARTS) else text


def _too_large(path: Path) -> TableError:
    return TableError(f"{path} is over the limit of {MAX_BYTES // 2**20} MB for a table.")


def column_name(cell: str) -> str:
    name = re.sub(r"[\s-]+", "_", cell.strip().casefold())
    return _SPELLINGS.get(name, name)


def _find_header(lines: Iterable[Sequence[str]], key: Sequence[str]) -> int | None:
    top = enumerate(islice(lines, MAX_TITLE_ROWS))
    return next((index for index, line in top if set(key) & set(map(column_name, line))), None)


def _text_lines(path: Path, key: Sequence[str]) -> list[list[str]]:
    text = read_text(path)

    def split(separator: str, strict: bool = False) -> Iterator[list[str]]:
        lines = io.StringIO(text, newline="")
        return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)

    def header_width(separator: str) -> int:
        top = list(islice(split(separator), MAX_TITLE_ROWS))
        start = _find_header(top, key)
        return 0 if start is None else len(top[start])

    # Tab wins ties, so that a lone column of paths may hold commas and semicolons.
    return list(split(max("\t,;|", key=header_width), strict=True))


def _as_shown(cell: Any) -> str:
    """An id such as 00123 is often the number 123 in a cell formatted as 00000."""
    if isinstance(cell.value, int) and re.fullmatch("0+", cell.number_format):
        return str(cell.value).zfill(len(cell.number_format))
    return "" if cell.value is None else str(cell.value)


def _workbook_lines(path: Path, key: Sequence[str]) -> list[list[str]]:
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise _too_large(path)
    try:
        with path.open("rb") as file:
            sheets = []
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # some writers state the wrong extent
                lines = [list(map(_as_shown, line)) for line in sheet.rows]
                if _find_header(lines, key) is not None:
                    sheets.append(lines)
    except Exception as error:  # openpyxl has no error type of its own for a damaged file
        raise TableError(f"{path} is not a readable xlsx workbook: {error}.") from error
    if len(sheets) > 1:
        raise TableError(f"{path} has {len(sheets)} sheets with a {key[0]!r} column: keep one.")
    return sheets[0] if sheets else []
