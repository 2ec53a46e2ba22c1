"""Many small images, laid out as one slide. Where they overlap, the tissue counts once."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import product
from pathlib import Path

import numpy as np

from acinus.errors import SlideError
from acinus.slides.pixels import GLASS, resize
from acinus.slides.plain_image import read_image
from acinus.slides.source import Level
from acinus.units import Rgb

BLOCK_PX = 512
_KEPT_BYTES = 2**27


class StitchedSource:
    format = "tile set"
    mpp: tuple[float, float] | None = None

    def __init__(self, corners: Mapping[Path, tuple[int, int]], size: tuple[int, int]) -> None:
        """Every image has this width and height."""
        left, top = (min(values) for values in zip(*corners.values(), strict=True))
        self.origin, self._size = (left, top), size
        self._in_block: dict[tuple[int, int], list[tuple[Path, int, int]]] = defaultdict(list)
        for file, (x, y) in sorted(corners.items(), key=lambda item: (item[1], item[0].name)):
            x, y = x - left, y - top
            spans = (
                range(start // BLOCK_PX, (start + side - 1) // BLOCK_PX + 1)
                for start, side in zip((x, y), size, strict=True)
            )
            for column, row in product(*spans):
                self._in_block[column, row].append(
                    (file, x - column * BLOCK_PX, y - row * BLOCK_PX)
                )
        extent = (BLOCK_PX * (max(places) + 1) for places in zip(*self._in_block, strict=True))
        level = Level(next(extent), next(extent), BLOCK_PX, BLOCK_PX, reductions=(1, 2, 4, 8))
        self.levels: Sequence[Level] = [level]
        self._image = lru_cache(max(4, _KEPT_BYTES // (3 * size[0] * size[1])))(self._read)

    def decode(self, level: int, column: int, row: int, reduction: int) -> Rgb:
        side, own = BLOCK_PX // reduction, self._in_block.get((column, row), [])
        block = np.full((BLOCK_PX if own else side,) * 2 + (3,), GLASS, np.uint8)
        for file, x, y in own:
            part = self._image(file)[max(0, -y) : BLOCK_PX - y, max(0, -x) : BLOCK_PX - x]
            block[max(0, y) :, max(0, x) :][: part.shape[0], : part.shape[1]] = part
        return resize(block, side, side)

    def close(self) -> None:
        self._image.cache_clear()

    def _read(self, file: Path) -> Rgb:
        try:
            pixels = read_image(file)
        except SlideError as error:
            raise SlideError(f"Its tile {file.name} cannot be used. {error}") from error
        if pixels.shape[1::-1] != self._size:
            raise SlideError(f"Its tile {file.name} has another size than the others.")
        return pixels
