"""Running a tile classifier or a U-Net over a slide's tissue."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from acinus.analysis.sweep import Feed, sweep
from acinus.analysis.verdicts import Verdicts
from acinus.analysis.windows import fit_stain, plan_windows, tissue_shares
from acinus.clinical.patterns import CLASSES, FINER
from acinus.models.classifier import Classifier
from acinus.progress import Progress, silent
from acinus.slides.reader import Region
from acinus.slides.slide import Slide
from acinus.slides.tissue import TissueMap
from acinus.units import Bytes, Floats, Mpp, Rgb

DENSE_MAP_PIXELS = 2
"""Pixels of the tissue map along each cell of a U-Net's map."""
BLUR_SQUARE_UM = 140
STORED_CELL_UM = 64
DENSE_SPECK_MM2 = 0.001
"""Under the smallest gland. A U-Net's map has stray pixels, which a classifier's cannot have."""


@dataclass(frozen=True)
class PatternMap:
    """Probabilities on one grid that starts at the slide's corner, so no block size can move it."""

    probabilities: Floats
    """Rows × columns × (benign, 3, 4, 5); all zero in cells that were not scored."""
    cell_um: float
    speck_mm2: float = 0
    """What is smaller is not even a spot."""

    def coarsened(self) -> PatternMap:
        """In cells few enough to store, each the mean of the scored ones in it."""
        if (factor := round(STORED_CELL_UM / self.cell_um)) < 2:
            return self
        starts = (np.arange(0, side, factor) for side in self.probabilities.shape)
        sums = np.add.reduceat(np.add.reduceat(self.probabilities, next(starts)), next(starts), 1)
        means = sums / np.maximum(sums.sum(axis=2, keepdims=True), 1e-9)
        return PatternMap(means, self.cell_um * factor)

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


class PatternFeed(Feed):
    """Scores each cell from the window centred on it: as a whole, or with a U-Net in detail.

    For a tile classifier, a cell with little tissue takes the mean of its neighbours.
    """

    def __init__(
        self, slide: Slide, tissue: TissueMap, classifier: Classifier, batch_size: int | None = None
    ) -> None:
        network, self._dense = classifier.network, bool(classifier.network.decoder)
        sizes = network.window_px, network.stride_px, network.scale
        windows = plan_windows(slide, tissue, *sizes, edges=self._dense)
        usual = classifier.batch_size, classifier.for_one_core
        super().__init__(windows, *((batch_size, None) if batch_size else usual))
        squares, self._side = (
            max(1, round(windows.cell_um / um)) if self._dense else 1
            for um in (BLUR_SQUARE_UM, DENSE_MAP_PIXELS * tissue.mpp)
        )
        self.verdicts = Verdicts(tissue, windows, squares)
        self._classifier, self._stain = classifier, fit_stain(slide, windows, network.stain)
        channels = [CLASSES.index(FINER.get(name, name)) for name in classifier.classes]
        self._channels = np.eye(len(CLASSES), dtype=np.float32)[channels]
        rows, columns = windows.shares.shape
        self._found = np.zeros((rows, self._side, columns, self._side, len(CLASSES)), np.float32)

    def pattern_map(self, tissue: TissueMap) -> PatternMap:
        """`tissue` has the verdicts applied."""
        rows, side, columns, *_ = self._found.shape
        found, cell_um = self._found.reshape(rows * side, columns * side, -1), self.windows.cell_um
        if self._dense:  # what a U-Net makes of glass or blur must not spread into the tissue
            held = tissue_shares(tissue, cell_um / side)[: rows * side, : columns * side] > 0
            found = found[: len(held), : held.shape[1]] * held[..., None]
        return PatternMap(found, cell_um / side, DENSE_SPECK_MM2 * self._dense)

    def prepare(self, index: int, region: Region) -> Rgb | None:
        return region.pixels if self.verdicts.usable(index, region) else None

    def run(self, indices: list[int], windows: list[Rgb]) -> None:
        stains = [self._stain] * len(windows)
        found, distances = self._classifier.maps_and_distances(windows, stains, self._side)
        self.distances[indices] = distances
        rows, columns = self.windows.cells[indices].T
        # Rounded, since a network's last digits vary with the size of its batch.
        self._found[rows, :, columns] = (found @ self._channels).round(4)


def map_patterns(
    slide: Slide,
    tissue: TissueMap,
    classifier: Classifier,
    progress: Progress = silent,
    batch_size: int | None = None,
) -> tuple[PatternMap, TissueMap]:
    """Also returns the tissue map with what this pass found to be blurred or unreadable."""
    feed = PatternFeed(slide, tissue, classifier, batch_size)
    sweep(slide, [feed], progress)
    tissue = feed.verdicts.applied()
    return feed.pattern_map(tissue), tissue
