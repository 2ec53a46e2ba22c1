"""From the names that people give tissue to the classes that models learn."""

import re
import unicodedata
from collections.abc import Mapping

from acinus.clinical.patterns import CANCER, CRIBRIFORM, STROMA, class_named, names_cribriform
from acinus.errors import UsageError

IGNORE = "ignore"
"""What bears this class is unknown: it is neither learnt nor scored."""
SKIP = "skip"
"""A shape of this class counts as never drawn, as befits an outline of the whole tissue."""
MISSING_VALUES = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "<NA>", "-1")
"""What R, pandas, Excel and data sets write for no value."""


def spelling_key(name: str) -> str:
    """Names that differ only in case, spaces, hyphens, underscores or Unicode form are one name."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFC", name).strip().casefold())


class ClassMap:
    """The user's own names. The usual spellings of Gleason patterns need no entry."""

    def __init__(self, names: Mapping[str, str] | None = None) -> None:
        self.entries: dict[str, str] = {}
        for name, target in (names or {}).items():
            key, target = spelling_key(str(name)), str(target).strip()
            if not key or not target:
                raise UsageError(f"The class map's entry {name}={target} lacks a name or a class.")
            if target.casefold() in (IGNORE, SKIP, CANCER, STROMA):
                target = target.casefold()
            target = CRIBRIFORM if names_cribriform(target) else class_named(target) or target
            if self.entries.setdefault(key, target) != target:
                raise UsageError(f"The class map gives {name!r} two classes.")

    def stated(self, name: str) -> str | None:
        return self.entries.get(spelling_key(name))

    def known(self, name: str) -> str | None:
        """A name that is neither mapped nor a usual spelling is None, never benign."""
        return self.stated(name) or class_named(name)

    def label(self, name: str) -> str:
        """For labels of tiles, where any name can be a class. A missing value gives no text."""
        if found := self.known(name):
            return found
        if name.casefold() in (CANCER, "malignant"):
            return CANCER
        return "" if name in MISSING_VALUES else name
