"""Which of several licences is the strictest. The ranking is a guide, and no legal advice."""

import re
from collections.abc import Iterable

from acinus.models.features import UNSTATED

_NON_COMMERCIAL = r"\bnc\b|non.?commercial|research"
_OPEN = (r"\bcc0\b|public.domain", r"\bmit\b|\bbsd\b", r"apache", r"\bcc.by\b", r"\bsa\b|gpl")
"""From the freest up."""


def strictest(licences: Iterable[str]) -> str:
    """Terms that are unknown rank above every open licence, and under those known to forbid."""
    return max(licences, key=_rank, default=UNSTATED)


def _rank(licence: str) -> tuple[bool, bool, int]:
    def has(pattern: str) -> bool:
        return bool(re.search(pattern, licence, re.IGNORECASE))

    duties = max((rank for rank, own in enumerate(_OPEN) if has(own)), default=len(_OPEN))
    return has(_NON_COMMERCIAL), has(r"\bnd\b"), duties
