"""Finding a table's header and rows, however it was saved."""

import csv
import io
import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from acinus.errors import TableError
from acinus.files import read_text
from acinus.tables.limits import check_size
from acinus.tables.row import Row
from acinus.tables.workbooks import read_sheets

SUFFIXES = frozenset({".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods"})
MAX_TITLE_ROWS = 50
_TOP_CHARS = 2**20
_SEPARATORS = "\t,;|"
"""Tab wins ties, so that a lone column of paths may hold commas and semicolons."""
_UNSEEN = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\0\u200b\u200e\u200f\ufeff"
"""Exports pad with these and pasting brings them along. They must not make one id into two."""
_SPELLINGS = {"center": "centre"}


def read_table(path: Path, key: str | Sequence[str] = "path") -> list[Row]:
    """The rows under the first line that names the `key` column, or one of several."""
    key = [column_name(name) for name in ([key] if isinstance(key, str) else key)]
    try:
        check_size(path, size=path.stat().st_size)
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
    check_size(path, cells=len(header) * len(lines))
    rows = []
    for line, raw in enumerate(lines[start + 1 :], start + 2):
        cells = [cell.strip(_UNSEEN) for cell in raw]
        row = Row(path, line, dict(zip(header, cells + [""] * len(header), strict=False)))
        if any(cells[len(header) :]):
            raise row.error("it has more cells than the header; quote cells that hold a separator")
        if any(cells):
            rows.append(row)
    if not rows:
        raise TableError(f"{path} has no rows under its header.")
    return rows


def column_name(cell: str) -> str:
    name = re.sub(r"[\s-]+", "_", cell.strip(_UNSEEN).casefold())
    return _SPELLINGS.get(name, name)


def _find_header(lines: Iterable[Sequence[str]], key: Sequence[str]) -> int | None:
    top = enumerate(islice(lines, MAX_TITLE_ROWS))
    return next((index for index, line in top if set(key) & set(map(column_name, line))), None)


def _text_lines(path: Path, key: Sequence[str]) -> list[list[str]]:
    text = read_text(path)
    check_size(path, rows=max(map(text.count, "\r\n")), cells=max(map(text.count, _SEPARATORS)))

    def split(part: str, separator: str, strict: bool = False) -> Iterator[list[str]]:
        lines = io.StringIO(part, newline="")
        return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)

    def header_width(separator: str) -> int:
        top = list(islice(split(text[:_TOP_CHARS], separator), MAX_TITLE_ROWS))
        start = _find_header(top, key)
        return 0 if start is None else len(top[start])

    return list(split(text, max(_SEPARATORS, key=header_width), strict=True))


def _workbook_lines(path: Path, key: Sequence[str]) -> list[list[str]]:
    sheets = [lines for lines in read_sheets(path) if _find_header(lines, key) is not None]
    if len(sheets) > 1:
        raise TableError(f"{path} has {len(sheets)} sheets with a {key[0]!r} column: keep one.")
    return sheets[0] if sheets else []
