"""An xlsx workbook's sheets as lines of text."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from acinus.errors import TableError
from acinus.tables.limits import check_size

MAX_ELEMENTS = 5_000_000
"""Of XML. A cell takes two or three."""
_EMPTY: list[str] = []


def read_sheets(path: Path) -> list[list[list[str]]]:
    import openpyxl

    try:
        _check_parts(path)
        # It warns of styles and extensions, which play no part here.
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            sheets: list[list[list[str]]] = [[] for _ in book.worksheets]
            cells = 0
            for number, row in _rows(book):
                if (cells := cells + 1 + len(row)) > MAX_ELEMENTS:
                    raise _too_many_cells(path)
                sheets[number].append(list(map(_as_shown, row)) if row else _EMPTY)
            return sheets
    except TableError:
        raise
    except Exception as error:  # openpyxl has no error type of its own for a damaged file
        cause = str(error.__cause__ or error).partition("\n")[0]
        raise TableError(f"{path} is not a readable xlsx workbook: {cause}.") from error


def _check_parts(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        check_size(path, size=sum(member.file_size for member in archive.infolist()))
        elements = 0
        for member in archive.infolist():
            with archive.open(member) as part:
                content = part.read(member.file_size).replace(b"\0", b"")  # as UTF-16 has
            if b"<!ENTITY" in content:
                raise ValueError("it defines XML entities")
            if (elements := elements + content.count(b"<") - content.count(b"</")) > MAX_ELEMENTS:
                raise _too_many_cells(path)


def _rows(book: Any) -> Iterator[tuple[int, Any]]:
    for number, sheet in enumerate(book.worksheets):
        sheet.reset_dimensions()  # some writers state the wrong extent
        yield from ((number, row) for row in sheet.rows)


def _too_many_cells(path: Path) -> TableError:
    return TableError(f"{path} is over the limit of about 2 million cells: save it as CSV.")


def _as_shown(cell: Any) -> str:
    """An id such as 00123 is often the number 123 in a cell formatted as 00000."""
    if isinstance(cell.value, int) and re.fullmatch("0+", cell.number_format):
        return str(cell.value).zfill(len(cell.number_format))
    return "" if cell.value is None else str(cell.value)
