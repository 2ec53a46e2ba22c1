"""The grader's opinion of a slide, from the features of all its tiles."""

import numpy as np

from acinus.analysis.result import Grading, Heat
from acinus.analysis.sweep import Feed
from acinus.analysis.verdicts import Verdicts
from acinus.analysis.windows import Windows, fit_stain, plan_windows
from acinus.models.bag import Bag
from acinus.models.embedder import Embedder
from acinus.models.familiarity import Spread
from acinus.models.features import Embedding
from acinus.models.folder import Model
from acinus.slides.quality import laplacian_variance
from acinus.slides.reader import Region
from acinus.slides.slide import Slide
from acinus.slides.tissue import TissueMap
from acinus.units import Rgb


def plan_bag(slide: Slide, tissue: TissueMap, embedding: Embedding) -> Windows:
    """A bag's tiles. `acinus embed` and `analyse` both take these."""
    size = embedding.encoder.input_px
    return plan_windows(slide, tissue, size, size, embedding.read_mpp)


class BagFeed(Feed):
    """Blurred tiles stay in the bag, as they did in training. It is the gate that may mask them."""

    def __init__(
        self,
        slide: Slide,
        tissue: TissueMap,
        embedder: Embedder,
        spread: Spread | None,
        judges: bool,
    ) -> None:
        windows = plan_bag(slide, tissue, embedder.embedding)
        super().__init__(windows, embedder.batch_size, embedder.for_one_core)
        self.verdicts = Verdicts(tissue, self.windows) if judges else None
        self._embedder, self._spread = embedder, spread
        self._stain = fit_stain(slide, self.windows, embedder.embedding.stain)
        self._features = np.zeros((len(self.windows), embedder.embedding.width), np.float32)
        self._sharpness = np.full(len(self.windows), np.nan, np.float32)

    def bag(self) -> Bag:
        """Its coordinates are the tiles' columns and rows."""
        read = np.isfinite(self._sharpness)
        features = self._features if read.all() else self._features[read]
        return Bag(features, self.windows.cells[read, ::-1], self._sharpness[read])

    def prepare(self, index: int, region: Region) -> Rgb | None:
        if self.verdicts:
            self.verdicts.usable(index, region)
        return region.pixels if region.unread is None else None

    def run(self, indices: list[int], windows: list[Rgb]) -> None:
        self._features[indices] = self._embedder(windows, [self._stain] * len(windows))
        if self._spread:
            self.distances[indices] = self._spread.distances(self._features[indices])
        self._sharpness[indices] = list(map(laplacian_variance, windows))


def grade_bag(bag: Bag, model: Model, tile_px: float) -> dict[str, object]:
    """The fields of an `Analysis` that the grader fills. `tile_px` is in slide pixels."""
    part = model.card.grader
    if part is None or not len(bag.features):
        return {}
    raw, attention = model.grader([bag])
    [group], [probabilities], sets = part.conclude(raw[None])
    used = np.isfinite(attention)
    claim = None if sets is None else part.calibration
    grading = Grading(
        probabilities=probabilities.round(4).tolist(),
        calibrated=bool(part.calibration),
        likely=None if sets is None else sets[0].tolist(),
        coverage=claim.coverage if claim else None,
        cohort=claim.fitted_on if claim else None,
        tiles=len(used),
        gated=int((~used).sum()),
    )
    cells = np.column_stack([bag.coords[used], attention[used].round(9)]).tolist()
    heat = Heat(size_px=tile_px, cells=cells)
    return {"grader_group": int(group), "grader": grading, "attention": heat}
