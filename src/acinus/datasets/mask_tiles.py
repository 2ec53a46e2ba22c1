"""Cutting slides and images into tiles that each have a class for every pixel."""

import math
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from acinus.clinical.patterns import CANCER, CANCERS, CLASSES, FINER, STROMA
from acinus.datasets.contents import join_copies, with_digests
from acinus.datasets.faults import BAD_ANNOTATIONS, CONFLICT, UNUSABLE, check_files, check_repeats
from acinus.datasets.grey_masks import grey_levels
from acinus.datasets.images import Images
from acinus.datasets.label_maps import UNKNOWN, UNMARKED, LabelMap, from_annotations, from_mask
from acinus.datasets.label_shares import is_panda_mask
from acinus.datasets.manifest import Fault, Key, Manifest, Sample, Square
from acinus.datasets.pixel_labels import Labels, MaskTile
from acinus.datasets.remembered import remembered
from acinus.datasets.slide_labels import conflict_in, unmarked_basis
from acinus.datasets.tiling import (
    NOTHING_MARKED,
    can_give_labels,
    find_annotations,
    named_slides,
    nothing_marked,
    opens_as_slide,
)
from acinus.datasets.witness import reading
from acinus.errors import AnnotationError, DataError, SlideError
from acinus.models.patterns_part import Network
from acinus.progress import Progress
from acinus.records import Record
from acinus.slides.plain_image import image_size
from acinus.slides.scale import upsampling
from acinus.slides.slide import open_slide
from acinus.slides.tiles import tile_slide
from acinus.slides.tissue import Kind, find_tissue
from acinus.threads import in_order
from acinus.units import Bytes, Mpp
from acinus.wording import count

FINEST_LABEL_MPP = 2.0
"""A whole slide's labels are held no finer than this."""
MAX_LABEL_PIXELS = 2**27
LARGEST_IMAGE_PX = 2048
"""An image with a longer side is read as a slide."""
MIN_KNOWN_SHARE = 0.02
MAX_CONFLICTS = 0.25
_DISAGREES = f"{CONFLICT}, so not used"


class MaskRule(Record):
    network: Network
    exhaustive: bool
    class_map: dict[str, str]
    grey_levels: dict[str, int] = {}


class _Cut(Record):
    mpp: Mpp | None = None
    windows: float = 1.0
    tiles: list[tuple[Square | None, Labels]] = []
    fault: tuple[str, str, bool] | None = None


def cut_masks(
    manifest: Manifest, images: Images, rule: MaskRule, out: Path | None, progress: Progress
) -> tuple[Manifest, dict[Key, list[MaskTile]]]:
    """The slides and images that give tiles, with every fault; and the tiles of each."""
    manifest = find_annotations(check_files(check_repeats(manifest)))
    sound = manifest.sound
    rule = rule.model_copy(update={"grey_levels": grey_levels(sound)})
    slides = [s for s in sound if not s.square and opens_as_slide(s.file)]
    named = dict(zip((s.key for s in slides), named_slides(slides), strict=True))
    sound = [named.get(sample.key, sample) for sample in sound]

    def work(sample: Sample) -> _Cut:
        make, kept = partial(_cut, sample, images, rule), out if sample.key in named else None
        return remembered(_Cut, sample, rule, kept, make, lambda found: found.fault)

    tiles, faults = {}, []
    for done, (sample, cut) in enumerate(zip(sound, in_order(work, sound), strict=True), 1):
        progress("Reading labels", done, len(sound))
        if cut.fault:
            faults.append(Fault(cut.fault[0], sample, *cut.fault[1:]))
            continue
        placed = replace(sample, mpp=cut.mpp or sample.mpp)
        tiles[sample.key] = [
            MaskTile(replace(placed, square=square or sample.square), labels, cut.windows)
            for square, labels in cut.tiles
        ]
    disagreeing = [fault for fault in faults if fault.kind == _DISAGREES]
    if len(disagreeing) > MAX_CONFLICTS * sum(s.label in CANCERS for s in sound):
        heading = (
            f"Masks disagree with their tiles' labels in {count(len(disagreeing), 'row')}, as in"
        )
        raise DataError(f"{heading} {disagreeing[0]} Are the masks' values as --map takes them?")
    samples, copies = join_copies(with_digests(s for s in sound if s.key in tiles))
    notes = []
    if rule.grey_levels:
        levels = ", ".join(f"{name} {level}" for name, level in rule.grey_levels.items())
        notes.append(f"The masks are JPEG. Their grey levels, from the tiles' labels: {levels}.")
    if rule.exhaustive and any(sample.exhaustive is None for sample in samples):
        notes.append("Unmarked tissue was taken as benign, with any cancer that was not outlined.")
    return manifest.changed(samples, [*faults, *copies], notes), tiles


def _cut(sample: Sample, images: Images, rule: MaskRule) -> _Cut:
    if not can_give_labels(sample):
        return _Cut(fault=(NOTHING_MARKED, nothing_marked(sample).cause, False))
    if sample.square and (sample.mask or sample.annotations):
        cause = "a row with side_px cannot have a mask or annotations: list its slide once instead"
        return _Cut(fault=(BAD_ANNOTATIONS, cause, True))
    if is_panda_mask(sample) and str(sample.centre).casefold() == "karolinska":
        return _Cut(fault=("Karolinska's masks outline no glands, so not used", sample.path, False))
    try:
        whole = not sample.square and (sample.annotations or opens_as_slide(sample.file))
        scaled = rule.network.mpp and not sample.square
        if whole or (scaled and max(image_size(sample.file)) > LARGEST_IMAGE_PX):
            return _cut_slide(sample, rule)
        return _cut_image(sample, images, rule)
    except SlideError as error:
        kind = BAD_ANNOTATIONS if isinstance(error, AnnotationError) else UNUSABLE
        return _Cut(fault=(kind, str(error), True))


