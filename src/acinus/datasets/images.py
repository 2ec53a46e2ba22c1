"""A manifest's pixels, at the scale that a network wants."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from acinus.datasets.manifest import Key, Sample, Square
from acinus.datasets.slide_labels import TileRule, Tiling
from acinus.datasets.tiling import squares_in
from acinus.errors import ScaleError, SlideError, UnreadableError
from acinus.models.patterns_part import Network
from acinus.slides.formats import is_whole_slide
from acinus.slides.macenko import fit_macenko
from acinus.slides.pixels import resize
from acinus.slides.plain_image import read_image
from acinus.slides.scale import HOW_TO_STATE, upsampling
from acinus.slides.slide import Slide, open_slide
from acinus.threads import THREADS, in_order
from acinus.units import Floats, Mpp, Rgb, TilePixels

STAIN_SAMPLE_TILES = 32
OPEN_SLIDES = 32
SLIDE_TILE_MPP = 0.5
"""For a network that states no scale of its own."""
_ANY_MPP = Mpp(0.1)
"""Stands in where a network goes by pixels, and so needs no pixel size."""


class Images:
    """Reads images and squares of slides. Up to `memory` bytes of them are kept for reuse."""

    def __init__(self, network: Network, memory: int = 0) -> None:
        self.network, self._room = network, memory
        self._kept: dict[Key, tuple[Rgb, tuple[int, int]]] = {}

    def __getstate__(self) -> dict[str, Any]:
        """A worker process that is not forked reads the files, and gets no copy of the pixels."""
        return {"network": self.network, "_room": 0, "_kept": {}}

    def has_room_for(self, windows: int) -> bool:
        return 3 * windows * self.network.window_px**2 <= self._room

    def load(self, sample: Sample) -> Rgb:
        if kept := self._kept.get(sample.key):
            return resize(kept[0], *kept[1])
        if sample.square is None:
            return self._image(sample)
        slide = _held_open(sample.file, self._file_mpp(sample), os.getpid())
        x, y, size, mpp = self._read_of(slide, sample.square)
        return slide.read(x, y, size, size, mpp)

    def stream(self, samples: Sequence[Sample]) -> Iterator[tuple[int, Rgb | SlideError]]:
        """Each sample's position, with its pixels or its error, in the order that reads best."""
        singles, by_slide = [], defaultdict(list)
        for index, sample in enumerate(samples):
            if sample.square is None or sample.key in self._kept:
                singles.append(index)
            else:
                by_slide[sample.file, sample.mpp, sample.square.side].append(index)

        def single(index: int) -> tuple[int, Rgb | SlideError]:
            try:
                return index, self.load(samples[index])
            except SlideError as error:
                return index, error

        yield from in_order(single, singles, ahead=4 * THREADS)
        for indices in by_slide.values():
            for position, found in self._squares([samples[index] for index in indices]):
                yield indices[position], found

    def fit_stains(self, samples: Sequence[Sample]) -> list[Floats] | None:
        """Each sample's Macenko matrix, fitted once a slide, or once a file without a slide id."""
        if self.network.stain == "none":
            return None
        slides = defaultdict(list)
        for sample in samples:
            slides[sample.slide or sample.file].append(sample)
        matrices = {}
        for slide, members in slides.items():
            images = []
            for sample in members[:: -(-len(members) // STAIN_SAMPLE_TILES)]:
                with suppress(SlideError):  # reported when the image itself is used
                    images.append(self.load(sample)[::2, ::2])
            matrices[slide] = fit_macenko(images, self.network.stain)
        return [matrices[sample.slide or sample.file] for sample in samples]

    def _image(self, sample: Sample) -> Rgb:
        network, scale = self.network, None
        if network.mpp is not None:
            if sample.mpp is None:
                raise ScaleError(f"The image has no pixel size: {HOW_TO_STATE}.")
            upsampling(sample.mpp, network.scale)
            scale = sample.mpp / network.mpp
        image = read_image(sample.file)
        height, width = image.shape[:2]
        if not scale and network.cut_px and (squares := squares_in(width, height, network.cut_px)):
            scale = network.window_px / squares[0].side
        size = network.window_px, network.window_px
        if scale:
            size = max(1, round(width * scale)), max(1, round(height * scale))
        pixels = resize(image, *size)
        self._keep(sample, min(image, pixels, key=np.size), size)
        return pixels

    def _squares(self, samples: Sequence[Sample]) -> Iterator[tuple[int, Rgb | SlideError]]:
        """Squares of one size from one slide, in one sweep."""
        try:
            slide = open_slide(samples[0].file, self._file_mpp(samples[0]))
        except SlideError as error:
            yield from ((index, error) for index in range(len(samples)))
            return
        with slide:
            reads = {}
            for index, sample in enumerate(samples):
                assert sample.square
                try:
                    reads[index] = self._read_of(slide, sample.square)
                except SlideError as error:
                    yield index, error
            if not reads:
                return
            indices, (*_, size, mpp) = list(reads), next(iter(reads.values()))
            corners = np.array([read[:2] for read in reads.values()])
            try:
                regions = slide.read_tiles(corners, size, mpp)
            except SlideError as error:  # too fine or too large, for all of them alike
                yield from ((index, error) for index in indices)
                return
            for position, region in regions:
                index = indices[position]
                if region.unread is None:
                    self._keep(samples[index], region.pixels, (size, size))
                    yield index, region.pixels
                else:
                    x, y = corners[position]
                    yield index, UnreadableError(f"The tile at ({x}, {y}) cannot be decoded.")

    def _read_of(self, slide: Slide, square: Square) -> tuple[int, int, TilePixels, Mpp]:
        """A square smaller than the window is read with its real surroundings, as in grading."""
        if square.x >= slide.width or square.y >= slide.height:
            raise SlideError(f"The tile at ({square.x}, {square.y}) lies outside the slide.")
        window = self.network.window_px
        mpp = Mpp(self.network.mpp or slide.mpp * square.side / window)
        size = round(square.side * slide.mpp / mpp)
        size = TilePixels(window if size <= window + 2 else size)  # 2 px are rounding
        margin = round((size * mpp / slide.mpp - square.side) / 2)
        return square.x - margin, square.y - margin, size, mpp

    def _file_mpp(self, sample: Sample) -> Mpp | None:
        return _ANY_MPP if self.network.mpp is None else sample.mpp

    def _keep(self, sample: Sample, pixels: Rgb, size: tuple[int, int]) -> None:
        if pixels.nbytes <= self._room:
            self._room -= pixels.nbytes
            self._kept[sample.key] = pixels, size


def rule_for(network: Network, tiling: Tiling, class_map: Mapping[str, str] | None) -> TileRule:
    """Slides are cut into the network's own windows."""
    size, mpp = network.window_px, network.mpp or SLIDE_TILE_MPP
    return TileRule(size_px=size, mpp=mpp, tiling=tiling, class_map=dict(class_map or {}))


def picture_of(sample: Sample, side_px: int) -> Rgb:
    """For people to look at: an image as it is, and a square or a slide at about this size."""
    if sample.square is None and not is_whole_slide(sample.file):
        return read_image(sample.file)
    with open_slide(sample.file, _ANY_MPP) as slide:
        x, y, side = sample.square or (0, 0, max(slide.width, slide.height))
        shrink = max(1, side / side_px)
        if sample.square is None:
            return slide.read_whole(Mpp(slide.mpp * shrink)).pixels
        return slide.read(x, y, min(side, side_px), min(side, side_px), slide.mpp * shrink)


@lru_cache(OPEN_SLIDES)
def _held_open(file: Path, mpp: Mpp | None, process: int) -> Slide:
    """By process, since forked ones would share a position in the file."""
    return open_slide(file, mpp)
