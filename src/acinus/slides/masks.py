"""Label masks: images that hold a whole number, or a colour, for each pixel."""

from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from acinus.errors import SlideError
from acinus.slides.discover import signature_of
from acinus.slides.failures import named_failures
from acinus.slides.formats import open_source
from acinus.slides.plain_image import opened_image
from acinus.units import Bytes

MAX_COLOURS = 256
_COLOURS = ("black", "blue", "green", "cyan", "red", "magenta", "yellow", "white")


def read_mask(path: Path, width: int) -> tuple[Bytes, dict[int, list[str]]]:
    """The mask's values, thinned to no less than `width` across, and what each may be called.

    A value is the number in the red or only channel. A colour also goes by its code or name.
    """
    pixels = _thinned(path, width)
    values = np.ascontiguousarray(pixels[..., 0])
    others = pixels[..., 1:]
    if not others.any() or (others == pixels[..., :1]).all():
        present = np.flatnonzero(cv2.calcHist([values], [0], None, [256], [0, 256])).tolist()
        colour = (1, 0, 0) if others.size and not others.any() else (1, 1, 1)
        return values, {n: _names(*(n * own for own in colour)) for n in present}
    packed = cv2.cvtColor(pixels, cv2.COLOR_RGB2RGBA).view(np.uint32)[..., 0]
    if len(colours := np.unique(packed)) > MAX_COLOURS:
        raise SlideError(f"The mask has {len(colours):,} colours: it is a picture, or smoothed.")
    names = [_names(*colour[:3]) for colour in colours.view(np.uint8).reshape(-1, 4).tolist()]
    return np.searchsorted(colours, packed).astype(np.uint8), dict(enumerate(names))


def is_lossy(path: Path) -> bool:
    if signature_of(path) == "tiff":
        return False
    with opened_image(path) as image:
        return image.format == "JPEG"


def _names(red: int, green: int, blue: int) -> list[str]:
    """The one for messages comes first. Green has a red of 0, and must not pass for unmarked."""
    pure = {red, green, blue} <= {0, 255}
    word = [_COLOURS[4 * bool(red) + 2 * bool(green) + bool(blue)]] * pure
    number, code = [str(red)], [f"#{red:02x}{green:02x}{blue:02x}"]
    if green == blue and green in (0, red):
        return [*number, *word, *code]
    return [*word, *code, *number * bool(red)]


def _thinned(path: Path, width: int) -> Bytes:
    """Height × width × channels. Values are never averaged."""
    if is_lossy(path):
        raise SlideError("JPEG blurs a mask's values into others: use a PNG or TIFF mask.")
    if signature_of(path) != "tiff":
        with opened_image(path) as image:
            if image.mode not in ("P", "L"):  # a palette image's values are its indices
                image = image.convert("RGB")
            step = max(1, image.width // width)
            size = image.width // step, max(1, image.height // step)
            return np.atleast_3d(np.asarray(image.resize(size, Image.Resampling.NEAREST)))
    with closing(open_source(path)) as source, named_failures("mask"):
        index = max((i for i, lv in enumerate(source.levels) if lv.width >= width), default=0)
        level = source.levels[index]
        step = max(1, level.width // width)

        def thinned(left: int, top: int) -> Bytes:
            tile = source.decode(index, left // level.tile_width, top // level.tile_height, 1)
            rows = slice(-top % step, min(level.tile_height, level.height - top), step)
            columns = slice(-left % step, min(level.tile_width, level.width - left), step)
            return tile[rows, columns].copy()

        lefts = range(0, level.width, level.tile_width)
        tops = range(0, level.height, level.tile_height)
        return np.vstack([np.hstack([thinned(left, top) for left in lefts]) for top in tops])
