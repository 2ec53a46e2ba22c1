"""From probabilities to foci: what is scored, and what is only a suspicious spot."""

from dataclasses import dataclass

import numpy as np

from acinus.models.patterns_part import MinimumFocus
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
    outlined = scorable & (probabilities[..., 0] <= int(255 * (1 - rule.outline_confidence)))
    foci, gap = Foci(np.zeros(scorable.shape, np.uint8), [], []), rule.merge_um / mpp
    for focus in patches(outlined, gap=gap):
        three, four, five = np.moveaxis(probabilities[focus.box][..., 1:].astype(np.uint16), 2, 0)
        cancer, at_least = three + four + five, {4: four + five, 5: five}
        sure = focus.mask & (cancer >= 255 * rule.confidence)
        # The median pattern, which respects their order where the most likely one would not.
        called = (np.uint8(3) + (2 * at_least[4] > cancer) + (2 * five > cancer)) * focus.mask
        usual = int(np.bincount(called[focus.mask]).argmax())
        if area_mm2(sure, mpp) < rule.area_mm2:
            if area_mm2(focus.mask, mpp) >= rule.spot_area_mm2:
                foci.candidates.append(Candidate(focus, usual, _peak(cancer, focus.mask)))
            continue
        kept = called.copy()
        for higher in range(5, usual, -1):
            confident = sure & (at_least[higher] >= rule.upgrade_confidence * cancer)
            for part in patches(kept >= higher, gap=gap):
                box = part.box
                if area_mm2(part.mask & confident[box], mpp) >= rule.upgrade_area_mm2:
                    continue
                kept[box][part.mask & (kept[box] == higher)] = higher - 1
                if (own := part.mask & (called[box] == higher)).any():
                    peak = _peak(at_least[higher][box], own)
                    foci.candidates.append(Candidate(Patch(box, own).within(focus), higher, peak))
        foci.scored.append(focus)
        foci.patterns[focus.box] += kept
    return foci


def _peak(amounts: Ints, where: Mask) -> float:
    return min(1.0, float(amounts[where].max()) / 255)
