"""Pen, folds and blur. Each test is narrow, since whatever it takes is left unscored."""

import cv2
import numpy as np

from acinus.slides.colours import Colours
from acinus.slides.macenko import optical_density
from acinus.slides.morphology import grow, patches, shrink, wider_than
from acinus.slides.pixels import resize
from acinus.units import Floats, Mask, Rgb

MIN_MARK_UM = 32
MAX_PEN_WIDTH_UM = 2500
MAX_SHORE_POINTS = 300
FOLD_DARKENING = 1.55
FOLD_WIDTH_UM = (48, 300)
MIN_FOLD_LENGTH_UM = 350
SHARPNESS_MPP = 1.5
MIN_SHARPNESS = 0.47
"""Sharp prostate tiles from three centres score over 0.6, and over 0.5 when enlarged from 3 µm/px.
A Gaussian blur of σ = 4 µm, which merges neighbouring nuclei, gives about 0.43."""


def find_ink(colours: Colours, mpp: float) -> Mask:
    """Colours that no section has: pen, marking ink and the black edges of a scan."""
    saturation, value = colours.saturation, colours.value
    green_or_cyan = colours.hue_between(70, 200) & (saturation > 25)
    blue = colours.hue_between(200, 250) & (saturation > 115)
    black = (value < 35) | ((value < 110) & (saturation < 70))
    # Red and purple pens share their hues with H&E, and differ from it in having no texture.
    even = shrink((saturation > 165) & colours.flat, 32 / mpp)
    any_pen = grow(even, 64 / mpp) & (saturation > 100)
    return wider_than(green_or_cyan | blue | black | any_pen, MIN_MARK_UM / mpp)


def find_other_marks(colours: Colours, stained: Mask, mpp: float) -> Mask:
    """What could be another stain, but on a slide known to be H&E is pen, glue or a shadow."""
    yellow = colours.hue_between(28, 70) & stained
    blue = colours.hue_between(200, 232) & (colours.saturation > 40)
    grey = (colours.saturation < 20) & (colours.value < 200)
    return wider_than(yellow | blue | grey, MIN_MARK_UM / mpp)


def tissue_under(marks: Mask, tissue: Mask, mpp: float) -> Mask:
    """The part of the marks that has tissue against it on opposite sides, as where a stroke
    crosses a core. What a stroke hides of a core's end cannot be known."""
    hidden = np.zeros_like(tissue)
    if not marks.any():
        return hidden
    shore = wider_than(tissue, MIN_MARK_UM / mpp) & ~marks
    for mark in patches(grow(marks, 3)):
        ink, land = marks[mark.box] & mark.mask, shore[mark.box] & mark.mask
        if not land.any():
            continue
        # A straight line from shore to shore that stays in the ink lies over tissue.
        points = np.argwhere(land)[:, ::-1]
        points = points[:: -(-len(points) // MAX_SHORE_POINTS)]
        starts, ends = (points[index] for index in np.triu_indices(len(points), 1))
        near = np.linalg.norm(ends - starts, axis=1) <= MAX_PEN_WIDTH_UM / mpp
        starts, ends = starts[near], ends[near]
        steps = np.linspace(0, 1, 12)[:, None, None]
        across, down = np.rint(starts + steps * (ends - starts)).astype(int).T
        inked = mark.mask[down, across].all(axis=1)
        lines = np.stack([starts[inked], ends[inked]], axis=1).astype(np.int32)
        crossed = cv2.polylines(np.zeros(ink.shape, np.uint8), lines, False, 1, 2)
        hidden[mark.box] |= crossed.view(bool) & ink
    return hidden


def find_folds(rgb: Rgb, piece: Mask, mpp: float) -> Mask:
    """Long bands in which both stains are much denser than in the tissue beside them.

    Crowded nuclei, as in tumour or inflammation, add haematoxylin alone and are not taken.
    """
    folds = np.zeros_like(piece)
    density = optical_density(cv2.blur(rgb, (3, 3))) + 0.06  # glass is zero
    stains = [density[..., 0], density[..., 1] - density[..., 0]]
    dense = piece.copy()
    for stain in stains:
        dense &= stain > FOLD_DARKENING * np.median(stain[piece][::7])
    narrowest, widest = (width / mpp for width in FOLD_WIDTH_UM)
    bands = wider_than(cv2.medianBlur(dense.view(np.uint8), 5).view(bool), narrowest)
    for band in patches(bands, narrowest * MIN_FOLD_LENGTH_UM / mpp):
        length = max(cv2.minAreaRect(cv2.findNonZero(band.mask.view(np.uint8)))[1])
        width = band.mask.sum() / length
        if length < max(MIN_FOLD_LENGTH_UM / mpp, 4 * width) or width > widest:
            continue
        around = tuple(slice(max(0, s.start - 12), s.stop + 12) for s in band.box)
        inside = np.zeros_like(piece)
        inside[band.box] = band.mask
        inside = inside[around]
        beside = grow(inside, 8) & ~grow(inside, 2) & piece[around]
        if beside.any() and all(_darker(stain[around], inside, beside) for stain in stains):
            folds[around] |= grow(inside, 1) & piece[around]
    return folds


def _darker(stain: Floats, inside: Mask, beside: Mask) -> bool:
    return bool(np.median(stain[inside]) > FOLD_DARKENING * np.median(stain[beside]))


def sharpness(tile: Rgb, mpp: float) -> float:
    """Detail of 1.5 to 3 µm against detail of 3 to 6 µm. A ratio, so pale tissue is not blurred."""
    if mpp < SHARPNESS_MPP:
        height, width = (round(side * mpp / SHARPNESS_MPP) for side in tile.shape[:2])
        tile, mpp = resize(tile, width, height), SHARPNESS_MPP
    green = cv2.extractChannel(tile, 1).astype(np.float32)
    fine, middle, coarse = (cv2.GaussianBlur(green, (0, 0), um / mpp) for um in (1.5, 3, 6))
    floor = 0.02 * green.size
    return cv2.norm(fine, middle, cv2.NORM_L1) / (cv2.norm(middle, coarse, cv2.NORM_L1) + floor)
