"""What a model has learnt from, recognised without being named."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from acinus.datasets.groups import groups_of, ties_of
from acinus.datasets.manifest import Manifest, Sample
from acinus.models.card import Card


@dataclass(frozen=True)
class Seen:
    ids: frozenset[str] = frozenset()
    files: frozenset[str] = frozenset()
    """Digests of the files' content, which outlast a change of name."""

    @classmethod
    def in_samples(cls, samples: Sequence[Sample]) -> Self:
        names = {name for sample in samples for name in ties_of(sample)}
        files = {digest for s in samples for digest in (s.digest, s.source_digest) if digest}
        return cls(
            frozenset(hashed for name in names for hashed in _hashes(name)), frozenset(files)
        )

    @classmethod
    def by_model(cls, card: Card, manifest: Manifest) -> Self:
        """A card of format 1 lists no files. What lacks ids in one of its own tables is seen."""
        if not (training := card.training):
            return cls()
        files = training.files
        if card.format_version == 1 and set(training.table_hashes) & set(manifest.table_hashes):
            files = {s.digest for s in manifest.samples if s.digest and not s.ids}
        return cls(frozenset(training.seen_ids), frozenset(files))

    def __or__(self, other: Self) -> Self:
        return type(self)(self.ids | other.ids, self.files | other.files)

    def among(self, samples: Sequence[Sample]) -> list[bool]:
        """For each sample, whether anything in its group was seen."""
        if not self.ids and not self.files:
            return [False] * len(samples)
        names = {name for sample in samples for name in ties_of(sample)}
        known = {name for name in names if _hashes(name) & self.ids}
        groups = groups_of(samples)
        met = {
            group
            for sample, group in zip(samples, groups, strict=True)
            if {sample.digest, sample.source_digest} & self.files
            or known.intersection(ties_of(sample))
        }
        return [group in met for group in groups]


def seen_and_met(cards: Iterable[Card], manifest: Manifest) -> tuple[Seen, Seen]:
    """What models learnt from with labels, and what encoders were pretrained on without."""
    seen, met = Seen(), Seen()
    for card in cards:
        own = Seen.by_model(card, manifest)
        seen, met = (seen, met | own) if card.encoder else (seen | own, met)
    return seen, met


def _hashes(name: str) -> set[str]:
    spellings = (text.encode(errors="surrogateescape") for text in (name, name.casefold()))
    return {hashlib.sha256(spelling).hexdigest()[:16] for spelling in spellings}