def _cut_image(sample: Sample, images: Images, rule: MaskRule) -> _Cut:
    height, width = images.load(sample).shape[:2]
    found = LabelMap(np.full((1, 1), UNMARKED, np.uint8), ())
    if sample.mask:
        found = from_mask(sample, width, image_size(sample.file), rule.class_map, rule.grey_levels)
    labels = Labels.of(found.settled("benign" if unmarked_basis(sample, rule.exhaustive) else None))
    shares = labels.shares
    cancer = sum(share for name, share in shares.items() if FINER.get(name, name) in CANCERS)
    held = {FINER.get(name, name) for name, share in shares.items() if share}
    if (sample.label in CLASSES[1:] and sample.label not in held) or (
        sample.known_benign and cancer > MAX_CONFLICTS
    ):
        cause = f"{sample.path} is {sample.label or 'benign'}, and its mask is not"
        return _Cut(fault=(_DISAGREES if sample.label else CONFLICT, cause, not sample.label))
    # An image that names its slide is a tile of it, and need not hold what the slide does.
    if not sample.label and not sample.slide and (fault := _unmarked_pattern(sample, rule, held)):
        return _Cut(fault=fault)
    if not any(shares.values()):
        return _Cut(fault=(NOTHING_MARKED, f"{sample.path} has no pixel of a known class", False))
    return _Cut(windows=height * width / rule.network.window_px**2, tiles=[(None, labels)])


def _cut_slide(sample: Sample, rule: MaskRule) -> _Cut:
    network = rule.network
    with reading(sample.file), open_slide(sample.file, sample.mpp) as slide:
        upsampling(slide.mpp, network.scale)
        tissue, size = find_tissue(slide), (slide.width, slide.height)
        limit = slide.mpp * math.sqrt(math.prod(size) / MAX_LABEL_PIXELS)
        shrink = max(network.scale, FINEST_LABEL_MPP, limit) / slide.mpp
        shape = max(1, round(slide.height / shrink)), max(1, round(slide.width / shrink))
        if sample.annotations:
            found = from_annotations(sample, slide, shape, rule.class_map)
        elif sample.mask:
            found = from_mask(sample, shape[1], size, rule.class_map, {})
        else:
            found = LabelMap(np.full(tissue.kinds.shape, UNMARKED, np.uint8), ())
        cells = tile_slide(slide, network.stride_px, network.scale, min_tissue=0.02, tissue=tissue)
    scale = found.values.shape[1] / slide.width
    kinds = _cropped(tissue.kinds, (0, 0), 1 / (scale * tissue.downsample), found.values.shape)
    scorable = kinds == Kind.TISSUE
    counts = cv2.calcHist([found.values], [0], scorable.view(np.uint8), [256], [0, 256]).ravel()
    on_tissue = dict(zip(found.names, counts, strict=False))
    rest = unmarked_basis(sample, rule.exhaustive)
    marked = {FINER.get(name, name) for name in found.names}
    if fault := conflict_in(sample, rest, on_tissue) or _unmarked_pattern(sample, rule, marked):
        return _Cut(fault=fault)
    found = found.settled("benign" if rest and not is_panda_mask(sample) else None, scorable)
    pixel = network.scale / slide.mpp
    side = min(network.window_px, math.ceil(network.window_px * pixel * scale))
    tiles: list[tuple[Square | None, Labels]] = []
    for x, y in cells.corners.tolist():
        corner = (x - network.halo_px * pixel) * scale, (y - network.halo_px * pixel) * scale
        values = _cropped(
            found.values, corner, network.window_px * pixel * scale / side, (side, side)
        )
        labels = Labels.of(LabelMap(values, found.names))
        if sum(labels.shares.values()) >= MIN_KNOWN_SHARE:
            tiles.append((Square(x, y, round(network.stride_px * pixel)), labels))
    if not tiles:
        return _Cut(fault=(NOTHING_MARKED, f"{sample.path} has no tissue of a known class", False))
    return _Cut(mpp=slide.mpp, tiles=tiles)


def _unmarked_pattern(
    sample: Sample, rule: MaskRule, marked: set[str]
) -> tuple[str, str, bool] | None:
    """A pattern of the score that an exhaustive marking lacks would be learnt as benign."""
    if sample.known_benign or sample.specimen or not unmarked_basis(sample, rule.exhaustive):
        return None
    wanted = {f"gleason{digit}" for digit in sample.gleason_score or "" if digit.isdecimal()}
    lacking = set() if CANCER in marked else wanted - marked
    if lacking or (sample.grade_group and marked <= {"benign", STROMA}):
        what = min(lacking, default="cancer")
        return CONFLICT, f"its grade has {what}, and none is marked: is it exhaustive?", True
    return None


def _cropped(
    values: Bytes, corner: tuple[float, float], step: float, shape: tuple[int, ...]
) -> Bytes:
    """From `corner` on, one value every `step` pixels. Past the edge is UNKNOWN."""
    rows, columns = (
        np.floor(start + (np.arange(side) + 0.5) * step).astype(int)
        for start, side in zip(corner[::-1], shape, strict=True)
    )
    found = values.take(rows, 0, mode="clip").take(columns, 1, mode="clip")
    found[(rows < 0) | (rows >= values.shape[0])] = UNKNOWN
    found[:, (columns < 0) | (columns >= values.shape[1])] = UNKNOWN
    return found
