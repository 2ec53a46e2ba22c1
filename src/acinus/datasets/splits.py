"""Grouped, stratified splits. No patient or slide is ever on two sides."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import Field, model_validator
from scipy.cluster.hierarchy import DisjointSet

from acinus.datasets.manifest import Sample, Side
from acinus.errors import LeakError, TableError
from acinus.records import Record

SIDES: tuple[Side, ...] = ("train", "validation", "test")


class SplitSettings(Record):
    """A `split` column decides first, then the folds named here, then the shares."""

    validation_fold: int | None = None
    test_fold: int | None = None
    validation_share: float = Field(default=0.15, gt=0, le=0.4)
    test_share: float = Field(default=0.15, ge=0, le=0.4)

    @model_validator(mode="after")
    def _folds_differ(self) -> Self:
        if self.test_fold is not None and self.test_fold == self.validation_fold:
            raise ValueError("the validation fold and the test fold must differ")
        return self


@dataclass(frozen=True)
class Split:
    train: list[Sample]
    validation: list[Sample]
    test: list[Sample]
    method: str
    """How the split was made, and what may leak."""

    @property
    def sides(self) -> dict[str, list[Sample]]:
        return {"train": self.train, "validation": self.validation, "test": self.test}


def groups_of(samples: Sequence[Sample]) -> list[str]:
    """Each sample's group: its patient, else its slide, else itself. Shared ids join groups."""
    ids = [sample.ids or [f"image {sample.file}"] for sample in samples]
    joined = DisjointSet(name for names in ids for name in names)
    for names in ids:
        joined.merge(names[0], names[-1])
    return [joined[names[0]] for names in ids]


def hashed_ids(samples: Sequence[Sample]) -> list[str]:
    """What a model stores to recognise its own patients and slides without naming them."""
    names = {name for sample in samples for name in sample.ids}
    return sorted(hashlib.sha256(name.encode()).hexdigest()[:16] for name in names)


def split_samples(samples: Sequence[Sample], settings: SplitSettings, seed: int = 0) -> Split:
    groups = groups_of(samples)
    sides = _stated_sides(samples, groups, settings)
    # Beside samples that have ids, those without could leak, so they are only ever trained on.
    identified = any(sample.ids for sample in samples)
    free: dict[str, list[Sample]] = defaultdict(list)
    for sample, group in zip(samples, groups, strict=True):
        if sides.get(group, "train") == "train" and (sample.ids or not identified):
            free[group].append(sample)

    how = ["as stated in the table"] if sides else []
    shares: dict[Side, float] = {}
    if not sides:
        shares["test"] = settings.test_share
    if "validation" not in sides.values():
        shares["validation"] = settings.validation_share
        how.append(f"stratified at random with seed {seed}")
        sides |= _deal(free, {"train": 1 - sum(shares.values()), **shares}, seed)

    parts: dict[Side, list[Sample]] = {side: [] for side in SIDES}
    for sample, group in zip(samples, groups, strict=True):
        parts[sides.get(group, "train")].append(sample)
    if not parts["train"] or not parts["validation"]:
        raise TableError("There are too few patients or slides to both train and validate.")
    method = f"{', then '.join(how)}; {_grouping(samples)}"
    return Split(parts["train"], parts["validation"], parts["test"], method)


def _stated_sides(
    samples: Sequence[Sample], groups: Sequence[str], settings: SplitSettings
) -> dict[str, Side]:
    folds: dict[int | None, Side] = {}
    folds[settings.validation_fold], folds[settings.test_fold] = "validation", "test"
    folds.pop(None, None)
    for fold in folds.keys() - {sample.fold for sample in samples}:
        raise TableError(f"No row is in fold {fold}, which the recipe names for {folds[fold]}.")
    sides: dict[str, Side] = {}
    for sample, group in zip(samples, groups, strict=True):
        by_fold = folds.get(sample.fold, "train") if folds and sample.fold is not None else None
        side = sample.split or by_fold
        if side and sides.setdefault(group, side) != side:
            raise LeakError(f"{sample.origin}: {group} is in both {sides[group]} and {side}.")
    return sides


def _deal(groups: dict[str, list[Sample]], shares: dict[Side, float], seed: int) -> dict[str, Side]:
    """Give each group, the largest first, to the side that most lacks its classes."""
    names = list(groups)
    labels = sorted({str(sample.label) for members in groups.values() for sample in members})
    counts = np.zeros((len(names), len(labels)))
    for row, name in enumerate(names):
        for sample in groups[name]:
            counts[row, labels.index(str(sample.label))] += 1
    counts /= counts.sum(axis=0)
    sides = [side for side, share in shares.items() if share]
    wanted = np.array([shares[side] for side in sides])[:, None]
    held = np.zeros((len(sides), len(labels)))
    dealt: dict[str, Side] = {}
    shuffled = np.random.default_rng(seed).permutation(len(names))
    for row in sorted(shuffled, key=lambda row: -counts[row].max()):
        # The side that would be least full halfway through taking the group.
        side = int(np.argmin((held + counts[row] / 2) / wanted @ counts[row]))
        held[side] += counts[row]
        dealt[names[row]] = sides[side]
    return dealt


def _grouping(samples: Sequence[Sample]) -> str:
    identified = [sample for sample in samples if sample.ids]
    if not identified:
        return "no patient or slide ids, so patients and slides may leak"
    if all(sample.patient for sample in identified):
        return "grouped by patient"
    return "grouped by slide, so patients may leak"
