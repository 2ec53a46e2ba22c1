"""A PNG or JPEG as a slide of one level and one tile."""

from collections.abc import Sequence
from pathlib import Path

from acinus.slides.plain_image import image_size, read_image
from acinus.slides.source import Level
from acinus.units import Rgb


class ImageSource:
    format = "image"
    origin = (0, 0)
    mpp: tuple[float, float] | None = None  # their dots per inch describe a screen or a printer

    def __init__(self, path: Path) -> None:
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
