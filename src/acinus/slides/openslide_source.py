"""Every format that OpenSlide reads and the fast path does not."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import openslide

from acinus.errors import UnreadableError
from acinus.slides.pixels import to_rgb
from acinus.slides.plain_image import refuse_if_too_large_to_decode
from acinus.slides.source import MIN_TILE_PX, Level
from acinus.units import Rgb

_MAX_TILE_PX = 4096
_CACHE_BYTES = 32 * 2**20


class OpenSlideSource:
    def __init__(self, path: Path) -> None:
        self._path, self._cache = path, openslide.OpenSlideCache(_CACHE_BYTES)
        handle = self._open()
        self._idle = [handle]
        self._properties = dict(handle.properties)
        self.format = self._properties["openslide.vendor"]
        across, down = self._number("mpp-x"), self._number("mpp-y")
        self.mpp = (across, down or across) if across else None
        self.origin = int(self._number("bounds-x")), int(self._number("bounds-y"))
        width = self._number("bounds-width") or handle.dimensions[0]
        height = self._number("bounds-height") or handle.dimensions[1]
        self.levels: Sequence[Level] = [
            Level(
                math.ceil(width / factor),
                math.ceil(height / factor),
                *self._tile_size(index),
                (factor, factor),
            )
            for index, factor in enumerate(handle.level_downsamples)
        ]

    def decode(self, level: int, column: int, row: int, reduction: int) -> Rgb:
        """Each thread borrows a handle: after one bad tile, a handle fails every later read."""
        stored = self.levels[level]
        x = self.origin[0] + round(column * stored.tile_width * stored.downsample[0])
        y = self.origin[1] + round(row * stored.tile_height * stored.downsample[1])
        try:
            try:
                handle = self._idle.pop()
            except IndexError:
                handle = self._open()
            region = handle.read_region((x, y), level, (stored.tile_width, stored.tile_height))
        except openslide.OpenSlideError as error:
            raise UnreadableError(str(error)) from error
        self._idle.append(handle)
        return to_rgb(np.asarray(region), alpha=True)

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def _open(self) -> openslide.OpenSlide:
        handle = openslide.OpenSlide(self._path)
        handle.set_cache(self._cache)
        return handle

    def _number(self, name: str) -> float:
        return float(self._properties.get(f"openslide.{name}", 0))

    def _tile_size(self, level: int) -> tuple[int, int]:
        stored = [
            int(self._number(f"level[{level}].tile-{side}")) or 2 * MIN_TILE_PX
            for side in ("width", "height")
        ]
        refuse_if_too_large_to_decode(*stored)  # OpenSlide aborts where it cannot allocate one
        width, height = (min(_MAX_TILE_PX, side * -(-MIN_TILE_PX // side)) for side in stored)
        return width, height
