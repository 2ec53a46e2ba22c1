"""Writing tables that are safe to open in a spreadsheet."""

import csv
import io
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from acinus.errors import UsageError
from acinus.files import printable, write_text

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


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
