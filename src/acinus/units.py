"""Distinct types for quantities that are easy to mix up, and the array types used throughout."""

from typing import NewType

import numpy as np
from numpy.typing import NDArray

Mpp = NewType("Mpp", float)
"""Micrometres per pixel."""

SlidePixels = NewType("SlidePixels", int)
"""Pixels of a slide's finest level."""

TilePixels = NewType("TilePixels", int)
"""Pixels at the scale that was asked for."""

type Rgb = NDArray[np.uint8]
"""Height × width × (red, green, blue)."""

type Bytes = NDArray[np.uint8]
type Mask = NDArray[np.bool_]
type Floats = NDArray[np.floating]
type Ints = NDArray[np.integer]

LIGHT = 240.0
"""The pixel value, plus one, that has an optical density of zero."""


def area_px(mm2: float, mpp: float) -> float:
    return mm2 * (1000 / mpp) ** 2


def area_mm2(mask: Mask, mpp: float) -> float:
    return float(np.count_nonzero(mask) * (mpp / 1000) ** 2)
