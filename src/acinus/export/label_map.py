"""The scored pattern map as an image, in which each pixel holds one class's number."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from acinus.analysis.result import Analysis, SlideFacts
from acinus.export.outlines import outlines_of
from acinus.export.style import STYLES, Style
from acinus.units import Bytes

COARSEST_MPP = 4
"""Half the pixel of the map that was outlined."""
MAX_PIXELS = 64_000_000
_NOT_SCORED = 8
_VALUES = {"tissue": 1, "spot": 7, "gleason3": 3, "gleason4": 4, "gleason5": 5, "cribriform": 6}
"""In the order of painting. A spot inside a focus so shows as the pattern that it was scored as."""
LEGEND = {value: STYLES[kind] for kind, value in sorted(_VALUES.items(), key=lambda own: own[1])}
LEGEND[_NOT_SCORED] = Style("Not scored", STYLES["blur"].colour)
_VALUES |= dict.fromkeys(("pen", "fold", "blur", "unread"), _NOT_SCORED)
_FRACTION_BITS = 4


@dataclass(frozen=True, eq=False)
class LabelMap:
    values: Bytes
    """From the corner of the scanned area. 0 is glass."""
    factor: int
    """Slide pixels per pixel: a power of two."""


def label_map(analysis: Analysis, slide: SlideFacts) -> LabelMap:
    fine = math.floor(math.log2(COARSEST_MPP / slide.mpp))
    small = math.ceil(math.log2(slide.width * slide.height / MAX_PIXELS) / 2)
    factor = 2 ** max(0, fine, small)
    values = np.zeros((-(-slide.height // factor), -(-slide.width // factor)), np.uint8)
    outlines = outlines_of(analysis)
    for kind, value in _VALUES.items():
        for rings in (rings for own in outlines if own.kind == kind for rings in own.polygons):
            # OpenCV counts from a pixel's centre, and an analysis from its corner.
            scaled = ((np.array(ring) / factor - 0.5) * 2**_FRACTION_BITS for ring in rings)
            points = [np.rint(ring).astype(np.int32) for ring in scaled]
            cv2.fillPoly(values, points, value, shift=_FRACTION_BITS)
    return LabelMap(values, factor)
