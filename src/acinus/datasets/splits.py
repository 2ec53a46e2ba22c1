"""Grouped, stratified splits. No patient or slide is ever on two sides."""

from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from itertools import compress

from acinus.datasets.dealing import deal
from acinus.datasets.groups import grouping, groups_of
from acinus.datasets.manifest import Key, Sample, Side
from acinus.datasets.seen import Seen
from acinus.datasets.split_settings import SplitSettings
from acinus.errors import LeakError, TableError, UsageError
from acinus.wording import count

SIDES: tuple[Side, ...] = ("train", "validation", "test")
MIN_GROUPS_TO_VALIDATE = 5
"""A fold with fewer groups to train on gives none of them up for validation."""
LEAKING = "split tile by tile on request: patients and slides LEAK, and every figure is inflated"
PRETRAINED = "--allow-pretrained scores those too, and marks the figures."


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


@dataclass(frozen=True)
class Design:
    """The split of a run's own model and, under cross-validation, that of each fold's."""

    final: Split
    folds: dict[int, Split]

    @property
    def scoring(self) -> list[Split]:
        """The splits whose test sides give the headline figures."""
        return list(self.folds.values()) or [self.final]

    def scoring_folds(self) -> dict[Key, int]:
        return {sample.key: fold for fold, split in self.folds.items() for sample in split.test}


def design_splits(
    samples: Sequence[Sample],
    settings: SplitSettings,
    seed: int = 0,
    seen: Seen | None = None,
    met: Seen | None = None,
) -> Design:
    """`seen` is what the starting model learnt from: it can be trained on, and never scored.

    `met` is the same for an encoder's pretraining, which used no labels.
    """
    pool = _Pool(samples, settings, seed, seen or Seen(), met or Seen())
    return pool.cross_validation(settings.folds) if settings.folds else Design(pool.held_out(), {})


def assign_folds(samples: Sequence[Sample], folds: int, seed: int = 0) -> list[Sample]:
    """The samples, each with the fold that scores it. One that is never scored has none."""
    if not 2 <= folds <= 100:
        raise UsageError(f"There must be 2 to 100 folds, not {folds}.")
    design = design_splits(samples, SplitSettings(folds=folds, validation_share=0), seed)
    fold_of = design.scoring_folds()
    return [replace(sample, fold=fold_of.get(sample.key)) for sample in samples]


