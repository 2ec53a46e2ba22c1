"""How much of each tile of a slide lies in each class, by its annotations or its mask."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import shapely

from acinus.clinical.class_map import IGNORE, SKIP, ClassMap
from acinus.clinical.gleason import parse_score
from acinus.clinical.patterns import PATTERNS
from acinus.datasets.manifest import Sample
from acinus.errors import AnnotationError
from acinus.slides.annotations.outlines import Annotations, read_annotations
from acinus.slides.discover import is_label_mask
from acinus.slides.masks import read_mask
from acinus.slides.morphology import bridge
from acinus.slides.slide import Slide
from acinus.slides.tiles import Tiles, cell_shares
from acinus.units import Bytes, Floats, Mask
from acinus.wording import count, some

MASK_PX_PER_TILE = 16
GLAND_GAP_UM = 100
"""Radboud's masks mark epithelium alone. With gaps this wide closed, they resemble an outline."""
MAX_OUTSIDE = 0.5
MAX_SCALE_ERROR = 1.25


@dataclass(frozen=True)
class Shares:
    by_class: Mapping[str, Floats] = field(default_factory=dict)
    """For each class that is marked anywhere in the slide, its share of each tile."""
    skipped: str = ""
    """The shapes that enclose no area."""


def outlines_of(
    file: Path, slide: Slide, class_map: Mapping[str, str], *, cribriform: bool = False
) -> Annotations:
    """Refuses what cannot have been drawn on this slide."""
    found = read_annotations(file, class_map, slide.origin, cribriform=cribriform)
    ratio = found.mpp / slide.file_mpp if found.mpp and slide.file_mpp else 1
    if not 1 / MAX_SCALE_ERROR < ratio < MAX_SCALE_ERROR:
        raise AnnotationError(
            f"{file.name} was drawn on a scan of {found.mpp:g} µm/px, "
            f"and this one has {slide.file_mpp:.4g}."
        )
    drawn = shapely.union_all(list(found.areas.values()))
    if (
        drawn.difference(shapely.box(0, 0, slide.width, slide.height)).area
        > MAX_OUTSIDE * drawn.area
    ):
        raise AnnotationError(f"Most of what {file.name} marks lies outside the slide.")
    return found


def outline_shares(file: Path, slide: Slide, tiles: Tiles, class_map: Mapping[str, str]) -> Shares:
    found = outlines_of(file, slide, class_map)
    side = tiles.size * tiles.mpp / slide.mpp
    squares = shapely.box(*tiles.corners.T, *(tiles.corners + side).T)
    index, by_class = shapely.STRtree(squares), {}
    for name, area in found.areas.items():
        by_class[name] = shares = np.zeros(len(squares))
        parts = shapely.get_parts(area)
        shapely.prepare(parts)
        part, tile = index.query(parts, "intersects")
        # Only tiles on a border need the costly clipping.
        covered, border = np.ones(len(tile)), ~shapely.contains(parts[part], squares[tile])
        clipped = shapely.intersection(parts[part[border]], squares[tile[border]])
        covered[border] = shapely.area(clipped) / side**2
        np.add.at(shares, tile, covered)
    return Shares(by_class, ", ".join(count(n, kind) for kind, n in found.skipped.items()))


def mask_shares(
    file: Path, sample: Sample, slide: Slide, tiles: Tiles, class_map: Mapping[str, str]
) -> Shares:
    side = tiles.size * tiles.mpp / slide.mpp
    width = max(1, int(slide.width / side * MASK_PX_PER_TILE))
    values, names = fitting_mask(file, width, (slide.width, slide.height))
    scale = values.shape[1] / slide.width
    if is_panda_mask(sample):
        masks = _panda_classes(values, sample, slide.mpp / scale)
    else:
        masks = plain_classes(values, names, file, ClassMap(class_map))
    columns, rows = np.rint(tiles.corners / side).astype(int).T
    by_class = {}
    for name, mask in masks.items():
        if mask.any():
            by_class[name] = np.pad(cell_shares(mask, side * scale), (0, 2))[rows, columns]
    return Shares(by_class)


def fitting_mask(
    file: Path, width: int, size: tuple[int, int]
) -> tuple[Bytes, dict[int, list[str]]]:
    """As `read_mask`, for a slide or image of this width and height."""
    values, names = read_mask(file, width)
    if abs(len(values) - size[1] * values.shape[1] / size[0]) > 1.5 + 0.02 * len(values):
        raise AnnotationError(f"{file.name} has another shape than its slide.")
    return values, names


def is_panda_mask(sample: Sample) -> bool:
    centre = (sample.centre or "").casefold()
    return bool(sample.mask and is_label_mask(sample.mask)) and centre in ("radboud", "karolinska")


def _panda_classes(values: Bytes, sample: Sample, mpp: float) -> dict[str, Mask]:
    """0 is unknown in both centres, and 2 means opposite things."""
    if str(sample.centre).casefold() == "karolinska":
        # The mask tells only where cancer is, so its pattern is known only in a slide with one.
        score = parse_score(sample.gleason_score) if sample.gleason_score else None
        single = score is not None and score.primary == score.secondary
        return {
            "benign": values == 1,
            f"gleason{score.primary}" if score and single else IGNORE: values == 2,
        }
    masks, free = {}, values < 2
    for pattern in reversed(PATTERNS):
        glands = values == pattern
        masks[f"gleason{pattern}"] = glands | (bridge(glands, GLAND_GAP_UM / mpp) & free)
        free &= ~masks[f"gleason{pattern}"]
    return masks | {"benign": (values == 2) | (free & (values == 1))}


def plain_classes(
    values: Bytes, names: Mapping[int, list[str]], file: Path, class_map: ClassMap
) -> dict[str, Mask]:
    """0 is unmarked, and 3 to 5 are patterns, unless the class map says otherwise."""
    usual = {"0": SKIP} | {str(pattern): f"gleason{pattern}" for pattern in PATTERNS}
    classes = {
        value: next(filter(None, [*map(class_map.stated, own), *map(usual.get, own)]), None)
        for value, own in names.items()
    }
    if unknown := [names[value] for value, name in classes.items() if name is None]:
        listed = some(own[0] + " (red)" * ("red" in own[1:]) for own in unknown)
        raise AnnotationError(
            f"{file.name} holds the values {listed}: give each one with --map VALUE=CLASS."
        )
    return {
        name: np.isin(values, [value for value in classes if classes[value] == name])
        for name in classes.values()
        if name and name != SKIP
    }
