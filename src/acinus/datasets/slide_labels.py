"""One slide's tiles and their labels: the 60% rule."""

from collections.abc import Mapping

import numpy as np
from pydantic import Field

from acinus.clinical.class_map import IGNORE
from acinus.clinical.patterns import CANCERS, CRIBRIFORM, STROMA
from acinus.datasets.faults import BAD_ANNOTATIONS, CONFLICT, UNUSABLE
from acinus.datasets.label_shares import Shares, is_panda_mask, mask_shares, outline_shares
from acinus.datasets.manifest import Sample
from acinus.datasets.witness import reading
from acinus.errors import AnnotationError, SlideError
from acinus.records import Record
from acinus.slides.scale import upsampling
from acinus.slides.slide import open_slide
from acinus.slides.tiles import tile_slide
from acinus.units import Floats, Mpp

UNMARKED, BENIGN_SLIDE = "unmarked", "benign slide"
NO_TISSUE = "No tissue, so no tiles"


class Tiling(Record):
    """How slides become labelled tiles."""

    exhaustive: bool = False
    """Take unmarked tissue as benign, in annotated slides whose row does not say."""
    min_share: float = Field(default=0.6, ge=0.5, lt=1)
    """A tile takes a class when more than this share of it lies there."""
    min_tissue: float = Field(default=0.15, ge=0, lt=1)
    benign_ratio: float = Field(default=1.0, ge=0)
    """Benign tiles kept for each other tile; 0 keeps them all."""


class TileRule(Record):
    """All that decides a slide's tiles, beside its files."""

    size_px: int = Field(ge=16, le=8192)
    mpp: float = Field(gt=0)
    tiling: Tiling
    class_map: dict[str, str]


class SlideTiles(Record):
    mpp: Mpp | None = None
    """Of the slide."""
    side_px: int = 0
    tiles: list[tuple[int, int, str | None, str | None]] = Field(default_factory=list)
    """x, y, label and basis. Tiles of unknown tissue have no label."""
    faults: list[tuple[str, str, bool]] = Field(default_factory=list)
    """Kind, cause, and whether it is serious."""


def label_slide(sample: Sample, rule: TileRule) -> SlideTiles:
    try:
        with reading(sample.file), open_slide(sample.file, sample.mpp) as slide:
            upsampling(slide.mpp, Mpp(rule.mpp))
            tiles = tile_slide(slide, rule.size_px, rule.mpp, min_tissue=rule.tiling.min_tissue)
            shares = Shares()
            if sample.annotations:
                shares = outline_shares(sample.annotations, slide, tiles, rule.class_map)
            elif sample.mask:
                shares = mask_shares(sample.mask, sample, slide, tiles, rule.class_map)
    except SlideError as error:
        kind = BAD_ANNOTATIONS if isinstance(error, AnnotationError) else UNUSABLE
        return SlideTiles(faults=[(kind, str(error), True)])
    if not len(tiles.corners):
        return SlideTiles(faults=[(NO_TISSUE, sample.path, False)])

    rest = unmarked_basis(sample, rule.tiling.exhaustive)
    if fault := conflict_in(sample, rest, {n: own.any() for n, own in shares.by_class.items()}):
        return SlideTiles(faults=[fault])

    basis = "annotation" if sample.annotations else "mask"
    found = label_tiles(shares.by_class, tiles.tissue_shares, rule.tiling.min_share, basis, rest)
    faults = [("Shapes without area, skipped", shares.skipped, False)] if shares.skipped else []
    return SlideTiles(
        mpp=slide.mpp,
        side_px=round(rule.size_px * rule.mpp / slide.mpp),
        tiles=[
            (x, y, *verdict) for (x, y), verdict in zip(tiles.corners.tolist(), found, strict=True)
        ],
        faults=faults,
    )


def unmarked_basis(sample: Sample, exhaustive: bool) -> str | None:
    """Why a slide's unmarked tissue is benign, if it is."""
    marked = bool(sample.annotations or sample.mask) and not is_panda_mask(sample)
    exhaustive = exhaustive if sample.exhaustive is None else sample.exhaustive
    return BENIGN_SLIDE if sample.known_benign else UNMARKED if marked and exhaustive else None


def conflict_in(
    sample: Sample, rest: str | None, on_tissue: Mapping[str, object]
) -> tuple[str, str, bool] | None:
    """Between a slide's grade and its marks. `on_tissue` has a key for each class marked."""
    benign, panda = sample.known_benign, is_panda_mask(sample)
    abnormal = set(on_tissue) - {"benign", STROMA} - (set() if panda else {IGNORE})
    cause = None
    if benign and abnormal & {*CANCERS, CRIBRIFORM, IGNORE}:
        cause = "the slide is benign, and cancer is marked in it"
    elif not benign and (sample.label or sample.grade_group) and (rest or panda) and not abnormal:
        cause = "the slide has cancer, and none is marked in it"
    elif rest and abnormal and not any(on_tissue[name] for name in abnormal):
        cause = "what is marked lies on no tissue, so all the tissue would count as benign"
    # PANDA's masks are machine-made, and its users cannot put them right.
    return (CONFLICT + ", so no tiles" * panda, cause, not panda) if cause else None


def label_tiles(
    shares: Mapping[str, Floats], tissue: Floats, min_share: float, basis: str, rest: str | None
) -> list[tuple[str | None, str | None]]:
    """Each tile's label and its basis. `rest` is why unmarked tissue is benign, if it is.

    The patterns count together towards the share, and the tile takes the largest of them. A benign
    tile touches no other class, and is as full of tissue as a cancer tile is of cancer.
    """
    shares = {name: share.round(6) for name, share in shares.items()}
    labels, bases = np.full((2, len(tissue)), None)
    none = np.zeros(len(tissue))
    clear = sum((share for name, share in shares.items() if name != "benign"), none) == 0
    if rest:
        labels[clear & (tissue > min_share)], bases[:] = "benign", rest
    for name, share in shares.items():
        if name not in (*CANCERS, IGNORE):
            chosen = (share > min_share) & (clear & (tissue > min_share) | (name != "benign"))
            labels[chosen], bases[chosen] = name, basis
    cancers = np.array([shares.get(name, none) for name in CANCERS])
    chosen = cancers.sum(axis=0).round(6) > min_share
    labels[chosen], bases[chosen] = np.array(CANCERS)[cancers.argmax(axis=0)][chosen], basis
    return [(label, label and why) for label, why in zip(labels, bases, strict=True)]
