"""Choosing a reader by what a file holds, whatever it is called."""

from contextlib import ExitStack, closing, suppress
from pathlib import Path

import openslide
import tifffile

from acinus.errors import SlideError
from acinus.slides.discover import signature_of
from acinus.slides.failures import named_failures
from acinus.slides.image_source import ImageSource
from acinus.slides.openslide_source import OpenSlideSource
from acinus.slides.source import Source
from acinus.slides.tiff_layout import read_layout
from acinus.slides.tiff_source import TiffSource, is_direct

_PLAIN_SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".bmp", ".webp"})
_LARGEST_IMAGE_PIXELS = 100_000_000
_LARGEST_PYRAMID_SIDE_PX = 4096


def is_whole_slide(path: Path) -> bool:
    """A large pyramid or a huge TIFF, as opposed to a picture that one label can describe."""
    if path.suffix.lower() in _PLAIN_SUFFIXES:
        return False
    with suppress(SlideError), closing(open_source(path)) as source:
        finest = source.levels[0]
        huge = finest.width * finest.height > _LARGEST_IMAGE_PIXELS
        scanned = len(source.levels) > 1 or isinstance(source, OpenSlideSource)
        return huge or (scanned and max(finest.width, finest.height) > _LARGEST_PYRAMID_SIDE_PX)
    return False


def is_flat_image(path: Path) -> bool:
    """A picture of one level, such as a tile of a tile set."""
    if path.suffix.lower() in _PLAIN_SUFFIXES:
        return True
    with suppress(SlideError), closing(open_source(path)) as source:
        return len(source.levels) == 1 and not is_whole_slide(path)
    return False


def open_source(path: Path) -> Source:
    with named_failures("file"):
        if path.stat().st_size == 0:
            raise SlideError("The file is empty.")
        return _choose_source(path)


def _choose_source(path: Path) -> Source:
    vendor = openslide.OpenSlide.detect_format(path)
    if vendor not in (None, "aperio", "generic-tiff"):
        return OpenSlideSource(path)
    if signature_of(path) != "tiff":
        return ImageSource(path)
    with ExitStack() as cleanup:
        tiff = cleanup.enter_context(tifffile.TiffFile(path))
        if tiff.pages and not is_direct(tiff.pages.first):  # palette, CMYK, plain YCbCr
            _, mpp = read_layout(tiff)
            return OpenSlideSource(path) if vendor else ImageSource(path, mpp)
        source = TiffSource(tiff)
        if vendor == "aperio" and not source.gives_aperios_colours:
            return OpenSlideSource(path)
        cleanup.pop_all()
        return source
