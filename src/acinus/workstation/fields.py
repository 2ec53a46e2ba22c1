"""The kinds of value that people type, cleaned in one place."""

import re
import unicodedata
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

MAX_ID = 2**31 - 1
MAX_LINE = 200
# Control codes, halves of characters, and the codes that make text read backwards.
_UNSHOWABLE = re.compile(
    r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]"
)
_INVISIBLE = re.compile(r"[\u200b\u2060\ufeff\xad]")


def _text(value: Any) -> Any:
    if not isinstance(value, str):
        return "" if value is None else value
    if _UNSHOWABLE.search(value):
        raise ValueError("it holds a control character")
    return unicodedata.normalize("NFC", "\n".join(_INVISIBLE.sub("", value).splitlines())).strip()


def _line(value: Any) -> Any:
    value = _text(value)
    return " ".join(value.split()) if isinstance(value, str) else value


def _words(value: Any) -> Any:
    value = _text(value)
    if isinstance(value, str) and not has_words(value):
        raise ValueError("it may not be empty")
    return value


def _decimal(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("it must be a number")
    return value.replace(",", ".") if isinstance(value, str) else value


Line = Annotated[str, Field(max_length=MAX_LINE), BeforeValidator(_line)]
Text = Annotated[str, Field(max_length=10_000), BeforeValidator(_text)]
Name = Annotated[Line, BeforeValidator(_words)]
"""A line that may not be empty."""
Reason = Annotated[Text, BeforeValidator(_words)]
"""A text that may not be empty."""
Id = Annotated[int, Field(ge=0, le=MAX_ID)]
DECIMAL_COMMA = BeforeValidator(_decimal)


def has_words(text: str) -> bool:
    return any(map(str.isalnum, text))


def as_line(name: str) -> str:
    """A file's name, which nobody should have to retype, made fit to be a Line."""
    return _line(_UNSHOWABLE.sub("?", name))[-MAX_LINE:].strip()


def folded(text: str) -> str:
    """For searching, where neither case nor accents should matter."""
    letters = unicodedata.normalize("NFKD", text.casefold())
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def natural(name: str) -> list[tuple[int, str]]:
    """A sort key under which 2 comes before 10."""
    parts = re.split(r"(\d+)", name.casefold())
    return [(len(part) * (index % 2), part) for index, part in enumerate(parts)]
