"""Random views of a tile that keep its tissue and change everything else about it."""

import math

import cv2
import numpy as np
from numpy.random import Generator

from acinus.slides.macenko import TARGET_STAINS
from acinus.slides.pixels import DENSITY
from acinus.training.palettes import in_palette
from acinus.training.recipe import Augmentation
from acinus.units import Bytes, Floats, Ints, Rgb

_STAINS = np.vstack([TARGET_STAINS, np.cross(*TARGET_STAINS)])
_STAINS /= np.linalg.norm(_STAINS, axis=1, keepdims=True)
_UNMIX = np.linalg.inv(_STAINS)
STILL = Augmentation(turns=False, stain=0, zoom=0, degrade=0, edges=0)
"""Only the place of the window within a larger image is drawn."""


def augment(
    image: Rgb, size: int, settings: Augmentation, rng: Generator, palette: Floats | None = None
) -> Rgb:
    """With a `palette`, the changes in colour start from that stain and not from the image's."""
    view = _warped(image, _turn(image, size, settings, rng), size)
    return _spoilt(view if palette is None else in_palette(view, palette), settings, rng)


def joined(view: Rgb, other: Rgb, rng: Generator) -> Rgb:
    """`other` takes up to half of the view, on one side."""
    return np.where(
        _from_the_middle(len(view), rng) > rng.uniform(0, 0.35) * len(view), other, view
    )


def augment_pair(
    image: Rgb, labels: Bytes, size: int, settings: Augmentation, rng: Generator, aim: Ints | None
) -> tuple[Rgb, Bytes]:
    """An image with its pixels' labels. The view keeps the row and column `aim` in sight."""
    turn = _turn(image, size, settings, rng, aim)
    view = _spoilt(_warped(image, turn, size), settings.model_copy(update={"edges": 0}), rng)
    return view, _warped(labels, turn, size, nearest=True)


def _spoilt(view: Rgb, settings: Augmentation, rng: Generator) -> Rgb:
    if settings.stain:
        view = _recolour(view, settings.stain, rng)
    if rng.random() < settings.edges:
        view = _cover_one_side(view, rng)
    if rng.random() < settings.degrade:
        # Below zero this sharpens, as some scanners do.
        softness = rng.uniform(-0.8, 1)
        soft = cv2.GaussianBlur(view, (0, 0), rng.uniform(0.5, 1))
        view = cv2.addWeighted(soft, softness, view, 1 - softness, 0)
    if rng.random() < settings.degrade:
        quality = (cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(50, 96)))
        view = cv2.imdecode(cv2.imencode(".jpg", view[..., ::-1], quality)[1], cv2.IMREAD_COLOR_RGB)
    return view


def _turn(
    image: Rgb, size: int, settings: Augmentation, rng: Generator, aim: Ints | None = None
) -> Floats:
    """Half the turns are by right angles. Without zoom, those move pixels and change none."""
    flip, quarters, odd, angle, zoom, *place = rng.random(7).tolist()
    if aim is not None:
        place = (aim / image.shape[:2])[::-1].tolist()
    scale = (1 + settings.zoom) ** (2 * zoom - 1)
    angle = math.pi / 2 * (int(4 * quarters) + (angle - 0.5) * (odd < 0.5)) * settings.turns
    cos, sin, mirror = (
        math.cos(angle) / scale,
        math.sin(angle) / scale,
        1 - 2 * (flip < 0.5) * settings.turns,
    )
    turn = np.array([[cos * mirror, sin, 0], [-sin * mirror, cos, 0]])
    for row, side, share in zip(turn, image.shape[1::-1], place, strict=True):
        corner = round((side - size) / 2 + max(side - size / scale, 0) * (share - 0.5))
        row[2] = corner + (size - 1) / 2 * (1 - row[0] - row[1])
    return turn


def _warped(image: Bytes, turn: Floats, size: int, *, nearest: bool = False) -> Bytes:
    exact = nearest or np.abs(turn - turn.round()).max() < 1e-9
    # Cubic, since linear interpolation would make training tiles softer than a slide's.
    flags = cv2.WARP_INVERSE_MAP | (cv2.INTER_NEAREST if exact else cv2.INTER_CUBIC)
    return cv2.warpAffine(image, turn, (size, size), flags=flags, borderMode=cv2.BORDER_REFLECT)


def _recolour(view: Rgb, strength: float, rng: Generator) -> Rgb:
    """Unmix the two stains, then remix them with other hues and amounts under another lamp."""
    amounts = np.exp(strength * (rng.uniform(-0.6, 0.35) + rng.uniform(-0.4, 0.4, 3)))
    amounts[2] *= rng.uniform(max(0, 1 - strength), 1)  # the rest is mostly the scanner's signature
    stains = np.abs(_STAINS[:2] + rng.normal(0, 0.1 * strength, (2, 3)))
    stains = np.vstack([stains / np.linalg.norm(stains, axis=1, keepdims=True), _STAINS[2]])
    density = cv2.transform(cv2.LUT(view, DENSITY), (_UNMIX * amounts @ stains).T)
    light = cv2.exp(-density)
    colour = 0 if rng.random() < 0.1 * strength else 1 + strength * rng.uniform(-0.35, 0.2)
    lamp = 256 * (1 + strength * (rng.uniform(-0.1, 0.04) + rng.uniform(-0.02, 0.02, (3, 1))))
    mix = lamp * (colour * np.eye(3) + (1 - colour) / 3)
    return cv2.transform(light, mix).clip(0, 255).astype(np.uint8)


def _cover_one_side(view: Rgb, rng: Generator) -> Rgb:
    """Keeps background from standing for a class, and shows the network the edges of cores."""
    size = len(view)
    distance = _from_the_middle(size, rng)
    if rng.random() < 0.1:
        edge, colour = rng.uniform(0.2, 0.5), rng.integers(0, (60, 140, 180))
    else:
        edge, colour = rng.uniform(-0.15, 0.45), np.minimum(rng.integers(230, 270, 1), 255)
    return np.where(distance > edge * size, colour.astype(np.uint8), view)


def _from_the_middle(size: int, rng: Generator) -> Floats:
    """Each pixel's distance along a random direction."""
    angle = rng.uniform(0, 2 * np.pi)
    down, across = np.ogrid[:size, :size]
    return ((across - size / 2) * np.cos(angle) + (down - size / 2) * np.sin(angle))[..., None]