class _Pool:
    def __init__(
        self, samples: Sequence[Sample], settings: SplitSettings, seed: int, seen: Seen, met: Seen
    ) -> None:
        self.samples, self.settings, self.seed = samples, settings, seed
        self.stated = settings.official is not False and not settings.by_tile
        if settings.official and not any(sample.split for sample in samples):
            raise TableError("The data has no official split: choose another --split.")
        groups = map(str, range(len(samples))) if settings.by_tile else groups_of(samples)
        self.groups = list(groups)
        self.members: dict[str, list[Sample]] = defaultdict(list)
        for sample, group in zip(samples, self.groups, strict=True):
            self.members[group].append(sample)
        self.seen, self.met = (
            set(compress(self.groups, own.among(samples))) for own in (seen, met)
        )
        self.met -= self.seen
        self.withheld = set() if settings.allow_pretrained else self.met
        # Beside samples that have ids, those without could leak, so they are only ever trained on.
        identified = not settings.by_tile and any(sample.ids for sample in samples)
        self.free = {
            group: members
            for group, members in self.members.items()
            if group not in self.seen
            and group not in self.withheld
            and (not identified or any(s.ids for s in members))
        }

    def held_out(self) -> Split:
        sides = self._stated_sides()
        self._refuse_seen([group for group, side in sides.items() if side != "train"])
        how = ["as stated in the data"] if sides else []
        shares: dict[Side, float] = {} if sides else {"test": self.settings.test_share}
        if "validation" not in sides.values():
            shares["validation"] = self.settings.validation_share
        if any(shares.values()):
            how.append(f"stratified at random with seed {self.seed}")
            if test := shares.get("test"):
                how[-1] = f"{100 - 100 * test:.0f}:{100 * test:.0f}, {how[-1]}"
            sides |= self._dealt(sides, shares)
        split = self._split(sides, ", then ".join(how) or "all for training")
        if not split.train or any(share and not split.sides[s] for s, share in shares.items()):
            raise self._too_few("train, validate and test")
        return split

    def cross_validation(self, wanted: int) -> Design:
        tested: dict[str, Side] = {g: s for g, s in self._stated_sides().items() if s == "test"}
        folds, how = self._folds(wanted, tested)
        self._refuse_seen([*tested, *folds])
        splits = {}
        for fold in sorted(set(folds.values())):
            sides: dict[str, Side] = {g: "test" for g, own in folds.items() if own == fold}
            if len(folds) - len(sides) >= MIN_GROUPS_TO_VALIDATE:
                sides |= self._dealt(sides | tested, {"validation": self.settings.validation_share})
            split = self._split(sides, f"fold {fold} of {how}", without=tested)
            splits[fold] = replace(split, test=[replace(s, fold=fold) for s in split.test])
        return Design(self._split(tested, how), splits)

    def _folds(self, wanted: int, tested: dict[str, Side]) -> tuple[dict[str, int], str]:
        pairs = zip(self.samples, self.groups, strict=True)
        own = [None if group in tested or not self.stated else s.fold for s, group in pairs]
        stated = len(set(own) - {None})
        if stated == wanted:
            return self._one_each(own, "folds "), f"{wanted} folds as stated in the data"
        free = {group: members for group, members in self.free.items() if group not in tested}
        if len(free) < wanted:
            raise self._too_few(f"fill {wanted} folds")
        how = f"{wanted} folds stratified at random with seed {self.seed}"
        if len(free) == wanted:
            how = f"{wanted} folds that each leave one group out"
        how += f", in place of the data's own {stated}" * bool(stated)
        return deal(free, dict.fromkeys(range(wanted), 1.0), self.seed), how

    def _stated_sides(self) -> dict[str, Side]:
        if not self.stated:
            return {}
        folds: dict[int | None, Side] = {}
        folds[self.settings.validation_fold], folds[self.settings.test_fold] = "validation", "test"
        folds.pop(None, None)
        for fold in folds.keys() - {sample.fold for sample in self.samples}:
            raise TableError(f"No row is in fold {fold}, which the recipe names for {folds[fold]}.")
        by_fold = [
            folds.get(s.fold, "train") if folds and s.fold is not None else None
            for s in self.samples
        ]
        return self._one_each(
            [s.split or side for s, side in zip(self.samples, by_fold, strict=True)]
        )

    def _one_each[T](self, places: Sequence[T | None], noun: str = "") -> dict[str, T]:
        """Each group's place, from its samples'."""
        found: dict[str, T] = {}
        for sample, group, place in zip(self.samples, self.groups, places, strict=True):
            if place is not None and found.setdefault(group, place) != place:
                raise LeakError(
                    f"{sample.origin}: {group} is in both {noun}{found[group]} and {place}. Put "
                    "that right, or set the data's own split aside with --split 80:20."
                )
        return found

    def _dealt(self, sides: dict[str, Side], shares: dict[Side, float]) -> dict[str, Side]:
        free = {g: members for g, members in self.free.items() if sides.get(g, "train") == "train"}
        if free and self.withheld:
            # The shares are of all groups, and only the few that pretraining left can fill them.
            more = min(1 + len(self.withheld) / len(free), 1 / (sum(shares.values()) or 1))
            shares = {side: share * more for side, share in shares.items()}
        rest = round(1 - sum(shares.values()), 12) if self.withheld else 1 - sum(shares.values())
        return deal(free, {"train": rest, **shares}, self.seed, complete="test" if rest else None)

    def _split(self, sides: dict[str, Side], how: str, without: Container[str] = ()) -> Split:
        parts: dict[Side, list[Sample]] = {side: [] for side in SIDES}
        for sample, group in zip(self.samples, self.groups, strict=True):
            if group not in without:
                parts[sides.get(group, "train")].append(sample)
        kept = LEAKING if self.settings.by_tile else grouping(self.samples)
        if self.seen:
            how += f"; {count(len(self.seen), 'group')} known to the starting model, never scored"
        if self.withheld:
            how += f"; {count(len(self.met), 'group')} from the encoder's pretraining, never scored"
        elif self.met:
            how += f"; LEAK: {count(len(self.met), 'group')} from the encoder's pretraining may be "
            how += "scored, so the figures are not independent"
        return Split(parts["train"], parts["validation"], parts["test"], f"{how}; {kept}")

    def _refuse_seen(self, scored: Sequence[str]) -> None:
        if leaked := [group for group in scored if group in self.seen]:
            raise LeakError(
                f"{self.members[leaked[0]][0].origin}: {leaked[0]} would be scored, and the "
                "starting model learnt from it. --split 80:20 keeps all that it knows for training."
            )
        if leaked := [group for group in scored if group in self.withheld]:
            raise LeakError(
                f"{self.members[leaked[0]][0].origin}: {leaked[0]} would be scored, and the "
                f"encoder was pretrained on it. --split 80:20 only trains on such. {PRETRAINED}"
            )

    def _too_few(self, job: str) -> TableError:
        known = f", beside {len(self.seen)} that the starting model knows" * bool(self.seen)
        found = f"{count(len(self.free), 'group')}{known}"
        if self.withheld:
            found += f", beside {len(self.met)} that the encoder was pretrained on. {PRETRAINED}"
        return TableError(f"There are too few patients or slides to {job}: {found.rstrip('.')}.")
