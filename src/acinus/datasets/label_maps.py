"""A class for each pixel of a slide or image, from its annotations or its mask."""

from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np
import shapely

from acinus.clinical.class_map import IGNORE, ClassMap
from acinus.clinical.patterns import PATTERNS, STROMA
from acinus.datasets.grey_masks import grey_classes
from acinus.datasets.label_shares import fitting_mask, is_panda_mask, outlines_of, plain_classes
from acinus.datasets.manifest import Sample
from acinus.slides.masks import is_lossy
from acinus.slides.slide import Slide
from acinus.units import Bytes, Mask

UNKNOWN, UNMARKED = 255, 254
_RADBOUD = {1: STROMA, 2: "benign"} | {pattern: f"gleason{pattern}" for pattern in PATTERNS}


@dataclass(frozen=True)
class LabelMap:
    values: Bytes
    """A position in `names`, UNMARKED, or UNKNOWN."""
    names: tuple[str, ...]

    @classmethod
    def of(cls, masks: Mapping[str, Mask], shape: tuple[int, ...]) -> LabelMap:
        names = tuple(name for name, mask in masks.items() if name != IGNORE and mask.any())
        values = np.full(shape, UNMARKED, np.uint8)
        for name, mask in masks.items():
            np.copyto(values, names.index(name) if name in names else UNKNOWN, where=mask)
        return cls(values, names)

    def settled(self, rest: str | None, where: Mask | bool = True) -> LabelMap:
        """With what is unmarked as the class `rest` in `where`, and elsewhere unknown."""
        names = tuple(dict.fromkeys((*self.names, *filter(None, [rest]))))
        values, unmarked = self.values.copy(), self.values == UNMARKED
        np.copyto(values, UNKNOWN, where=unmarked)
        np.copyto(values, names.index(rest) if rest else UNKNOWN, where=unmarked & where)
        return LabelMap(values, names)


def from_mask(
    sample: Sample,
    width: int,
    size: tuple[int, int],
    class_map: Mapping[str, str],
    levels: Mapping[str, int],
) -> LabelMap:
    """`size` is the slide's or image's, and `levels` are those of JPEG masks."""
    assert sample.mask
    if levels and is_lossy(sample.mask):
        masks = grey_classes(sample.mask, levels)
        return LabelMap.of(masks, masks[IGNORE].shape)
    values, names = fitting_mask(sample.mask, width, size)
    if is_panda_mask(sample):
        masks = {_RADBOUD[value]: values == value for value in names if value in _RADBOUD}
    else:
        masks = plain_classes(values, names, sample.mask, ClassMap(class_map))
    return LabelMap.of(masks, values.shape)


def from_annotations(
    sample: Sample, slide: Slide, shape: tuple[int, int], class_map: Mapping[str, str]
) -> LabelMap:
    assert sample.annotations
    masks, scale = {}, shape[1] / slide.width
    for name, area in outlines_of(
        sample.annotations, slide, class_map, cribriform=True
    ).areas.items():
        rings = (shapely.get_coordinates(r) for r in shapely.get_rings(shapely.get_parts(area)))
        points = [np.rint((ring * scale - 0.5) * 16).astype(np.int32) for ring in rings]
        masks[name] = cv2.fillPoly(np.zeros(shape, np.uint8), points, 1, shift=4).view(bool)
    return LabelMap.of(masks, shape)
