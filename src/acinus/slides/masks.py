"""Label masks: images that hold a whole number, or a colour, for each pixel."""

import math
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import Image

from acinus.errors import SlideError
from acinus.slides.discover import signature_of
from acinus.slides.failures import named_failures
from acinus.slides.plain_image import opened_image, refuse_if_too_large_to_decode, verified_image
from acinus.slides.slide import MAX_PIXELS
from acinus.slides.tiff_segment import decode_segment
from acinus.slides.tiff_source import TiffSource, is_direct
from acinus.units import Bytes

MAX_VALUES = 256
MAX_KEPT_PIXELS = 2**29
_COLOURS = ("black", "blue", "green", "cyan", "red", "magenta", "yellow", "white")
Names = dict[int, list[str]]


def read_mask(path: Path, width: int) -> tuple[Bytes, Names]:
    """The mask's values, thinned to no less than `width` across, and what each may be called.

    A mask of grey or of red alone holds numbers. In any other, a colour goes by its name or code.
    """
    if is_lossy(path):
        raise SlideError("JPEG blurs a mask's values into others: use PNG or a lossless TIFF.")
    if signature_of(path) == "tiff":
        with named_failures("mask"), tifffile.TiffFile(path) as tiff:
            page = tiff.pages.first
            if page.dtype not in (np.uint8, bool):
                return _numbers(_deep_tiff(tiff, width))
            if is_direct(page) and not page.extrasamples:
                return _of_pixels(_thinned_tiff(TiffSource(tiff, blank=0), width))
    with verified_image(path) as image:
        step = max(1, image.width // width)
        size = image.width // step, max(1, image.height // step)
        small = image.resize(size, Image.Resampling.NEAREST)
    if small.mode in ("P", "1"):  # its values are its indices, which have colours too
        values, names = _numbers(np.asarray(small).astype(np.uint8))
        palette = np.reshape(small.getpalette() or [0] * 3 + [255] * 3, (-1, 3)).tolist()
        white = {1: ["255"]} if small.mode == "1" else {}
        return values, {n: [str(n), *_colour(*palette[n]), *white.get(n, [])] for n in names}
    if small.mode[0] in "IF":
        return _numbers(np.asarray(small))
    pixels = np.asarray(small.convert("RGBA"))
    shown = pixels[..., 3] > 0
    if not shown.all() and not pixels[shown, :3].any(axis=1).all():
        raise SlideError(f"{path.name} marks in black on a transparent ground: give it a colour.")
    return _of_pixels(pixels[..., :3] * shown[..., None])


def is_lossy(path: Path) -> bool:
    if signature_of(path) == "tiff":
        with named_failures("mask"), tifffile.TiffFile(path) as tiff:
            return tiff.pages.first.compression == tifffile.COMPRESSION.JPEG
    with opened_image(path) as image:
        return image.format == "JPEG"


def _of_pixels(pixels: Bytes) -> tuple[Bytes, Names]:
    red_alone = not pixels[..., 1:].any()
    if red_alone or (pixels[..., 1:] == pixels[..., :1]).all():
        values, names = _numbers(np.ascontiguousarray(pixels[..., 0]))
        return values, {n: [str(n), *_colour(n, *[0 if red_alone else n] * 2)] for n in names}
    packed = cv2.cvtColor(pixels, cv2.COLOR_RGB2RGBA).view(np.uint32)[..., 0]
    values, found = _indexed(packed)
    colours = found.view(np.uint8).reshape(-1, 4)[:, :3].tolist()
    return values, {n: ["0"] * (not any(own)) + _colour(*own) for n, own in enumerate(colours)}


def _numbers(values: NDArray[Any]) -> tuple[Bytes, Names]:
    """Numbers that fit a byte stay as they are."""
    if values.dtype != np.uint8:
        indices, found = _indexed(values)
        if (found != found.round()).any():
            raise SlideError("The mask holds fractions, and must hold whole numbers.")
        if found[0] < 0 or found[-1] > 255:
            return indices, {index: [str(int(own))] for index, own in enumerate(found)}
        values = values.astype(np.uint8)
    present = np.flatnonzero(cv2.calcHist([values], [0], None, [256], [0, 256])).tolist()
    return values, {value: [str(value)] for value in present}


def _indexed(values: NDArray[Any]) -> tuple[Bytes, NDArray[Any]]:
    if len(found := np.unique(values)) > MAX_VALUES:
        raise SlideError(f"The mask has {len(found):,} values: it is a picture, or smoothed.")
    return np.searchsorted(found, values).astype(np.uint8), found


def _colour(red: int, green: int, blue: int) -> list[str]:
    pure = {red, green, blue} <= {0, 255}
    word = _COLOURS[4 * bool(red) + 2 * bool(green) + bool(blue)]
    return [*[word] * pure, f"#{red:02x}{green:02x}{blue:02x}"]


def _deep_tiff(tiff: tifffile.TiffFile, width: int) -> NDArray[Any]:
    """The slide reader would keep only the high byte of each value."""
    pages = [level.keyframe for level in tiff.series[0].levels]
    page = next((own for own in reversed(pages) if own.imagewidth >= width), pages[0])
    refuse_if_too_large_to_decode(page.imagewidth, page.imagelength)
    if len(page.dataoffsets) != math.prod(page.chunked):  # tifffile would fill in zeros
        raise ValueError("it holds fewer pixels than its header claims")
    if page.samplesperpixel > 1:
        raise SlideError("A mask of several channels must have 8 bits in each.")
    for index, (start, length) in enumerate(
        zip(page.dataoffsets, page.databytecounts, strict=True)
    ):
        if length:  # `asarray` would pad one that is cut short
            tiff.filehandle.seek(start)
            decode_segment(page, tiff.filehandle.read(length), index)
    step = max(1, page.imagewidth // width)
    return page.asarray()[::step, ::step]


def _thinned_tiff(source: TiffSource, width: int) -> Bytes:
    """One stored tile at a time. Values are never averaged."""
    index = max((i for i, lv in enumerate(source.levels) if lv.width >= width), default=0)
    level = source.levels[index]
    step = max(1, level.width // width)
    if level.width * level.height > min(MAX_PIXELS, MAX_KEPT_PIXELS * step**2):
        raise SlideError(f"The mask claims {level.width:,} × {level.height:,} px: it is too large.")

    def thinned(left: int, top: int) -> Bytes:
        tile = source.decode(index, left // level.tile_width, top // level.tile_height, 1)
        rows = slice(-top % step, min(level.tile_height, level.height - top), step)
        columns = slice(-left % step, min(level.tile_width, level.width - left), step)
        return tile[rows, columns].copy()

    lefts = range(0, level.width, level.tile_width)
    tops = range(0, level.height, level.tile_height)
    return np.vstack([np.hstack([thinned(left, top) for left in lefts]) for top in tops])
