"""Folds and blur. Each test is narrow, since whatever it takes is left unscored."""

from itertools import pairwise

import cv2
import numpy as np

from acinus.slides.morphology import grow, patches, wider_than
from acinus.slides.pixels import DENSITY, resize
from acinus.units import Floats, Mask, Rgb

FOLD_DARKENING = 1.55
FOLD_WIDTH_UM = (48, 300)
MIN_FOLD_LENGTH_UM = 350
SHARPNESS_MPP = 1.5
MIN_SHARPNESS = 0.47
"""Sharp prostate tiles from three centres score over 0.6, and over 0.5 when enlarged from 3 µm/px.
A Gaussian blur of σ = 4 µm, which merges neighbouring nuclei, gives about 0.43."""
SOFT_SHARPNESS = 0.7
"""A slide whose median is under this, as at σ = 2 µm, is scored but asks for review."""
MIN_COARSE_SHARPNESS = 0.42
MIN_CONTRAST = 0.011


def find_folds(rgb: Rgb, piece: Mask, mpp: float) -> Mask:
    """Long bands in which both stains are much denser than in the tissue beside them.

    Crowded nuclei, as in tumour or inflammation, add haematoxylin alone and are not taken.
    """
    folds = np.zeros_like(piece)
    # Haematoxylin absorbs red and green alike, and eosin mostly green.
    red, green = (cv2.LUT(cv2.blur(cv2.extractChannel(rgb, c), (3, 3)), DENSITY) for c in (0, 1))
    stains = [red, green - red]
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
        inside = np.zeros_like(piece[around])
        top, left = (own.start - wide.start for own, wide in zip(band.box, around, strict=True))
        inside[top : top + band.mask.shape[0], left : left + band.mask.shape[1]] = band.mask
        beside = grow(inside, 8) & ~grow(inside, 2) & piece[around]
        if beside.any() and all(_darker(stain[around], inside, beside) for stain in stains):
            folds[around] |= grow(inside, 1) & piece[around]
    return folds


def _darker(stain: Floats, inside: Mask, beside: Mask) -> bool:
    return bool(np.median(stain[inside]) > FOLD_DARKENING * np.median(stain[beside]))


def laplacian_variance(tile: Rgb) -> float:
    """The usual measure of focus, and the artefact gate's. It falls with the contrast too."""
    edges = cv2.Laplacian(cv2.cvtColor(tile, cv2.COLOR_RGB2GRAY), cv2.CV_16S)
    return float(cv2.meanStdDev(edges)[1].item() ** 2)


def sharpness(tile: Rgb, mpp: float) -> float:
    """Detail of 1.5 to 3 µm against detail of 3 to 6 µm. A ratio, so pale tissue is not blurred."""
    if mpp < SHARPNESS_MPP:
        height, width = (round(side * mpp / SHARPNESS_MPP) for side in tile.shape[:2])
        tile, mpp = resize(tile, width, height), SHARPNESS_MPP
    green = cv2.extractChannel(tile, 1).astype(np.float32)
    smoothed = [cv2.GaussianBlur(green, (0, 0), um / mpp) for um in (1.5, 3, 6, 12)]
    fine, middle, coarse = (cv2.norm(a, b, cv2.NORM_L1) for a, b in pairwise(smoothed))
    stain = (float(green.max(initial=245)) - float(green.mean())) * green.size
    # Under heavy blur the finest detail is the camera's noise, which would pass for sharpness.
    if middle <= MIN_CONTRAST * stain or middle < MIN_COARSE_SHARPNESS * coarse:
        return 0.0
    return fine / middle
