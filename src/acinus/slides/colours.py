"""The colours of a slide's overview, measured against its own glass."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from acinus.units import Bytes, Mask, Rgb

FLAT_RANGE = 6
"""Glass and ink vary by less than this among neighbouring pixels; tissue varies by more."""


@dataclass(frozen=True)
class Colours:
    """Channels run from 0 to 255, and glass is white."""

    rgb: Rgb
    hue: Bytes
    saturation: Bytes
    value: Bytes

    @classmethod
    def of(cls, overview: Rgb) -> "Colours":
        rgb = cv2.transform(overview, np.diag(255 / _glass_colour(overview)))
        return cls(rgb, *cv2.split(cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV)))

    def hue_between(self, low: int, high: int) -> Mask:
        """In degrees, going round through red where `low` is the larger."""
        above, below = self.hue >= low // 2, self.hue <= high // 2
        return above & below if low < high else above | below

    @cached_property
    def flat(self) -> Mask:
        return _flat(self.rgb)


def _flat(rgb: Rgb) -> Mask:
    green = cv2.extractChannel(rgb, 1)
    return cv2.morphologyEx(green, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) < FLAT_RANGE


def _glass_colour(overview: Rgb) -> Rgb:
    """The usual colour of what is flat, bright and nearly grey; white if there is little of it.

    Pure white is left out where there is other glass: scanners use it for what they skipped.
    """
    step = max(1, round(np.sqrt(overview[..., 0].size / 50_000)))
    sample = overview[::step, ::step][_flat(overview)[::step, ::step]]
    darkest, brightest = sample.min(axis=1), sample.max(axis=1)
    glass = sample[(darkest > 150) & (brightest - darkest < 40)]
    scanned = glass[glass.min(axis=1) < 254]
    # Pink among pure white is pale tissue.
    scanned = scanned[scanned[:, 1] + 4.0 >= scanned[:, [0, 2]].min(axis=1)]
    for candidates in (scanned, glass):
        if len(candidates) > max(0.1 * len(glass), 0.02 * overview[::step, ::step, 0].size):
            return np.median(candidates, axis=0)
    return np.full(3, 255, np.uint8)
