"""Checking that a slide is brightfield H&E, by what is stated of it and by its colours."""

import re

import numpy as np

from acinus.errors import StainError
from acinus.slides.colours import Colours
from acinus.slides.morphology import shrink
from acinus.slides.pixels import DENSITY
from acinus.units import Mask, area_mm2

HE_HUES = (258, 18)
"""From haematoxylin's purple, through pink, to the orange of old eosin. Haematoxylin without
eosin lies below, and the brown of an immunostain above."""
MIN_HE_SHARE = 0.4
MIN_EOSIN = 0.08
"""Brown among blue averages to a dull purple, so eosin must also show in the optical density, as
the part that no mixture of haematoxylin and DAB explains. Real H&E has 0.15 to 0.45 of it."""
# Stain vectors of Ruifrok and Johnston (2001).
_NEITHER_DAB_NOR_HAEMATOXYLIN = np.cross([0.27, 0.57, 0.78], [0.65, 0.70, 0.29])
MIN_JUDGED_MM2 = 0.02
_HE_NAME = re.compile(
    r"h([aä]?e?matox[iy]lin\w?)?\W*+(and|und)?\W*+(es?|[eé]osine?)\b", re.IGNORECASE
)


def is_other_stain(stain: str | None) -> bool:
    return bool(stain and not _HE_NAME.match(stain.strip()))


def check_stated_stain(stain: str | None) -> None:
    if is_other_stain(stain):
        raise StainError(
            f"The stain is stated as {stain!r}, and only brightfield H&E is graded: "
            "write H&E if that is what it is."
        )


def check_colours(colours: Colours, stained: Mask, ink: Mask, mpp: float) -> None:
    """Raise StainError unless most of what looks like tissue has the colours of H&E."""
    dark = colours.value < 50
    # Tissue lets some of every colour through. A scan may still have wide black margins.
    lit = (colours.saturation < 200) & (colours.value > 120)
    if dark.mean() > 0.5 and np.count_nonzero(lit) <= 0.5 * np.count_nonzero(colours.value > 15):
        raise StainError(
            "The slide is dark, as in fluorescence or a faulty export: it is not brightfield H&E."
        )
    marked = stained | (colours.value < 235)
    textured = shrink(marked & ~ink, 2) & ~colours.flat
    if area_mm2(textured, mpp) < MIN_JUDGED_MM2:
        return
    places = np.flatnonzero(textured)
    density = DENSITY[colours.rgb.reshape(-1, 3).take(places[:: 1 + len(places) // 200_000], 0)]
    eosin = density @ _NEITHER_DAB_NOR_HAEMATOXYLIN / np.linalg.norm(_NEITHER_DAB_NOR_HAEMATOXYLIN)
    pink = np.mean(eosin > MIN_EOSIN * np.linalg.norm(density, axis=1))
    in_hue = np.mean((stained & colours.hue_between(*HE_HUES))[textured])
    if min(float(pink), float(in_hue)) >= MIN_HE_SHARE:
        return
    if not stained.any():
        raise StainError("The slide is greyscale or unstained: it is not brightfield H&E.")
    raise StainError(
        "The tissue is not pink and purple, so it is not brightfield H&E: is it an immunostain?"
    )
