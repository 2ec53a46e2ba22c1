"""The fast path: tiled, striped and OME TIFFs, read straight from their stored tiles."""

import logging
import threading
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, TiffFile, TiffPage

from acinus.errors import SlideError, UnreadableError
from acinus.slides import jpeg
from acinus.slides.pixels import GLASS, to_rgb
from acinus.slides.plain_image import refuse_if_too_large_to_decode
from acinus.slides.source import MIN_TILE_PX, Level
from acinus.slides.tiff_layout import Planes, read_layout
from acinus.slides.tiff_segment import decode_segment
from acinus.units import Floats, Rgb

# What tifffile would log about a damaged file reaches the user as one named error instead.
logging.getLogger("tifffile").addHandler(logging.NullHandler())

MAX_SAMPLES = 100
_ALPHAS = {EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA}


def is_direct(page: TiffPage) -> bool:
    """Whether decoding a page's tiles gives RGB or grey, with no further conversion."""
    if page.photometric == PHOTOMETRIC.YCBCR:
        return page.compression == COMPRESSION.JPEG
    plain = page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.MINISBLACK)
    return plain and page.dtype in (np.uint8, np.uint16)


class TiffSource:
    origin = (0, 0)

    def __init__(self, tiff: TiffFile, blank: int = GLASS) -> None:
        """`blank` is the value of tiles that the file omits."""
        self._tiff = tiff
        self.format = "aperio" if tiff.is_svs else "ome-tiff" if tiff.is_ome else "tiff"
        layout, self.mpp = read_layout(tiff)
        lock = threading.Lock()
        self._stored = [_StoredLevel(tiff, lock, planes, layout[0][0], blank) for planes in layout]
        self.levels: Sequence[Level] = [stored.level for stored in self._stored]
        self._coarser_tile = lru_cache(16)(lambda x, y: self._stored[1].decode(x, y, 1))

    @property
    def gives_aperios_colours(self) -> bool:
        """Every level is JPEG, or the kind of Aperio's JPEG 2000 that holds RGB."""
        return all(stored.jpeg_header or stored.is_rgb_jpeg_2000 for stored in self._stored)

    def decode(self, level: int, column: int, row: int, reduction: int) -> Rgb:
        try:
            if self._stored[level].lacks(column, row) and self._shown_elsewhere(level, column, row):
                raise ValueError("the tile is missing")
            return self._stored[level].decode(column, row, reduction)
        except Exception as error:  # damage can make a decoder raise anything
            raise UnreadableError(str(error)) from error

    def close(self) -> None:
        self._coarser_tile.cache_clear()
        self._tiff.close()

    def _shown_elsewhere(self, level: int, column: int, row: int) -> bool:
        """An omitted tile is glass that was never scanned, unless the next level says otherwise."""
        own = self.levels[level]
        tile = np.multiply((own.tile_width, own.tile_height), own.downsample)
        if level:
            return self._stored[level - 1].holds_any(tile * (column, row), tile)
        if len(self.levels) == 1:
            return False
        coarser = self.levels[1]
        start, size = tile * (column, row) / coarser.downsample, tile / coarser.downsample
        side = coarser.tile_width, coarser.tile_height
        place = ((start + size / 2) // side).astype(int).tolist()
        if self._stored[1].lacks(*place):
            return False
        # Away from the edges, where a neighbour's colour bleeds in.
        left, top = np.maximum(start + size / 8 - np.multiply(place, side), 0).astype(int)
        width, height = np.ceil(size * 0.75).astype(int)
        part = self._coarser_tile(*place)[top : top + height, left : left + width]
        return bool(part.size and np.mean(np.ptp(part, axis=2) > 25) > 0.05)


class _StoredLevel:
    def __init__(
        self, tiff: TiffFile, lock: threading.Lock, planes: Planes, base: Any, blank: int
    ) -> None:
        self._file, self._lock, self._blank = tiff.filehandle, lock, blank
        self._page = page = planes[0].keyframe
        if not is_direct(page):
            raise SlideError("The file's kind of pixels cannot be read: export it as 8-bit RGB.")
        width, height = page.imagewidth, page.imagelength
        strip = width, min(page.rowsperstrip, height)
        self._segment = (page.tilewidth, page.tilelength) if page.is_tiled else strip
        self._strips = 1 if page.is_tiled else -(-MIN_TILE_PX // self._segment[1])
        refuse_if_too_large_to_decode(self._segment[0], self._segment[1] * self._strips)
        if page.samplesperpixel > MAX_SAMPLES:
            raise SlideError(f"The header claims {page.samplesperpixel:,} values a pixel.")
        self._across, self._down = -(-width // self._segment[0]), -(-height // self._segment[1])

        separate = page.planarconfig == PLANARCONFIG.SEPARATE and page.samplesperpixel > 1
        offsets = np.array([plane.dataoffsets for plane in planes], np.int64)
        lengths = np.array([plane.databytecounts for plane in planes], np.int64)
        shape = (len(planes) * (page.samplesperpixel if separate else 1), self._down, self._across)
        if offsets.size != np.prod(shape, dtype=object) or lengths.size != offsets.size:
            raise SlideError(
                f"The header claims {width:,} × {height:,} px, and the file does not hold them."
            )
        if (offsets + lengths).max() > self._file.size:
            raise SlideError("The file is cut short: copy or export it again.")
        self._offsets, self._lengths = offsets.reshape(shape), lengths.reshape(shape)

        self._alpha = bool(_ALPHAS & set(page.extrasamples))
        self.jpeg_header = b""
        interleaved_rgb = shape[0] == 1 and page.samplesperpixel == 3 and page.bitspersample == 8
        if page.compression == COMPRESSION.JPEG and interleaved_rgb:
            ycbcr = page.photometric == PHOTOMETRIC.YCBCR
            self.jpeg_header = jpeg.stream_header(page.jpegtables, ycbcr=ycbcr)
        self.is_rgb_jpeg_2000 = page.compression == COMPRESSION.APERIO_JP2000_RGB
        reducible = self.jpeg_header and page.is_tiled and not any(s % 8 for s in self._segment)
        self.level = Level(
            width,
            height,
            self._segment[0],
            self._segment[1] * self._strips,
            (base.keyframe.imagewidth / width, base.keyframe.imagelength / height),
            jpeg.REDUCTIONS if reducible else (1,),
        )

    def lacks(self, column: int, row: int) -> bool:
        rows = np.s_[row * self._strips : (row + 1) * self._strips]
        return not self._lengths[:, rows, column : column + 1].any()

    def holds_any(self, corner: Floats, size: Floats) -> bool:
        """Whether any tile is stored under a rectangle of slide pixels."""
        segment = np.multiply(self._segment, self.level.downsample)
        left, top = np.rint(corner / segment).astype(int)
        right, bottom = np.rint((corner + size) / segment).astype(int)
        return bool(self._lengths[:, top:bottom, left:right].any())

    def decode(self, column: int, row: int, reduction: int) -> Rgb:
        rows = range(row * self._strips, min((row + 1) * self._strips, self._down))
        parts = [self._decode_segment(column, row, reduction) for row in rows]
        return parts[0] if len(parts) == 1 else np.vstack(parts)

    def _decode_segment(self, column: int, row: int, reduction: int) -> Rgb:
        if not self._lengths[:, row, column].any():  # never scanned
            width, height = (side // reduction for side in self._segment)
            return np.full((height, width, 3), self._blank, np.uint8)
        if self.jpeg_header:
            data = self._bytes(0, row, column)
            return jpeg.decode_tile(self.jpeg_header, data, self._segment, reduction)
        planes = [
            decode_segment(self._page, self._bytes(plane, row, column), row * self._across + column)
            for plane in range(len(self._offsets))
        ]
        return to_rgb(planes[0] if len(planes) == 1 else np.dstack(planes), alpha=self._alpha)

    def _bytes(self, *place: int) -> bytes:
        with self._lock:
            self._file.seek(int(self._offsets[place]))
            return self._file.read(int(self._lengths[place]))
