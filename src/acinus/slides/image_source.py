"""A PNG or JPEG as a slide of one level and one tile."""

from collections.abc import Sequence
from pathlib import Path

from acinus.slides.plain_image import image_size, read_image
from acinus.slides.source import Level
from acinus.units import Rgb


class ImageSource:
    format = "image"
    origin = (0, 0)

    def __init__(self, path: Path, mpp: tuple[float, float] | None = None) -> None:
        """A PNG's or JPEG's own dots per inch describe a screen or a printer, and are not read."""
        self.mpp = mpp
        size = image_size(path)
        self.levels: Sequence[Level] = [Level(*size, *size)]
        self._path = path
        self._pixels: Rgb | None = None

    def decode(self, level: int, column: int, row: int, reduction: int) -> Rgb:
        if self._pixels is None:
            self._pixels = read_image(self._path)
        return self._pixels

    def close(self) -> None:
        self._pixels = None
