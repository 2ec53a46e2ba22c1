"""Where the tissue is, which of it cannot be scored, and the pieces that it forms."""

import math
from dataclasses import dataclass
from enum import IntEnum

import cv2
import numpy as np

from acinus.progress import Progress, silent
from acinus.slides.colours import Colours
from acinus.slides.morphology import Patch, bridge, fill_holes, grow, patches, wider_than
from acinus.slides.pen import find_ink, find_other_marks, tissue_under
from acinus.slides.pixels import resize
from acinus.slides.quality import find_folds
from acinus.slides.slide import Slide
from acinus.slides.stain import check_colours
from acinus.units import Bytes, Mask, Mpp, Rgb, area_px

MAP_MPP = 8.0
MAX_MAP_PIXELS = 16_000_000
MAX_PICTURE_SIDE_PX = 3000
SATURATION_RANGE = (8, 12)
"""Otsu's threshold is held within this. Left free, it rises above pale tissue when a dark core
lies beside it, and sinks into the noise of a blank slide."""
MIN_PIECE_MM2 = 0.02
MAX_LUMEN_MM2 = 0.05
MAX_CRACK_UM = 60


class Kind(IntEnum):
    GLASS = 0
    MARK = 1
    """Pen, ink or an edge of the scan, on glass."""
    BLACK = 2
    """No light at all: never scanned, or lost. All later kinds are tissue."""
    TISSUE = 3
    PEN = 4
    FOLD = 5
    BLUR = 6
    UNREAD = 7


EXCLUDED = (Kind.PEN, Kind.FOLD, Kind.BLUR, Kind.UNREAD)


@dataclass(frozen=True)
class TissueMap:
    kinds: Bytes
    """A `Kind` for each pixel."""
    mpp: Mpp
    downsample: float
    """Slide pixels per pixel of the map."""
    pieces: list[Patch]
    """In the order in which they start from the top, with cracks closed."""


@dataclass(frozen=True)
class Overview:
    """A picture of the whole slide."""

    pixels: Rgb
    mpp: Mpp
    zoom: int
    """Its pixels per pixel of the tissue map."""
    unread: Mask | None


def read_overview(slide: Slide, progress: Progress = silent) -> Overview:
    """One read serves both the tissue map and, for small slides finer, the overlay."""
    map_mpp = max(MAP_MPP, slide.mpp * math.sqrt(slide.width * slide.height / MAX_MAP_PIXELS))
    finest = max(slide.mpp, max(slide.width, slide.height) * slide.mpp / MAX_PICTURE_SIDE_PX)
    zoom = next((zoom for zoom in (4, 2) if map_mpp / zoom >= finest), 1)
    whole = slide.read_whole(Mpp(map_mpp / zoom), progress)
    return Overview(whole.pixels, Mpp(map_mpp / zoom), zoom, whole.unread)


def find_tissue(slide: Slide, overview: Overview | None = None) -> TissueMap:
    """Raises StainError where the slide is not brightfield H&E."""
    overview = overview or read_overview(slide)
    mpp = Mpp(overview.mpp * overview.zoom)
    pixels, unread = _at_map_scale(overview)
    smallest_piece = area_px(MIN_PIECE_MM2, mpp)

    colours = Colours.of(pixels)
    stained = _stained(colours) & ~unread
    ink = find_ink(colours, mpp) & ~unread
    check_colours(colours, stained, ink | unread, mpp)
    marks = grow(ink | find_other_marks(colours, stained, mpp), 2) & ~unread
    # What could not be decoded may be anything, so it counts as tissue.
    tissue = (stained & ~marks) | unread
    tissue = cv2.medianBlur(bridge(tissue, 2).view(np.uint8), 3).view(bool)
    under_pen = tissue_under(marks, tissue, colours, mpp)

    kinds = marks.astype(np.uint8) * np.uint8(Kind.MARK)
    kinds[marks & (colours.value <= 2)] = Kind.BLACK
    pieces = []
    joined = bridge(tissue | under_pen, MAX_CRACK_UM / mpp)
    for piece in patches(joined, smallest_piece):
        box = piece.box
        solid = fill_holes(piece.mask & (tissue[box] | under_pen[box]), area_px(MAX_LUMEN_MM2, mpp))
        if np.count_nonzero(solid) < smallest_piece:
            continue
        kinds[box][solid] = Kind.TISSUE
        kinds[box][find_folds(colours.rgb[box], solid, mpp)] = Kind.FOLD
        kinds[box][solid & marks[box]] = Kind.PEN
        kinds[box][solid & unread[box]] = Kind.UNREAD
        pieces.append(Patch(box, piece.mask | solid))
    pieces.sort(key=lambda piece: piece.corner[::-1])
    return TissueMap(kinds, mpp, mpp / slide.mpp, pieces)


def _at_map_scale(overview: Overview) -> tuple[Rgb, Mask]:
    zoom, (height, width) = overview.zoom, overview.pixels.shape[:2]
    margins = (0, -height % zoom, 0, -width % zoom, cv2.BORDER_REPLICATE)
    size = -(-width // zoom), -(-height // zoom)
    pixels = resize(cv2.copyMakeBorder(overview.pixels, *margins), *size)
    if overview.unread is None:
        return pixels, np.zeros(pixels.shape[:2], bool)
    return pixels, resize(cv2.copyMakeBorder(overview.unread * np.uint8(255), *margins), *size) > 0


def _stained(colours: Colours) -> Mask:
    otsu, _ = cv2.threshold(colours.saturation, 0, 255, cv2.THRESH_BINARY | cv2.THRESH_OTSU)
    stained = colours.saturation > int(np.clip(otsu, *SATURATION_RANGE))
    # Paler still, tissue is told from tinted glass by its grain, and from dirt by being pink.
    red, green, blue = cv2.split(cv2.blur(colours.rgb, (5, 5)))
    pink = cv2.subtract(cv2.addWeighted(red, 0.5, blue, 0.5, 0), green) >= 2
    faint = pink & (cv2.blur(colours.grain, (5, 5)) >= 3) & ~grow(colours.saturation > 40, 4)
    return stained | wider_than(faint, 10)
