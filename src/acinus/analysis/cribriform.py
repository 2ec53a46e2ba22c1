"""Looking for cribriform glands, inside the pattern 4 that was scored and nowhere else."""

from collections.abc import Iterator, Sequence

import numpy as np
import shapely

from acinus.analysis.outlines import outline, polygons_of, shape_of
from acinus.analysis.result import Analysis, Heat, Region
from acinus.analysis.review import MAX_EXCLUDED_SHARE, excluded_share
from acinus.analysis.sweep import Feed, sweep
from acinus.analysis.windows import Windows, fit_stain, plan_windows, well_filled, windows_on
from acinus.clinical.findings import Finding
from acinus.models.cribriform import cribriform_chances, whitened
from acinus.models.folder import Model
from acinus.slides import reader
from acinus.slides.morphology import Patch, patches
from acinus.slides.slide import Slide
from acinus.slides.tiles import cell_shares
from acinus.slides.tissue import TissueMap
from acinus.units import Floats, Mask, Rgb, area_mm2


def assess_cribriform(
    slide: Slide, tissue: TissueMap, pattern4: Mask, analysis: Analysis, model: Model
) -> dict[str, object]:
    """The fields of `analysis` that the cribriform part fills. `pattern4` is on the tissue map."""
    part = model.card.cribriform
    assert part
    size, mpp = part.embedding.encoder.input_px, part.embedding.read_mpp
    shares = cell_shares(pattern4, size * mpp / tissue.mpp)
    windows = windows_on(slide, shares, well_filled(shares, part.min_share), size, size, mpp)
    chances = np.full(len(windows), np.nan)
    if len(windows):
        stain = fit_stain(slide, plan_windows(slide, tissue, size, size, mpp), part.embedding.stain)
        sweep(slide, [_CribriformFeed(windows, pattern4, tissue, model, stain, chances)])
    positive = np.zeros(shares.shape, bool)
    positive[*windows.cells[chances >= part.threshold].T] = True
    found = _foci(positive, windows.cell_um, pattern4, tissue, analysis.regions)
    foci = [focus for focus in found if focus.area_mm2 >= part.min_focus_mm2]
    judged = np.isfinite(chances)
    # A focus or a pattern 4 that was too small to score, or tissue left out, may hold some.
    in_doubt = (
        positive.any()
        or not judged.all()
        or not analysis.pieces
        or ((analysis.grader_group or 0) >= 2 and not len(windows))
        or any(spot.pattern == 4 for spot in analysis.spots)
        or excluded_share(analysis) > MAX_EXCLUDED_SHARE
    )
    absent = Finding.CANNOT_BE_DETERMINED if in_doubt else Finding.NOT_IDENTIFIED
    cells = np.column_stack([windows.cells[judged, ::-1], chances[judged].round(4)]).tolist()
    return {
        "cribriform": Finding.PRESENT if foci else absent,
        "cribriform_mm2": round(sum(focus.area_mm2 for focus in foci), 5),
        "cribriform_foci": len(foci),
        "cribriform_map": Heat(size_px=windows.cell_um / slide.mpp, cells=cells),
        "regions": (*analysis.regions, *foci),
    }


class _CribriformFeed(Feed):
    def __init__(
        self,
        windows: Windows,
        pattern4: Mask,
        tissue: TissueMap,
        model: Model,
        stain: Floats | None,
        chances: Floats,
    ) -> None:
        assert model.card.cribriform
        self._embedder = model.embedder(model.card.cribriform.embedding)
        self._head = model.cribriform_head
        super().__init__(windows, self._embedder.batch_size, self._embedder.for_one_core)
        self._pattern4, self._tissue, self._stain, self._chances = pattern4, tissue, stain, chances

    def prepare(self, index: int, region: reader.Region) -> Rgb | None:
        windows, shape = self.windows, self._pattern4.shape
        along = (np.arange(windows.size) + 0.5) * windows.mpp
        rows, columns = (
            ((cell * windows.cell_um + along) / self._tissue.mpp).astype(int)
            for cell in windows.cells[index]
        )
        inside = self._pattern4[np.ix_(rows.clip(max=shape[0] - 1), columns.clip(max=shape[1] - 1))]
        if region.unread is not None and region.unread[inside].any():
            return None
        return whitened(region.pixels, inside)

    def run(self, indices: list[int], windows: list[Rgb]) -> None:
        features = self._embedder(windows, [self._stain] * len(windows))
        self._chances[indices] = cribriform_chances(self._head, features)


def _foci(
    positive: Mask, cell_um: float, pattern4: Mask, tissue: TissueMap, regions: Sequence[Region]
) -> Iterator[Region]:
    """Positive tiles that touch are one focus, which is the pattern 4 in them."""
    if not positive.any():
        return
    scored = [(own.piece, shape_of(own.polygons)) for own in regions if own.kind == "gleason4"]
    index = shapely.STRtree([shape for _, shape in scored])
    rows, columns = (
        ((np.arange(side) + 0.5) * tissue.mpp / cell_um).astype(int) for side in pattern4.shape
    )
    for tiles in patches(positive):
        down, across = (
            np.flatnonzero((own >= side.start) & (own < side.stop))
            for own, side in zip((rows, columns), tiles.box, strict=True)
        )
        box = np.s_[down[0] : down[-1] + 1, across[0] : across[-1] + 1]
        own = np.ix_(rows[down] - tiles.box[0].start, columns[across] - tiles.box[1].start)
        inside = tiles.mask[own] & pattern4[box]
        # Outlines are smoothed, so this one is cut back to those of the pattern.
        shape = shape_of(outline(Patch(box, inside), tissue.downsample))
        parts = [(scored[i][0], shape & scored[i][1]) for i in index.query(shape, "intersects")]
        if polygons := polygons_of(shapely.union_all([part for _, part in parts])):
            piece = max(parts, key=lambda part: part[1].area)[0]
            area = round(area_mm2(inside, tissue.mpp), 6)
            yield Region(kind="cribriform", piece=piece, area_mm2=area, polygons=polygons)
