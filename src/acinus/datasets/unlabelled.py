"""Every tile of tissue in some slides and images, labelled or not, kept as coordinates."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from acinus.datasets.contents import check_contents, first_reading, join_copies, with_digests
from acinus.datasets.faults import UNUSABLE, check_files, check_repeats
from acinus.datasets.images import Images
from acinus.datasets.manifest import Fault, Key, Manifest, Sample, Square
from acinus.datasets.remembered import remembered
from acinus.datasets.slide_labels import NO_TISSUE, SlideTiles, TileRule, label_slide
from acinus.datasets.tiling import named_slides
from acinus.datasets.witness import reading
from acinus.errors import SlideError
from acinus.models.patterns_part import Network
from acinus.progress import Progress
from acinus.slides.formats import is_flat_image
from acinus.slides.plain_image import image_size
from acinus.threads import in_order
from acinus.units import Ints

MAX_WINDOWS = 64
"""An image that holds more is searched for tissue and cut, like a slide."""


class TileList:
    """Millions of tiles at 16 bytes each. Rows are (source, x, y, side); side 0 is all of it."""

    def __init__(self, sources: Sequence[Sample], places: Mapping[Key, Ints]) -> None:
        own = [places[source.key] for source in sources]
        owners = np.repeat(np.arange(len(own), dtype=np.int32), list(map(len, own)))
        self.sources, self.rows = sources, np.column_stack([owners, np.concatenate(own)])

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> Sample:
        source, x, y, side = self.rows[index].tolist()
        sample = self.sources[source]
        return replace(sample, square=Square(x, y, side)) if side else sample

    def __iter__(self) -> Iterator[Sample]:
        return map(self.__getitem__, range(len(self)))


class Tissue(NamedTuple):
    manifest: Manifest
    """Of the slides, images and listed squares, which are what a split deals out."""
    places: Mapping[Key, Ints]
    """Rows of x, y and side. A small image has a row of zeros for each window that it holds."""


def find_tiles(
    manifest: Manifest,
    images: Images,
    rule: TileRule,
    out: Path,
    progress: Progress,
    share: slice = slice(0),
) -> Tissue:
    """Each slide's tiles are kept under `out`. Several processes each begin with their `share`."""
    manifest = check_files(check_repeats(manifest.changed(map(_bare, manifest.samples))))
    slides, pictures, squares, places = list[Sample](), list[Sample](), list[Sample](), {}
    for sample in manifest.sound:
        windows = 1 if sample.square else _windows(sample, images.network)
        own = squares if sample.square else pictures if windows else slides
        own.append(sample)
        places[sample.key] = np.zeros((windows or 0, 3), np.int32)

    def cut(slide: Sample) -> SlideTiles:
        bare = Sample(slide.path, slide.file, slide.mpp)
        make = partial(label_slide, bare, rule)
        return remembered(SlideTiles, bare, rule, out, make, lambda found: found.faults)

    for done, _ in enumerate(in_order(cut, slides[share]), 1):
        progress("Cutting slides", done, len(slides[share]))
    faults, with_tissue = list(_unopened(squares, images)), []
    for done, (slide, found) in enumerate(zip(slides, in_order(cut, slides), strict=True), 1):
        faults += [Fault(kind, slide, cause, serious) for kind, cause, serious in found.faults]
        if found.tiles:
            rows = [(x, y, found.side_px) for x, y, *_ in found.tiles]
            places[slide.key] = np.array(rows, np.int32)
            with_tissue.append(replace(slide, mpp=found.mpp))
        progress("Cutting slides", done, len(slides))
    placed, copies = join_copies(with_digests([*named_slides(with_tissue), *squares]))
    manifest = check_contents(manifest.changed(pictures), images, progress)
    drawn = [sample for sample in manifest.samples if sample.digest]  # blank ones have none
    blank = (sample for sample in manifest.sound if not sample.digest)
    faults += [Fault(NO_TISSUE, sample, sample.path, serious=False) for sample in blank]
    return Tissue(manifest.changed([*drawn, *placed], [*faults, *copies]), places)


def _bare(sample: Sample) -> Sample:
    """A label only helps to split evenly, so nothing about it is a fault."""
    grade = f"{sample.grade_group} {sample.centre}"
    unread = dict.fromkeys(("label", "gleason_score", "grade_group", "annotations", "mask"))
    return replace(sample, stratum=sample.label or grade, **unread)  # type: ignore[arg-type]


def _windows(sample: Sample, network: Network) -> int | None:
    """None for what is cut as a slide, which may record its own pixel size."""
    with reading(sample.file):
        if (network.mpp and not sample.mpp) or not is_flat_image(sample.file):
            return None
    if network.mpp and sample.mpp:
        with suppress(SlideError):  # reported when the image itself is read
            side = network.window_px * network.mpp / sample.mpp
            windows = round(np.prod(image_size(sample.file)) / side**2)
            return max(1, windows) if windows <= MAX_WINDOWS else None
    return 1


def _unopened(squares: Sequence[Sample], images: Images) -> Iterator[Fault]:
    """Reading every square could take hours, so each file's farthest stand for them."""
    ends: dict[tuple[Path, int], Sample] = {}
    for sample in squares:
        for axis, place in enumerate(sample.square[:2] if sample.square else ()):
            known = ends.setdefault((sample.file, axis), sample).square
            if known and place > known[axis]:
                ends[sample.file, axis] = sample
    tried = list(ends.values())
    causes = {
        tried[index].file: str(found)
        for index, found in first_reading(images, tried)
        if isinstance(found, SlideError)
    }
    return (Fault(UNUSABLE, s, causes[s.file]) for s in squares if s.file in causes)
