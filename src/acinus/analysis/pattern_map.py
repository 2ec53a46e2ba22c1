"""Running a tile classifier over a slide's tissue."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import cv2
import numpy as np

from acinus.clinical.patterns import CLASSES
from acinus.models.classifier import Classifier
from acinus.progress import Progress, silent
from acinus.slides.macenko import fit_macenko
from acinus.slides.morphology import grow
from acinus.slides.quality import MIN_SHARPNESS, sharpness
from acinus.slides.slide import Slide
from acinus.slides.tiles import cell_shares
from acinus.slides.tissue import Kind, TissueMap
from acinus.units import Bytes, Floats, Mask, Mpp, Rgb, TilePixels

MIN_CELL_TISSUE = 0.15
"""A cell with less, at the edge of a piece, takes the mean of its neighbours."""
STAIN_SAMPLE_WINDOWS = 48


@dataclass(frozen=True)
class PatternMap:
    """Probabilities on one grid that starts at the slide's corner, so no block size can move it."""

    probabilities: Floats
    """Rows × columns × (benign, 3, 4, 5); all zero in cells that were not scored."""
    cell_um: float
    sharpness: float | None = None
    """The median over the scored windows."""

    def on(self, box: tuple[slice, slice], mpp: Mpp) -> Bytes:
        """Interpolated onto part of a map with pixels of `mpp`, as 0 to 255."""
        scale = mpp / self.cell_um
        top, left = ((side.start + 0.5) * scale - 0.5 for side in box)
        size = box[1].stop - box[1].start, box[0].stop - box[0].start
        return cv2.warpAffine(
            self._filled,
            np.array([[scale, 0, left], [0, scale, top]]),
            size,
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )

    @cached_property
    def _filled(self) -> Bytes:
        """Unscored cells take their neighbours' mean, so that glass never dilutes a core's edge."""
        filled = self.probabilities.astype(np.float32)
        for _ in range(2):
            around = cv2.GaussianBlur(filled, (3, 3), 0, borderType=cv2.BORDER_CONSTANT)
            around /= np.maximum(around.sum(axis=2, keepdims=True), 1e-9)
            filled = np.where(filled.any(axis=2, keepdims=True), filled, around)
        return np.rint(255 * filled).astype(np.uint8)


def map_patterns(
    slide: Slide,
    tissue: TissueMap,
    classifier: Classifier,
    progress: Progress = silent,
    batch_size: int | None = None,
) -> tuple[PatternMap, TissueMap]:
    """Score each cell from the window centred on it.

    Also returns the tissue map with what this pass found to be blurred or unreadable.
    """
    network = classifier.network
    mpp, size = network.scale, TilePixels(network.window_px)
    cell_um = network.stride_px * mpp
    shares = cell_shares(tissue.kinds == Kind.TISSUE, cell_um / tissue.mpp)
    chosen = shares >= MIN_CELL_TISSUE
    chosen |= (shares > 0) & ~grow(chosen, 1)
    cells = np.argwhere(chosen)
    corners = ((cells[:, ::-1] + 0.5) * cell_um - size * mpp / 2) / slide.mpp
    stain = None
    if network.stain == "macenko" and len(cells):
        stain = _fit_stain(slide, corners, shares[chosen], size, mpp)

    probabilities = np.zeros((*shares.shape, len(CLASSES)), np.float32)
    verdicts = np.full(shares.shape, Kind.TISSUE, np.uint8)
    sharpnesses: list[float] = []

    def usable() -> Iterator[tuple[int, Rgb]]:
        for done, (index, window) in enumerate(slide.read_tiles(corners, size, mpp), 1):
            if window.unread is not None:
                verdicts[*cells[index]] = Kind.UNREAD
            elif (focus := sharpness(window.pixels, mpp)) < MIN_SHARPNESS:
                verdicts[*cells[index]] = Kind.BLUR
            else:
                sharpnesses.append(focus)
                yield index, window.pixels
            progress("Scoring tissue", done, len(cells))

    channels, stream = [CLASSES.index(name) for name in classifier.classes], usable()
    while batch := list(islice(stream, batch_size or classifier.batch_size)):
        indices, windows = zip(*batch, strict=True)
        rows, columns = cells[list(indices)].T[..., None]
        probabilities[rows, columns, channels] = classifier(windows, [stain] * len(windows))
    median = round(float(np.median(sharpnesses)), 3) if sharpnesses else None
    # Rounded, since a network's last digits vary with the size of its batch.
    found = PatternMap(probabilities.round(4), cell_um, median)
    return found, _with_verdicts(tissue, verdicts, chosen, cell_um)


def _fit_stain(slide: Slide, corners: Floats, shares: Floats, size: TilePixels, mpp: Mpp) -> Floats:
    """From windows spread over the slide, preferring those without glass or pen."""
    full = corners[shares >= np.median(shares)]
    sample = slide.read_tiles(full[:: -(-len(full) // STAIN_SAMPLE_WINDOWS)], size, mpp)
    return fit_macenko(window.pixels[::2, ::2] for _, window in sample if window.unread is None)


def _with_verdicts(tissue: TissueMap, verdicts: Bytes, chosen: Mask, cell_um: float) -> TissueMap:
    if (verdicts == Kind.TISSUE).all():
        return tissue
    # An edge cell with no scored neighbour shares the fate of those beside it.
    stranded = ~chosen & ~grow(chosen & (verdicts == Kind.TISSUE), 1)
    verdicts = np.where(stranded, cv2.dilate(verdicts, np.ones((3, 3), np.uint8)), verdicts)
    rows, columns = (
        ((np.arange(side) + 0.5) * tissue.mpp / cell_um).astype(int).clip(max=cells - 1)
        for side, cells in zip(tissue.kinds.shape, verdicts.shape, strict=True)
    )
    kinds = np.where(tissue.kinds == Kind.TISSUE, verdicts[np.ix_(rows, columns)], tissue.kinds)
    return replace(tissue, kinds=kinds)
