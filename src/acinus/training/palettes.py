"""Giving one tile the stain of another, without estimating either's stain vectors."""

import cv2
import numpy as np

from acinus.slides.pixels import DENSITY
from acinus.units import Floats, Rgb

_GLASS_DENSITY, _NOISE_VARIANCE = 0.3, 2e-4


def palette_of(image: Rgb) -> Floats:
    """The square root of the second moments of the tissue's optical densities, as 3 × 3."""
    density = DENSITY[image[::3, ::3]].reshape(-1, 3)
    tissue = (density.sum(axis=1) - _GLASS_DENSITY).clip(0, 0.2) + 1e-6
    moments = (density.T * tissue) @ density / tissue.sum() + _NOISE_VARIANCE * np.eye(3)
    values, axes = np.linalg.eigh(moments)
    return axes * np.sqrt(values) @ axes.T


def in_palette(image: Rgb, palette: Floats) -> Rgb:
    """The map is linear in density, so glass stays white."""
    mix = palette @ np.linalg.inv(palette_of(image))
    return cv2.convertScaleAbs(cv2.exp(-cv2.transform(cv2.LUT(image, DENSITY), mix)), alpha=255)
