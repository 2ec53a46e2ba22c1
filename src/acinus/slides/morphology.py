"""Operations on masks. Sizes are in pixels here; callers convert from micrometres."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from acinus.units import Mask

_LARGEST_KERNEL_RADIUS = 8


@dataclass(frozen=True)
class Patch:
    """A connected part of a larger mask: its bounding box, and itself within that box."""

    box: tuple[slice, slice]
    mask: Mask

    @property
    def corner(self) -> tuple[int, int]:
        return self.box[1].start, self.box[0].start

    def within(self, outer: Patch) -> Patch:
        """This patch of `outer`'s mask, in the coordinates that `outer` is in."""
        rows, columns = (
            slice(own.start + other.start, own.stop + other.start)
            for own, other in zip(self.box, outer.box, strict=True)
        )
        return Patch((rows, columns), self.mask)


def grow(mask: Mask, radius: float) -> Mask:
    reach = round(radius)
    if reach > _LARGEST_KERNEL_RADIUS:
        return cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, 5) <= radius
    down, across = np.ogrid[-reach : reach + 1, -reach : reach + 1]
    disc = (down**2 + across**2 <= reach * (reach + 1)).view(np.uint8)
    return cv2.dilate(np.ascontiguousarray(mask).view(np.uint8), disc).view(bool)


def shrink(mask: Mask, radius: float) -> Mask:
    return ~grow(~mask, radius)


def bridge(mask: Mask, gap: float) -> Mask:
    """Close gaps up to this wide."""
    margin = round(gap / 2) + 1  # or the picture's edge would count as the far side of a gap
    closed = shrink(grow(np.pad(mask, margin), gap / 2), gap / 2)
    return closed[margin:-margin, margin:-margin] | mask


def wider_than(mask: Mask, width: float) -> Mask:
    return grow(shrink(mask, width / 2), width / 2) & mask


def fill_holes(mask: Mask, largest: float) -> Mask:
    filled = mask.astype(np.uint8)
    outlines, tree = cv2.findContours(filled, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    for index, outline in enumerate(outlines):
        if tree[0, index, 3] >= 0 and cv2.contourArea(outline) <= largest:
            cv2.fillPoly(filled, [outline], 1)
    return filled.view(bool)


def touching(mask: Mask, seeds: Mask) -> Mask:
    """The connected parts of a mask that hold a seed."""
    kept = np.zeros_like(mask)
    for patch in patches(mask):
        if seeds[patch.box][patch.mask].any():
            kept[patch.box] |= patch.mask
    return kept


def patches(mask: Mask, min_area: float = 0, gap: float = 0) -> Iterator[Patch]:
    """Connected parts, counting parts within `gap` of each other as one."""
    if not mask.any():
        return
    joined = grow(mask, gap / 2) if gap else np.ascontiguousarray(mask)
    _, labels, stats, _ = cv2.connectedComponentsWithStats(joined.view(np.uint8))
    for label in 1 + np.flatnonzero(stats[1:, cv2.CC_STAT_AREA] >= min_area):
        left, top, width, height = stats[label, :4].tolist()
        box = np.s_[top : top + height, left : left + width]
        part = (labels[box] == label) & mask[box]
        if np.count_nonzero(part) >= min_area:
            yield Patch(box, part)
