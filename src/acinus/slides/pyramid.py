"""Writing a slide as a pyramidal TIFF that holds pixels and their size, and nothing else."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import tifffile

from acinus.files import replacing
from acinus.slides.pixels import resize
from acinus.units import Rgb

TILE_PX = 512


def write_pyramid(
    path: Path,
    size: tuple[int, int],
    mpp: float,
    square: Callable[[int, int, int], Rgb],
    description: str,
) -> None:
    """`square` gives the pixels from a left, a top and a side. `size` grows to whole tiles."""
    width, height = (-(-side // TILE_PX) * TILE_PX for side in size)
    quarter, small = np.empty((height // 4, width // 4, 3), np.uint8), TILE_PX // 4

    def tiles() -> Iterator[Rgb]:
        for top in range(0, height // 4, small):
            for left in range(0, width // 4, small):
                tile = square(4 * left, 4 * top, TILE_PX)
                quarter[top : top + small, left : left + small] = resize(tile, small, small)
                yield tile

    large = width * height > 2**32
    with replacing(path) as partial, tifffile.TiffWriter(partial, bigtiff=large) as tiff:
        for factor in (1, 4, 16):
            level = width // factor, height // factor
            tiff.write(
                tiles() if factor == 1 else resize(quarter, *level),
                shape=(*level[::-1], 3),
                dtype=np.uint8,
                tile=(TILE_PX, TILE_PX),
                compression="jpeg",
                compressionargs={"level": 88},
                resolution=(1e4 / (mpp * factor),) * 2,
                resolutionunit="CENTIMETER",
                subfiletype=int(factor > 1),
                description=description,
                metadata=None,
                buffersize=2**24,
            )
