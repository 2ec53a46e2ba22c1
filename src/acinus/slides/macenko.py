"""Macenko stain normalisation: the fit. Networks apply the matrix (see `nets/stain.py`).

Macenko et al., "A method for normalizing histology slides for quantitative analysis", ISBI 2009.
"""

from collections.abc import Iterable

import numpy as np

from acinus.units import LIGHT, Floats, Rgb

MIN_DENSITY = 0.15
MIN_PIXELS = 200
MIN_STAIN_ANGLE = np.radians(2)
MAX_GAIN = 8.0
TARGET_STAINS = np.array([[0.5626, 0.7201, 0.4062], [0.2159, 0.8012, 0.5581]])
"""Optical density of haematoxylin and of eosin in red, green and blue: the customary reference."""
TARGET_STRENGTHS = np.array([1.9705, 1.0308])


def optical_density(pixels: Rgb) -> Floats:
    return -np.log((pixels.astype(np.float32) + 1) / LIGHT)


def fit_macenko(tissue: Iterable[Rgb], kind: str = "macenko") -> Floats:
    """A 3 × 3 matrix M for which `density @ M` is in the target's colours.

    Where the pixels are too few, too pale or of one colour, two stains cannot be told apart,
    and the result is the identity. The kind `macenko-dense` leaves pale pixels out of the stains'
    strengths too, and not only out of their colours.
    """
    unchanged = np.eye(3, dtype=np.float32)
    pooled = np.concatenate([np.empty((0, 3), np.uint8), *(p.reshape(-1, 3) for p in tissue)])
    every = optical_density(pooled).astype(np.float64)
    density = every[(every >= MIN_DENSITY).all(axis=1)]
    if len(density) < MIN_PIXELS:
        return unchanged
    plane = np.linalg.eigh(np.cov(density.T))[1][:, [2, 1]]
    plane[:, 0] *= np.copysign(1, plane[:, 0].sum())
    along, across = (density @ plane).T
    angles = np.percentile(np.arctan2(across, along), [1, 99])
    if np.ptp(angles) < MIN_STAIN_ANGLE:
        return unchanged
    stains = np.column_stack([np.cos(angles), np.sin(angles)]) @ plane.T
    stains = stains[np.argsort(-stains[:, 0])]  # haematoxylin absorbs more red
    unmix = np.linalg.pinv(stains)
    strengths = np.percentile((every if kind == "macenko" else density) @ unmix, 99, axis=0)
    gains = TARGET_STRENGTHS / np.maximum(strengths, TARGET_STRENGTHS / MAX_GAIN)
    return (unmix * gains @ TARGET_STAINS).astype(np.float32)
