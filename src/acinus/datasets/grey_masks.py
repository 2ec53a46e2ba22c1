"""Masks that were saved as grey JPEG, as one edition of SICAPv2's were.

No grey level is assumed: each pattern's is found from the tiles that are labelled with it.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from acinus.clinical.class_map import IGNORE
from acinus.clinical.patterns import CANCERS
from acinus.datasets.manifest import Sample
from acinus.errors import DataError, SlideError
from acinus.slides.masks import is_lossy
from acinus.slides.plain_image import read_image
from acinus.units import Bytes, Mask

TILES_A_CLASS = 50
TOLERANCE = 10
"""How far JPEG may move a level, away from edges."""
_AROUND = np.ones((3, 3), np.uint8)


def grey_levels(samples: Sequence[Sample]) -> dict[str, int]:
    """Empty where no labelled tile has a JPEG mask."""
    masks = defaultdict(list)
    for sample in samples:
        if sample.mask and sample.label in CANCERS:
            masks[str(sample.label)].append(sample.mask)
    levels = {}
    for label, own in sorted(masks.items()):
        counts = np.zeros(256, int)
        for file in own[:: -(-len(own) // TILES_A_CLASS)]:
            with suppress(SlideError):  # reported when the mask itself is used
                counts += np.bincount(_grey(file).ravel(), minlength=256) if is_lossy(file) else 0
        if counts.any():
            levels[label] = TOLERANCE + int(counts[TOLERANCE:].argmax())
    if (np.diff(sorted([0, *levels.values()])) <= 2 * TOLERANCE).any():
        found = ", ".join(f"{label} at {level}" for label, level in levels.items())
        raise DataError(
            f"The JPEG masks' grey levels cannot be told apart ({found}): use PNG masks."
        )
    return levels


def grey_classes(file: Path, levels: Mapping[str, int]) -> dict[str, Mask]:
    """Black is unmarked. A pixel at no level is unknown, and so is one on an edge, which passes
    through the levels between its two sides."""
    grey = _grey(file)

    def at(level: int) -> Mask:
        return cv2.erode(cv2.inRange(grey, level - TOLERANCE, level + TOLERANCE), _AROUND) > 0

    found = {name: at(level) for name, level in levels.items()}
    return found | {IGNORE: ~np.any([at(0), *found.values()], axis=0)}


def _grey(file: Path) -> Bytes:
    return np.ascontiguousarray(read_image(file)[..., 0])
