"""Pen, ink and the edges of a scan, and the tissue that lies under them."""

import cv2
import numpy as np

from acinus.slides.colours import Colours
from acinus.slides.morphology import bridge, grow, patches, shrink, touching, wider_than
from acinus.units import Mask

MIN_MARK_UM = 32
MAX_PEN_WIDTH_UM = 2500
MAX_SHORE_POINTS = 300


def find_ink(colours: Colours, mpp: float) -> Mask:
    """Colours that no section has: pen, marking ink and the black edges of a scan."""
    saturation, value = colours.saturation, colours.value
    green_or_cyan = colours.hue_between(70, 200) & (saturation > 25)
    blue = colours.hue_between(200, 250) & (saturation > 115)
    black = (value < 35) | ((value < 110) & (saturation < 70))
    # Red and purple pens share their hues with H&E, and differ from it in having no texture.
    even = shrink((saturation > 165) & colours.flat, 32 / mpp)
    any_pen = grow(even, 64 / mpp) & (saturation > 100)
    # A streaky stroke is followed from where it is fairly even, if its hue is not eosin's.
    vivid = colours.hue_between(348, 290) & (saturation > 140)
    smooth = shrink(vivid & (colours.grain < 16), 32 / mpp)
    if smooth.any():
        any_pen |= touching(wider_than(vivid, 100 / mpp), smooth)
    return wider_than(green_or_cyan | blue | black | any_pen, MIN_MARK_UM / mpp)


def find_other_marks(colours: Colours, stained: Mask, mpp: float) -> Mask:
    """What could be another stain, but on a slide known to be H&E is pen, glue or a shadow."""
    yellow = colours.hue_between(28, 70) & stained
    blue = colours.hue_between(200, 232) & (colours.saturation > 40)
    grey = (colours.saturation < 20) & (colours.value < 200)
    return wider_than(yellow | blue | grey, MIN_MARK_UM / mpp)


def tissue_under(marks: Mask, tissue: Mask, colours: Colours, mpp: float) -> Mask:
    """Where a mark crosses tissue, or tissue shows through it.

    What an opaque stroke hides of a core's end cannot be known.
    """
    hidden = np.zeros_like(tissue)
    if not marks.any():
        return hidden
    beside = wider_than(tissue, MIN_MARK_UM / mpp) & ~marks
    grained = colours.grain > np.maximum(12, colours.rgb[..., 1] // 6)
    for mark in patches(grow(marks, 3)):
        ink, shore = marks[mark.box] & mark.mask, beside[mark.box] & mark.mask
        if shore.any():
            crossing = _between(shore, mark.mask, MAX_PEN_WIDTH_UM / mpp)
            hidden[mark.box] |= ink & (crossing | _showing(grained[mark.box], ink, shore))
    return hidden


def _between(shore: Mask, mark: Mask, reach: float) -> Mask:
    """The straight lines from shore to shore that stay within the mark."""
    points = np.argwhere(shore)[:, ::-1]
    points = points[:: -(-len(points) // MAX_SHORE_POINTS)]
    starts, ends = (points[index] for index in np.triu_indices(len(points), 1))
    near = np.linalg.norm(ends - starts, axis=1) <= reach
    starts, ends = starts[near], ends[near]
    across, down = np.rint(starts + np.linspace(0, 1, 12)[:, None, None] * (ends - starts)).T
    within = mark[down.astype(int), across.astype(int)].all(axis=1)
    lines = np.stack([starts[within], ends[within]], axis=1).astype(np.int32)
    return cv2.polylines(np.zeros(mark.shape, np.uint8), lines, False, 1, 2).view(bool)


def _showing(grained: Mask, ink: Mask, shore: Mask) -> Mask:
    """Ink with the grain of tissue, where it joins visible tissue."""
    grainy = wider_than(bridge(grained, 4) & shrink(ink, 5), 10)
    return touching(grow(grainy, 7), shore) & (grow(grainy, 1) | grow(shore, 7))
