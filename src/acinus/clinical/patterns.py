"""Names of the Gleason patterns."""

import re

PATTERNS = (3, 4, 5)
CLASSES = ("benign", "gleason3", "gleason4", "gleason5")
CANCER = "cancer"
"""The class of cancer whose pattern is not stated."""
STROMA, CRIBRIFORM = "stroma", "cribriform"
FINER = {STROMA: "benign", CRIBRIFORM: "gleason4"}
"""Classes that some masks tell apart, and what each is a kind of."""
CANCERS = (*CLASSES[:0:-1], CANCER)
"""The higher pattern first, since it wins an overlap or a tie."""


def class_named(name: str) -> str | None:
    """The class that a usual spelling stands for. Any other name is None, never benign."""
    squeezed = re.sub(r"[\s_-]+", "", name.casefold())
    if squeezed in ("benign", "nc"):
        return "benign"
    match = re.fullmatch(r"(?:g|gp|gleason|pattern|gleasonpattern)([345])", squeezed)
    return f"gleason{match[1]}" if match else None


def names_cribriform(name: str) -> bool:
    squeezed = re.sub(r"[\W_]+", "", name.casefold())
    return bool(re.fullmatch(r"g4c|((g|gp|gleason|pattern)4)?cribriform", squeezed))
