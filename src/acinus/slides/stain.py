"""Checking that a slide is brightfield H&E, by what is stated of it and by its colours."""

import re

import numpy as np

from acinus.errors import StainError
from acinus.slides.colours import Colours
from acinus.slides.morphology import shrink
from acinus.units import Mask, area_mm2

HE_HUES = (258, 18)
"""From haematoxylin's purple, through pink, to the orange of old eosin. Haematoxylin without
eosin lies below, and the brown of an immunostain above."""
MIN_HE_SHARE = 0.4
MIN_JUDGED_MM2 = 0.02


def check_stated_stain(stain: str | None) -> None:
    letters = re.sub(r"\band\b|\bund\b|[\W_]", "", (stain or "he").casefold())
    if not re.fullmatch(r"(he|hes|h[aä]?e?matox[iy]lin+e?[eé]osine?)", letters):
        raise StainError(f"The stain is stated as {stain!r}, which is not brightfield H&E.")


def check_colours(colours: Colours, stained: Mask, ink: Mask, mpp: float) -> None:
    """Raise StainError unless most of what looks like tissue has the colours of H&E."""
    dark = colours.value < 50
    # Tissue lets some of every colour through. A scan may still have wide black margins.
    lit = (colours.saturation < 200) & (colours.value > 120)
    if dark.mean() > 0.5 and np.count_nonzero(lit) <= 0.5 * np.count_nonzero(colours.value > 15):
        raise StainError("The slide is dark, as in fluorescence: it is not brightfield H&E.")
    marked = stained | (colours.value < 235)
    textured = shrink(marked & ~ink, 2) & ~colours.flat
    if area_mm2(textured, mpp) < MIN_JUDGED_MM2:
        return
    coloured = stained[textured]
    if np.mean(coloured & colours.hue_between(*HE_HUES)[textured]) >= MIN_HE_SHARE:
        return
    if not stained.any():
        raise StainError("The slide is greyscale or unstained: it is not brightfield H&E.")
    raise StainError(
        "The tissue is not pink and purple, so it is not brightfield H&E: is it an immunostain?"
    )
