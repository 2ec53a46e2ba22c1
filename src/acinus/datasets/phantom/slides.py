"""Phantoms as pyramidal TIFF slides."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tifffile

from acinus.datasets.phantom.geometry import Phantom
from acinus.datasets.phantom.painter import Painter
from acinus.files import replacing
from acinus.slides.pixels import resize
from acinus.units import Rgb

TILE_PX = 512
DESCRIPTION = "Acinus phantom: synthetic tissue"


def write_phantom(phantom: Phantom, path: str | Path, mpp: float = 1.0) -> Path:
    """The same phantom and pixel size always give the same file."""
    painter = Painter(phantom, mpp)
    width, height = (-(-side // TILE_PX) * TILE_PX for side in phantom.size_px(mpp))
    quarter, small = np.empty((height // 4, width // 4, 3), np.uint8), TILE_PX // 4

    def tiles() -> Iterator[Rgb]:
        for top in range(0, height // 4, small):
            for left in range(0, width // 4, small):
                tile = painter.square(4 * left, 4 * top, TILE_PX)
                quarter[top : top + small, left : left + small] = resize(tile, small, small)
                yield tile

    with replacing(Path(path)) as partial, tifffile.TiffWriter(partial) as tiff:
        for factor in (1, 4, 16):
            size = width // factor, height // factor
            tiff.write(
                tiles() if factor == 1 else resize(quarter, *size),
                shape=(*size[::-1], 3),
                dtype=np.uint8,
                tile=(TILE_PX, TILE_PX),
                compression="jpeg",
                compressionargs={"level": 88},
                resolution=(1e4 / (mpp * factor),) * 2,
                resolutionunit="CENTIMETER",
                subfiletype=int(factor > 1),
                description=DESCRIPTION,
                metadata=None,
            )
    return Path(path)
