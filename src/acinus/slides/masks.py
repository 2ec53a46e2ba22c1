"""Label masks: images whose red or only channel holds a whole number for each pixel."""

from contextlib import closing
from pathlib import Path

import numpy as np
from PIL import Image

from acinus.errors import SlideError
from acinus.slides.discover import signature_of
from acinus.slides.failures import named_failures
from acinus.slides.formats import open_source
from acinus.slides.plain_image import opened_image
from acinus.units import Bytes


def read_mask(path: Path, width: int) -> Bytes:
    """The mask's values, thinned to no less than `width` across. They are never averaged."""
    if signature_of(path) != "tiff":
        with opened_image(path) as image:
            if image.format == "JPEG":
                raise SlideError("JPEG blurs a mask's values into others: use a PNG or TIFF mask.")
            if image.mode not in ("P", "L"):  # a palette image's values are its indices
                image = image.convert("RGB").getchannel("R")
            step = max(1, image.width // width)
            size = image.width // step, max(1, image.height // step)
            return np.asarray(image.resize(size, Image.Resampling.NEAREST))
    with closing(open_source(path)) as source, named_failures("mask"):
        index = max((i for i, lv in enumerate(source.levels) if lv.width >= width), default=0)
        level = source.levels[index]
        step = max(1, level.width // width)

        def thinned(left: int, top: int) -> Bytes:
            tile = source.decode(index, left // level.tile_width, top // level.tile_height, 1)
            rows = slice(-top % step, min(level.tile_height, level.height - top), step)
            columns = slice(-left % step, min(level.tile_width, level.width - left), step)
            return tile[rows, columns, 0].copy()

        lefts = range(0, level.width, level.tile_width)
        tops = range(0, level.height, level.tile_height)
        return np.block([[thinned(left, top) for left in lefts] for top in tops])
