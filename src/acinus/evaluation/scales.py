"""The fixed list of classes that figures are computed over."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from acinus.clinical.class_map import spelling_key
from acinus.clinical.gleason import group_of, parse_score
from acinus.clinical.patterns import CANCER, CLASSES, class_named
from acinus.errors import TableError, UsageError
from acinus.wording import some

type ScaleName = Literal["patterns", "groups", "scores", "cancer"]
type Kind = ScaleName | Literal["ordered", "unordered"]
MAX_CLASSES = 100
_FRACTION = re.compile(r"-?\d*[.,]\d*[1-9]\d*")


@dataclass(frozen=True)
class Scale:
    kind: Kind
    classes: tuple[str, ...]

    @property
    def ordered(self) -> bool:
        return self.kind != "unordered"

    @property
    def finding(self) -> str | None:
        """What all classes but the first have in common, where the first is the negative one."""
        if self.kind in CLINICAL:
            return CANCER
        return self.classes[1] if self.ordered and len(self.classes) == 2 else None

    def index(self, name: str) -> int | None:
        """The class that a name stands for."""
        key = _plain(name)
        if self.kind in CLINICAL:
            key = _clinical(key, self.kind)
        return next((i for i, own in enumerate(self.classes) if _plain(own) == key), None)

    def holds(self, names: Collection[str]) -> bool:
        return all(self.index(name) is not None for name in names)


CLINICAL: dict[str, Scale] = {
    "patterns": Scale("patterns", CLASSES),
    "groups": Scale("groups", tuple("012345")),
    "scores": Scale("scores", ("benign", "6", "7", "8", "9", "10")),
    "cancer": Scale("cancer", ("benign", CANCER)),
}


def choose_scale(
    labels: Collection[str],
    predicted: Collection[str],
    name: str | None = None,
    classes: Sequence[str] = (),
    *,
    graded: bool = False,
) -> Scale:
    """The scale asked for, else the one that the names imply. `graded` names are grades."""
    names = {*labels, *predicted}
    if not names:
        raise TableError("There are no labels and no predictions.")
    for fraction in filter(_FRACTION.fullmatch, predicted):
        raise TableError(
            f"The prediction {fraction} is no class. Probabilities go in columns named p_CLASS, "
            "such as p_cancer."
        )
    if classes:
        if name or len(set(map(_plain, classes))) < max(2, len(classes)):
            raise UsageError(
                "--classes needs two or more different names, and goes without --scale."
            )
        scale = Scale("ordered", tuple(classes))
    elif name:
        if name not in CLINICAL:
            raise UsageError(f"The scale is {name!r}: use {', '.join(CLINICAL)}.")
        scale = CLINICAL[name]
    else:
        scale = _implied(names, graded)
    if strangers := sorted(own for own in names if scale.index(own) is None):
        raise TableError(
            f"{some(map(repr, strangers))} cannot be placed among the classes "
            f"{some(scale.classes)}: give each with --map NAME=CLASS, or choose another --scale."
        )
    if len(scale.classes) > MAX_CLASSES:
        raise TableError(f"There are over {MAX_CLASSES} classes, such as {some(scale.classes, 3)}.")
    given, said = set(map(_plain, labels)), set(map(_plain, predicted))
    if not scale.ordered and given - said and said - given:
        raise TableError(
            f"Only the labels have {some(sorted(given - said))}, and only the predictions have "
            f"{some(sorted(said - given))}: join them with --map NAME=CLASS, or list all the "
            "classes with --classes."
        )
    return scale


def _implied(names: Collection[str], graded: bool) -> Scale:
    keys = set(map(_plain, names))
    if CANCER in keys and CLINICAL["cancer"].holds(names):
        return CLINICAL["cancer"]
    if any(key in CLASSES[1:] for key in keys) or (keys == {"benign"} and not graded):
        return CLINICAL["patterns"]
    if keys & {"6", "7", "8", "9", "10"} and CLINICAL["scores"].holds(names):
        return CLINICAL["scores"]
    if graded or any(re.match(r"\d_?\+_?\d", key) for key in keys):
        return CLINICAL["groups"]
    like_patterns = keys <= set("0345") and keys != {"0"}
    if like_patterns or ("benign" in keys and CLINICAL["groups"].holds(names)):
        raise TableError("These numbers may be patterns or grade groups: say which with --scale.")
    if all(re.fullmatch(r"\d{1,2}", key) for key in keys):
        low, high = min(map(int, keys)), max(map(int, keys))
        low, high = (0, 1) if high <= 1 else (low, high)
        return Scale("ordered", tuple(map(str, range(low, high + 1))))
    spellings = {_plain(name): name for name in sorted(names, reverse=True)}
    return Scale("unordered", tuple(sorted(spellings.values(), key=str.casefold)))


def _plain(name: str) -> str:
    """Spreadsheets and data frames write the class 2 as 2.0."""
    whole = re.fullmatch(r"(\d+)[.,]0+", name.strip())
    return whole[1] if whole else class_named(name) or spelling_key(name)


def _clinical(key: str, kind: str) -> str:
    if kind == "patterns":
        return {"0": "benign", "negative": "benign"}.get(key) or class_named(f"g{key}") or key
    if group := re.fullmatch(r"(?:gg|isup|grade_?group|group)_?([0-5])", key):
        key = group[1] if kind != "scores" else key
    with suppress(ValueError):
        score = parse_score("benign" if key == "0" else key.replace("_", ""))
        if kind == "groups":
            return str(group_of(score))
        key = str(score.primary + score.secondary) if score else "benign"
    if kind == "cancer" and (key in CLASSES[1:] or re.fullmatch(r"[1-9]|10", key)):
        return CANCER
    return key
