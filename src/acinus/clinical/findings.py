"""The states of a finding such as cribriform morphology or perineural invasion."""

from enum import StrEnum


class Finding(StrEnum):
    PRESENT = "present"
    NOT_IDENTIFIED = "not identified"
    CANNOT_BE_DETERMINED = "cannot be determined"
    NOT_ASSESSED = "not assessed"

    @property
    def as_flag(self) -> bool | None:
        return {Finding.PRESENT: True, Finding.NOT_IDENTIFIED: False}.get(self)
