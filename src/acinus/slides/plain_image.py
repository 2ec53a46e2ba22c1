"""PNG, JPEG and other images that are decoded whole."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import simplejpeg
from PIL import Image, UnidentifiedImageError

from acinus.errors import SlideError
from acinus.slides.failures import named_failures
from acinus.slides.pixels import to_rgb
from acinus.units import Rgb

MAX_WHOLE_PIXELS = 300_000_000
"""The most that is ever decoded in one piece."""

# Pillow warns from this size, and refuses from twice as much.
Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS or 0, MAX_WHOLE_PIXELS)
# What it warns of in a huge or damaged file reaches the user as one named error instead.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", module="PIL.TiffImagePlugin")
_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "WEBP", "JPEG2000")


def refuse_if_too_large_to_decode(width: int, height: int) -> None:
    """A damaged tag can hold bytes in place of a number, and multiplying would repeat them."""
    if int(width) * int(height) > MAX_WHOLE_PIXELS:
        raise SlideError(
            f"The file stores {width:,} × {height:,} px in one piece and the limit is "
            f"{MAX_WHOLE_PIXELS:,} px: save it as a tiled TIFF."
        )


def image_size(path: Path) -> tuple[int, int]:
    """Width and height, from the header alone."""
    with opened_image(path) as image:
        return image.size


def read_image(path: Path) -> Rgb:
    with verified_image(path) as image:
        if image.format == "JPEG" and image.mode == "RGB":
            # Pillow passes over damaged JPEG data in silence; this decoder refuses it.
            return simplejpeg.decode_jpeg(path.read_bytes(), strict=True)
        alpha = image.has_transparency_data
        mode = "RGBA" if alpha else "RGB"
        as_stored = image.mode in (mode, "I;16")
        return to_rgb(np.asarray(image if as_stored else image.convert(mode)), alpha=alpha)


@contextmanager
def verified_image(path: Path) -> Iterator[Image.Image]:
    """Pillow decodes a PNG without looking at its checksums, and damage then changes pixels."""
    with opened_image(path) as image:
        if image.format != "PNG":
            yield image
            return
        image.verify()
    with opened_image(path) as image:
        yield image


@contextmanager
def opened_image(path: Path) -> Iterator[Image.Image]:
    with named_failures("image"):
        try:
            with Image.open(path, formats=_FORMATS) as image:
                refuse_if_too_large_to_decode(*image.size)
                yield image
        except UnidentifiedImageError as error:
            raise SlideError("The file is not a slide or image in a known format.") from error
        except Image.DecompressionBombError as error:
            raise SlideError(f"The image is over the limit of {MAX_WHOLE_PIXELS:,} px.") from error
