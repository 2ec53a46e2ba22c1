"""The one way that decoded pixels become 8-bit RGB at a wanted size.

Embedded ICC profiles and EXIF rotations are ignored, in training and in grading alike.
"""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from acinus.units import Rgb

GLASS = 255
DENSITY = -np.log(np.arange(1, 257, dtype=np.float32) / 256)
"""The optical density of each pixel value, against white."""
SLIGHT_SHRINK = 1.06
"""Up to this, interpolating gives what averaging areas does, in a fifth of the time."""


def to_rgb(pixels: NDArray[Any], *, alpha: bool = False) -> Rgb:
    """Grey or colour, 8 or 16 bits. With `alpha` the last channel lets glass show through."""
    if pixels.dtype == np.uint16:
        pixels = pixels >> 8
    pixels = np.atleast_3d(pixels).astype(np.uint8, copy=False)
    colours = pixels.shape[2] - alpha
    if pixels.shape[2] == 4:  # as OpenSlide gives every tile; NumPy copies these slowly
        rgb = cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB)
    else:
        rgb = pixels[..., :3] if colours >= 3 else pixels[..., :1].repeat(3, axis=2)
        rgb = np.ascontiguousarray(rgb)
    if alpha and pixels[..., -1].min() < 255:
        opacity = pixels[..., -1:].repeat(3, axis=2)
        return GLASS - cv2.multiply(GLASS - rgb, opacity, scale=1 / 255)
    return rgb


def resize(pixels: Rgb, width: int, height: int) -> Rgb:
    if pixels.shape[:2] == (height, width):
        return pixels
    method = cv2.INTER_AREA if width * SLIGHT_SHRINK < pixels.shape[1] else cv2.INTER_LINEAR
    return cv2.resize(pixels, (width, height), interpolation=method)
