"""Cutting many rectangles out of a slide, decoding each stored tile once, in threads."""

import math
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import cv2
import numpy as np

from acinus.errors import UnreadableError
from acinus.slides.pixels import GLASS, resize
from acinus.slides.plan import ReadPlan, plan_read
from acinus.slides.source import Source
from acinus.threads import THREADS
from acinus.units import Floats, Ints, Mask, Mpp, Rgb, TilePixels

UNREAD_GREY = 128
_PIXELS_TOGETHER, _MOST_TOGETHER = 2**20, 16
"""Regions go to the threads in groups: handing one over takes as long as cutting it."""
_FEW_TILES = 9
"""So few are decoded sooner than threads can be started for them."""


@dataclass(frozen=True)
class Region:
    pixels: Rgb
    unread: Mask | None = None
    """Where the file could not be decoded, if anywhere. Those pixels are grey, never glass."""


_Decoding = dict[tuple[int, int], Future[Region]]
_Wanted = tuple[int, int, list[int], _Decoding]
_Undecoded = tuple["_Cutter", tuple[int, int], Future[Region]]


def read_regions(
    source: Source, plan: ReadPlan, corners: Floats | Ints
) -> Iterator[tuple[int, Region]]:
    """Yield each corner's position in `corners` (x, y in slide pixels) with its region."""
    return ((index, region) for _, index, region in read_together(source, [(plan, corners)]))


