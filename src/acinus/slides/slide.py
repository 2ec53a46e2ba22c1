"""An open slide with a known pixel size, read at any scale."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

import numpy as np

from acinus.errors import ScaleError, SlideError, UnreadableError
from acinus.progress import Progress, silent
from acinus.slides.discover import slides_under
from acinus.slides.formats import open_source
from acinus.slides.plain_image import MAX_WHOLE_PIXELS
from acinus.slides.plan import ReadPlan, plan_read
from acinus.slides.reader import Region, read_region, read_regions, read_together
from acinus.slides.scale import HOW_TO_STATE, recorded_mpp, stated_mpp, upsampling
from acinus.slides.source import Source
from acinus.units import Floats, Ints, Mpp, Rgb, SlidePixels, TilePixels

MAX_PIXELS = 100_000_000_000
MAX_SIDE_MM = 160
_BLOCK_DECODED_PX = 1024


class Slide:
    """Coordinates are pixels of the finest level, from the corner of the scanned area.

    That corner is `origin` in OpenSlide's coordinates, and is QuPath's origin too.
    """

    def __init__(self, path: Path, source: Source, mpp: Mpp | None) -> None:
        self.path, self.source = path, source
        self.format, self.origin = source.format, source.origin
        self.width = SlidePixels(source.levels[0].width)
        self.height = SlidePixels(source.levels[0].height)
        size = f"{self.width:,} × {self.height:,} px"
        if self.width * self.height > MAX_PIXELS:
            raise SlideError(f"The slide is {size}, and the limit is {MAX_PIXELS:,} px.")
        self.mpp = mpp or recorded_mpp(source.mpp)
        self.file_mpp: Mpp | None = None
        """What the file records, if that is believable."""
        with suppress(ScaleError):
            self.file_mpp = recorded_mpp(source.mpp)
        if max(self.width, self.height) * self.mpp > MAX_SIDE_MM * 1000:
            raise SlideError(
                f"The slide is {size} at {self.mpp:.4g} µm/px, and the limit is {MAX_SIDE_MM} mm "
                f"a side. If the pixel size is wrong, {HOW_TO_STATE}."
            )

    def read(self, x: int, y: int, width: int, height: int, mpp: float | None = None) -> Rgb:
        """`width` × `height` pixels at `mpp`, from the corner (x, y). Past the edge is glass."""
        region = self.read_region(x, y, width, height, mpp)
        if region.unread is not None:
            raise UnreadableError(f"Part of the region at ({x}, {y}) cannot be decoded.")
        return region.pixels

    def read_region(
        self, x: int, y: int, width: int, height: int, mpp: float | None = None
    ) -> Region:
        """As `read`, but what cannot be decoded is marked and is no error."""
        plan = self._plan(Mpp(mpp or self.mpp), TilePixels(width), TilePixels(height))
        return read_region(self.source, plan, np.array([x, y]))

    def read_tiles(
        self, corners: Floats | Ints, size: TilePixels, mpp: Mpp
    ) -> Iterator[tuple[int, Region]]:
        """Yield (position in `corners`, region) for many squares, in the order that reads best."""
        return read_regions(self.source, self._plan(mpp, size, size), corners)

    def read_together(
        self, reads: Sequence[tuple[Floats | Ints, TilePixels, Mpp]]
    ) -> Iterator[tuple[int, int, Region]]:
        """As `read_tiles` for several sizes or scales in one sweep. Each comes with its read."""
        plans = [(self._plan(mpp, size, size), corners) for corners, size, mpp in reads]
        return read_together(self.source, plans)

    def read_whole(self, mpp: Mpp, progress: Progress = silent) -> Region:
        """The whole slide, in blocks, so that a file without a pyramid takes no more memory."""
        scale = mpp / self.mpp
        width, height = math.ceil(self.width / scale), math.ceil(self.height / scale)
        shrink = scale / self._plan(mpp, TilePixels(1), TilePixels(1)).downsample[0]
        block = TilePixels(max(1, min(int(_BLOCK_DECODED_PX / shrink), max(width, height))))
        corners = np.mgrid[:width:block, :height:block].reshape(2, -1).T
        pixels, unread = np.empty((height, width, 3), np.uint8), np.zeros((height, width), bool)
        for done, (index, region) in enumerate(self.read_tiles(corners * scale, block, mpp), 1):
            left, top = corners[index]
            target = np.s_[top : top + block, left : left + block]
            pixels[target] = region.pixels[: height - top, : width - left]
            if region.unread is not None:
                unread[target] = region.unread[: height - top, : width - left]
            progress("Finding tissue", done, len(corners))
        return Region(pixels, unread if unread.any() else None)

    def close(self) -> None:
        self.source.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _plan(self, mpp: Mpp, width: TilePixels, height: TilePixels) -> ReadPlan:
        if not (mpp > 0 and width > 0 and height > 0):
            raise ValueError("the size and scale of a read must be positive")
        upsampling(self.mpp, mpp)
        plan = plan_read(self.source.levels, self.mpp, mpp, (width, height))
        if math.prod(plan.decoded_size) > MAX_WHOLE_PIXELS:
            raise SlideError(f"One read may decode at most {MAX_WHOLE_PIXELS:,} px: read tiles.")
        return plan


def open_slide(path: str | Path, mpp: float | None = None) -> Slide:
    """Open a slide file, or a folder that holds one slide. `mpp` replaces the file's pixel size."""
    path, stated = Path(path), stated_mpp(mpp)
    source = open_source(_only_slide_in(path) if path.is_dir() else path)
    try:
        return Slide(path, source, stated)
    except SlideError:
        source.close()
        raise


def _only_slide_in(folder: Path) -> Path:
    slides = list(slides_under(folder))
    if len(slides) != 1:
        raise SlideError(f"The folder holds {len(slides)} slides, where one was expected.")
    return slides[0].files[0]
