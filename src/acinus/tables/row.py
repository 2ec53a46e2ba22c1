"""One row of a table, and what its cells mean."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from acinus.errors import TableError

# Excel saves its truth values in the language of its menus.
_YES = {"true", "yes", "y", "1", "x", "wahr", "ja", "vrai", "oui", "verdadero", "vero", "waar"}
_NO = {"false", "no", "n", "0", "falsch", "nein", "faux", "non", "falso", "onwaar"}


@dataclass(frozen=True, slots=True)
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
        if not re.fullmatch(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d{1,3})?", text):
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
        if "\0" in text:
            raise self.error(f"{column} is {text!r}, which no file can be called")
        return self.table.parent / text.replace("\\", "/")
