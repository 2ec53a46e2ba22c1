"""A manifest as whole slides. The tiles of a tile set are put back together as theirs."""

import hashlib
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from acinus.datasets.contents import file_digest
from acinus.datasets.faults import CONFLICT
from acinus.datasets.layouts.places import entries
from acinus.datasets.manifest import Fault, Key, Manifest, Sample
from acinus.datasets.tiling import named_slides
from acinus.errors import ScaleError, SlideError
from acinus.models.card import DIGEST_CHARS
from acinus.slides.failures import named_failures
from acinus.slides.formats import is_flat_image
from acinus.slides.plain_image import image_size
from acinus.slides.scale import HOW_TO_STATE
from acinus.slides.slide import Slide, open_slide
from acinus.slides.stitched_source import StitchedSource
from acinus.units import Mpp

_SICAP = re.compile(r"_xini_(\d+)_yini_(\d+)$")
_SICAP_SCALE = 4
_ROWS = re.compile(r"_row_(\d+)_column_(\d+)$")
_SHARED = ("grade_group", "patient", "split", "mpp")
UNPLACED = (
    "Some tiles' names do not tell their places, so they were laid side by side, and any overlap "
    "between them remains."
)


@dataclass(frozen=True)
class WholeSlide:
    sample: Sample
    tiles: tuple[Path, ...] = ()
    """The images that it is put together from, if it is."""

    def digest(self) -> str:
        for tile in (tile for tile in self.tiles if not tile.exists()):
            raise SlideError(f"Its tile {tile.name} does not exist.")
        with named_failures("file"):
            if not self.tiles:
                return file_digest(self.sample.file)
            joined = "".join(sorted(map(file_digest, self.tiles)))
        return hashlib.sha256(joined.encode()).hexdigest()[:DIGEST_CHARS]


def whole_slides(manifest: Manifest) -> tuple[list[WholeSlide], Manifest]:
    """Also the manifest of those slides, with the faults of their rows."""
    members: dict[object, list[Sample]] = defaultdict(list)
    for sample in manifest.samples:
        tile = sample.slide and not sample.square and is_flat_image(sample.file)
        members[sample.slide if tile else sample.file].append(sample)
    unlabelled = _sicap_tiles(manifest)
    homes: dict[Key, int] = {}
    slides, faults, notes = [], [], []
    for own in members.values():
        files = tuple(dict.fromkeys([*(s.file for s in own), *unlabelled.get(own[0].slide, [])]))
        stitched = len(files) > 1 or bool(own[0].slide and _corner(files[0], (1, 1)))
        slide = _as_slide(own, stitched)
        slides.append(WholeSlide(slide, files if stitched else ()))
        homes |= dict.fromkeys((sample.key for sample in own), len(slides) - 1)
        notes += [UNPLACED] * (stitched and not all(_corner(file, (1, 1)) for file in files))
        for name in _SHARED:
            if len(said := {getattr(sample, name) for sample in own} - {None}) > 1:
                values = " and ".join(sorted(map(str, said)))
                faults.append(Fault(CONFLICT, own[0], f"{slide.path} has the {name} {values}"))
    named = named_slides([slide.sample for slide in slides])
    slides = [replace(slide, sample=own) for slide, own in zip(slides, named, strict=True)]
    moved = (
        replace(fault, sample=slides[homes[fault.sample.key]].sample)
        for fault in (*manifest.faults, *faults)
        if fault.sample.key in homes
    )
    whole = replace(manifest, samples=tuple(s.sample for s in slides), faults=tuple(moved))
    return slides, whole.changed(notes=notes)


def open_whole(file: Path, mpp: Mpp | None, tiles: Sequence[Path]) -> Slide:
    if not tiles:
        return open_slide(file, mpp)
    if mpp is None:
        raise ScaleError(f"Its tiles have no pixel size: {HOW_TO_STATE}.")
    width, height = size = image_size(tiles[0])
    placed = {tile: corner for tile in tiles if (corner := _corner(tile, size))}
    if len(placed) < len(tiles):
        across = math.isqrt(len(tiles))
        ordered = enumerate(sorted(tiles, key=lambda tile: (tile.name, tile)))
        placed = {tile: (n % across * width, n // across * height) for n, tile in ordered}
    return Slide(file, StitchedSource(placed, size), mpp)


def _corner(tile: Path, size: tuple[int, int]) -> tuple[int, int] | None:
    """From the names that SICAPv2 and CrowdGleason give their tiles."""
    if found := _SICAP.search(tile.stem):
        return int(found[1]) // _SICAP_SCALE, int(found[2]) // _SICAP_SCALE
    if found := _ROWS.search(tile.stem):
        return int(found[2]) * size[0], int(found[1]) * size[1]
    return None


def _as_slide(own: Sequence[Sample], stitched: bool) -> Sample:
    """A stitched slide goes by a file that does not exist, beside its tiles."""
    first = own[0]
    known = {
        name: next((v for s in own if (v := getattr(s, name)) is not None), None)
        for name in (*_SHARED, "gleason_score", "fold")
    }
    slide = replace(first, **known, square=None)  # type: ignore[arg-type]
    if stitched or first.square:
        slide = replace(slide, label=None, mask=None, cribriform=None, exhaustive=None)
    if stitched:
        name = str(first.slide).replace("/", "_")
        slide = replace(slide, path=str(first.slide), file=first.file.parent / name)
    return slide


def _sicap_tiles(manifest: Manifest) -> dict[str | None, list[Path]]:
    """SICAPv2 labels only tiles that are mostly of one class. Without the others, which tiles a
    bag holds would give its grade away."""
    tiles: dict[str | None, list[Path]] = defaultdict(list)
    if "SICAPv2" in manifest.layout:
        for folder in {s.file.parent for s in manifest.samples if _SICAP.search(s.file.stem)}:
            for file in entries(folder):
                tiles[file.name.partition("_")[0]] += [file] * bool(_SICAP.search(file.stem))
    return tiles
