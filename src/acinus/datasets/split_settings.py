"""Which split is asked for."""

import re
from typing import Any, Self

from pydantic import Field, model_validator

from acinus.errors import UsageError
from acinus.records import Record


class SplitSettings(Record):
    """A `split` column decides first, then the folds named here, then the shares."""

    official: bool | None = None
    """True demands the data's own split, and False ignores it and its folds."""
    folds: int | None = Field(default=None, ge=2, le=100)
    """Cross-validate with this many, beside any test side."""
    validation_fold: int | None = None
    test_fold: int | None = None
    validation_share: float = Field(default=0.15, ge=0, le=0.4)
    test_share: float = Field(default=0.15, ge=0, le=0.5)
    by_tile: bool = False
    """Ignore patients and slides, as some papers do. It leaks, and every figure says so."""
    allow_pretrained: bool = False
    """Also score what the encoder met in pretraining. Every figure then says so."""

    @model_validator(mode="after")
    def _folds_agree(self) -> Self:
        if self.test_fold is not None and self.test_fold == self.validation_fold:
            raise ValueError("the validation fold and the test fold must differ")
        if self.folds and self.validation_fold is not None:
            raise ValueError("cross-validation scores every fold, so none can be named to validate")
        return self


def named_split(name: str) -> dict[str, Any]:
    """The settings that `official`, `80:20` or `5-fold` stands for."""
    cleared = {"folds": None, "validation_fold": None, "test_fold": None}
    if name.casefold() == "official":
        return cleared | {"official": True}
    if match := re.fullmatch(r"(\d{1,3})[- ]?folds?", name.casefold()):
        return cleared | {"folds": int(match[1])}
    if (match := re.fullmatch(r"(\d\d)[:/](\d\d?)", name)) and sum(map(int, match.groups())) == 100:
        return cleared | {"official": False, "test_share": int(match[2]) / 100}
    raise UsageError(
        f"The split is {name!r}: use official, shares such as 80:20, 5-fold, or a run."
    )
