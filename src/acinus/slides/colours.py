"""The colours of a slide's overview, measured against its own glass."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from acinus.units import Bytes, Floats, Mask, Rgb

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
    def of(cls, overview: Rgb) -> Colours:
        rgb = cv2.transform(overview, np.diag(255 / _glass_colour(overview)))
        return cls(rgb, *cv2.split(cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV)))

    def hue_between(self, low: int, high: int) -> Mask:
        """In degrees, going round through red where `low` is the larger."""
        above, below = self.hue >= low // 2, self.hue <= high // 2
        return above & below if low < high else above | below

    @cached_property
    def grain(self) -> Bytes:
        return _grain(self.rgb)

    @property
    def flat(self) -> Mask:
        return self.grain < FLAT_RANGE


def _grain(rgb: Rgb) -> Bytes:
    """The range of green among each pixel's neighbours."""
    green = cv2.extractChannel(rgb, 1)
    return cv2.morphologyEx(green, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))


def _glass_colour(overview: Rgb) -> Floats:
    """The usual colour of what is flat, bright and nearly grey; white if there is little of it.

    Pure white gives way to other glass, since scanners use it for what they skipped.
    """
    every = (slice(None, None, max(1, round(np.sqrt(overview[..., 0].size / 50_000)))),) * 2
    pixels = overview[every].reshape(-1, 3).astype(float)
    flat = _grain(overview)[every].ravel() < FLAT_RANGE
    planes = np.ascontiguousarray(pixels.T)  # NumPy is slow along a last axis of 3
    darkest, light = planes.min(axis=0), planes.mean(axis=0)
    glass = flat & (darkest > 110) & (planes.max(axis=0) - darkest < 64)
    # Tissue is never brighter than its glass, so whatever is darker than that is a margin.
    grainy = light[~flat & (darkest < 250)]
    glass &= light >= (np.percentile(grainy, 90) - 5 if len(grainy) > 0.002 * len(light) else 0)
    for candidates in (glass & (darkest < 254), glass):
        if candidates.sum() > max(0.1 * glass.sum(), 0.02 * len(pixels)):
            found = pixels[candidates & (light >= np.percentile(light[candidates], 95) - 20)]
            low, colour, high = np.percentile(found, [10, 50, 90], axis=0)
            # Pink is glass only if it is quite even: pale or blurred tissue is not.
            if colour[1] + 3 >= min(colour[0], colour[2]) or (high - low).max() <= 4:
                return colour
    return np.full(3, 255.0)