def read_together(
    source: Source, reads: Sequence[tuple[ReadPlan, Floats | Ints]]
) -> Iterator[tuple[int, int, Region]]:
    """Yield a read's position in `reads`, a corner's position in that read, and its region.

    The order is one sweep across the slide, so only a band of stored tiles is ever held, and reads
    of one level share them.
    """
    cutters = [_Cutter(source, plan) for plan, _ in reads]
    starts = [cutter.starts(corners) for cutter, (_, corners) in zip(cutters, reads, strict=True)]
    owners = [(read, index) for read, own in enumerate(starts) for index in range(len(own))]
    places = np.concatenate([s * c.plan.downsample for s, c in zip(starts, cutters, strict=True)])
    level = source.levels[reads[0][0].level]
    axis = int(level.width * level.tile_height <= level.height * level.tile_width)
    order = np.lexsort((places[:, 1 - axis], places[:, axis])).tolist()
    bands: dict[tuple[int, int], dict[int, _Decoding]] = defaultdict(lambda: defaultdict(dict))
    waiting: deque[Future[list[tuple[int, int, Region]]]] = deque()
    largest = max(math.prod(plan.decoded_size) for plan, _ in reads)
    together = min(max(1, _PIXELS_TOGETHER // largest), _MOST_TOGETHER)

    def cut(wanted: list[_Wanted]) -> list[tuple[int, int, Region]]:
        # Their tiles were queued earlier, so they are already running or done.
        return [
            (read, index, cutters[read].cut(start, {at: own.result() for at, own in tiles.items()}))
            for read, index, start, tiles in wanted
        ]

    with ThreadPoolExecutor(THREADS) as pool:
        for first in range(0, len(order), together):
            wanted: list[_Wanted] = []
            new: list[_Undecoded] = []
            for read, index in (owners[turn] for turn in order[first : first + together]):
                cutter, start, stored = cutters[read], starts[read][index].tolist(), {}
                band = bands[cutter.plan.level, cutter.plan.reduction]
                for line in [line for line in band if line < start[axis] // cutter.tile[axis]]:
                    del band[line]
                for place in cutter.places(start):
                    if place not in (line_of_tiles := band[place[axis]]):
                        new.append((cutter, place, line_of_tiles.setdefault(place, Future())))
                    stored[place] = line_of_tiles[place]
                wanted.append((read, index, start, stored))
            for part in range(min(THREADS, len(new))):
                pool.submit(_decode, new[part::THREADS])
            waiting.append(pool.submit(cut, wanted))
            if len(waiting) > THREADS:
                yield from waiting.popleft().result()
        while waiting:
            yield from waiting.popleft().result()


def _decode(tiles: list[_Undecoded]) -> None:
    for cutter, place, decoded in tiles:
        try:
            decoded.set_result(cutter.decode(place))
        except BaseException as error:
            decoded.set_exception(error)


def read_region(source: Source, plan: ReadPlan, corner: Ints) -> Region:
    cutter = _Cutter(source, plan)
    start = cutter.starts(corner)[0].tolist()
    if len(cutter.places(start)) > _FEW_TILES:
        return next(read_regions(source, plan, corner))[1]
    return cutter.read(start)


class _Cutter:
    """The geometry of one plan. Pairs are (across, down), in decoded pixels."""

    def __init__(self, source: Source, plan: ReadPlan) -> None:
        self.source, self.plan = source, plan
        level, reduction = source.levels[plan.level], plan.reduction
        self.tile = level.tile_width // reduction, level.tile_height // reduction
        self.extent = -(-level.width // reduction), -(-level.height // reduction)

    def starts(self, corners: Floats | Ints) -> Ints:
        return np.floor(np.reshape(corners, (-1, 2)) / self.plan.downsample + 0.5).astype(np.int64)

    def places(self, start: list[int]) -> list[tuple[int, int]]:
        """Column and row of each stored tile under a rectangle."""
        spans = []
        for axis in (0, 1):
            low = max(0, start[axis])
            high = min(start[axis] + self.plan.decoded_size[axis], self.extent[axis])
            if low >= high:
                return []
            spans.append(range(low // self.tile[axis], (high - 1) // self.tile[axis] + 1))
        return [(column, row) for row in spans[1] for column in spans[0]]

    def decode(self, place: tuple[int, int]) -> Region:
        """A stored tile without its padding."""
        corner = [at * side for at, side in zip(place, self.tile, strict=True)]
        width, height = (min(self.tile[axis], self.extent[axis] - corner[axis]) for axis in (0, 1))
        try:
            pixels = self.source.decode(self.plan.level, *place, self.plan.reduction)
            if pixels.shape[0] >= height and pixels.shape[1] >= width:
                return Region(pixels[:height, :width])
        except UnreadableError:
            pass
        if self.plan.level == 0:
            grey = np.full((height, width, 3), UNREAD_GREY, np.uint8)
            return Region(grey, np.ones((height, width), bool))
        # The finer levels hold the same tissue.
        scale, size = Mpp(self.plan.downsample[0]), (TilePixels(width), TilePixels(height))
        plan = plan_read(self.source.levels[: self.plan.level], Mpp(1), scale, size)
        finer = _Cutter(self.source, plan)
        return finer.read(finer.starts(np.multiply(corner, self.plan.downsample))[0].tolist())

    def read(self, start: list[int]) -> Region:
        return self.cut(start, {place: self.decode(place) for place in self.places(start)})

    def cut(self, start: list[int], stored: Mapping[tuple[int, int], Region]) -> Region:
        width, height = self.plan.decoded_size
        canvas, unread = np.full((height, width, 3), GLASS, np.uint8), None
        for (column, row), tile in stored.items():
            left, top = column * self.tile[0] - start[0], row * self.tile[1] - start[1]
            inside = np.s_[max(0, -top) : height - top, max(0, -left) : width - left]
            part = tile.pixels[inside]
            top, left = max(0, top), max(0, left)
            target = np.s_[top : top + part.shape[0], left : left + part.shape[1]]
            canvas[target] = part
            if tile.unread is not None and tile.unread[inside].any():
                unread = np.zeros((height, width), np.float32) if unread is None else unread
                unread[target] = tile.unread[inside]
        pixels = resize(canvas, *self.plan.size)
        if unread is None:
            return Region(pixels)
        return Region(pixels, cv2.resize(unread, self.plan.size, interpolation=cv2.INTER_AREA) > 0)
