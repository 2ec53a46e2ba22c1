"""From probabilities to foci: what is scored, and what is only a suspicious spot."""

from dataclasses import dataclass

import numpy as np

from acinus.models.card import MinimumFocus
from acinus.slides.morphology import Patch, patches
from acinus.units import Bytes, Ints, Mask, Mpp, area_mm2


@dataclass(frozen=True)
class Candidate:
    """Tissue that the model took for tumour, or for a higher pattern, in too small an amount."""

    patch: Patch
    pattern: int
    confidence: float


@dataclass(frozen=True)
class Foci:
    patterns: Bytes
    """For each pixel, the pattern that is scored: 3, 4 or 5, and 0 for none."""
    scored: list[Patch]
    candidates: list[Candidate]


def find_foci(probabilities: Bytes, scorable: Mask, mpp: Mpp, rule: MinimumFocus) -> Foci:
    """`probabilities` are height × width × (benign, 3, 4, 5), from 0 to 255."""
    three, four, five = (probabilities[..., channel].astype(np.uint16) for channel in (1, 2, 3))
    cancer = three + four + five
    outlined = scorable & (cancer >= 255 * rule.outline_confidence)
    sure = cancer >= 255 * rule.confidence
    at_least = {4: four + five, 5: five}
    # The median of the three patterns, which respects their order where the most likely would not.
    called = np.uint8(3) + (2 * at_least[4] > cancer) + (2 * five > cancer)
    gap = rule.merge_um / mpp

    def enough(patch: Patch, confident: Mask) -> bool:
        return area_mm2(patch.mask & confident, mpp) >= rule.area_mm2

    patterns, scored, candidates = np.zeros(scorable.shape, np.uint8), [], []
    for focus in patches(outlined, gap=gap):
        box = focus.box
        usual = int(np.bincount(called[box][focus.mask]).argmax())
        if not enough(focus, sure[box]):
            candidates.append(Candidate(focus, usual, _peak(cancer[box], focus)))
            continue
        scored.append(focus)
        kept = np.where(focus.mask, called[box], 0)
        for higher in range(5, usual, -1):
            amount = at_least[higher][box]
            confident = sure[box] & (amount >= rule.upgrade_confidence * cancer[box])
            for part in patches(kept >= higher, gap=gap):
                if enough(part, confident[part.box]):
                    continue
                own = Patch(part.box, part.mask & (called[box][part.box] == higher))
                if own.mask.any():
                    peak = _peak(amount[part.box], own)
                    candidates.append(Candidate(own.within(focus), higher, peak))
                kept[part.box][part.mask & (kept[part.box] == higher)] = higher - 1
        patterns[box][focus.mask] = kept[focus.mask]
    return Foci(patterns, scored, candidates)


def _peak(amounts: Ints, patch: Patch) -> float:
    return min(1.0, float(amounts[patch.mask].max()) / 255)
