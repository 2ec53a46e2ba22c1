"""Slide + model -> Analysis."""

from contextlib import nullcontext
from pathlib import Path

import numpy as np

from acinus.analysis.measure import map_pieces, measure_piece, pool_tumour
from acinus.analysis.pattern_map import PatternMap, map_patterns
from acinus.analysis.regions import trace_regions
from acinus.analysis.result import Analysis, Cells, ModelFacts, Picture, SlideFacts, Status
from acinus.analysis.review import reasons_for_review, status_of
from acinus.analysis.spots import rank_spots
from acinus.errors import UsageError
from acinus.files import printable
from acinus.models.folder import DEFAULT_MODEL, Model, load_model
from acinus.progress import Progress, silent
from acinus.slides.scale import upsampling
from acinus.slides.slide import Slide, open_slide
from acinus.slides.stain import check_stated_stain
from acinus.slides.tissue import EXCLUDED, Kind, TissueMap, find_tissue, read_overview
from acinus.units import Mpp, area_mm2
from acinus.version import __version__


def analyse(
    slide: str | Path | Slide,
    model: str | Path | Model = DEFAULT_MODEL,
    *,
    mpp: float | None = None,
    stain: str | None = None,
    progress: Progress = silent,
) -> Analysis:
    """Grade one slide in this process. Raises SlideError where it cannot be graded at all."""
    model = load_model(model)
    model.check_grades_prostate()
    check_stated_stain(stain)
    if isinstance(slide, Slide) and mpp is not None:
        raise UsageError("The slide is already open: give mpp to open_slide instead.")
    with nullcontext(slide) if isinstance(slide, Slide) else open_slide(slide, mpp) as opened:
        upsampling(opened.mpp, model.patterns.network.scale)
        overview = read_overview(opened, progress)
        tissue = find_tissue(opened, overview)
        patterns, tissue = map_patterns(opened, tissue, model.classifier, progress)
        analysis = assess(opened, tissue, patterns, model)
    return analysis.model_copy(update={"picture": Picture(overview.pixels, overview.mpp)})


def assess(slide: Slide, tissue: TissueMap, patterns: PatternMap, model: Model) -> Analysis:
    """Apply the model's minimum focus and the clinical rules to a pattern map."""
    rule, known = model.patterns.minimum_focus, model.patterns.known_patterns
    mapped = map_pieces(tissue, patterns)
    foci = [piece.foci(rule) for piece in mapped]
    pieces = tuple(measure_piece(*pair, known) for pair in zip(mapped, foci, strict=True))
    tumour = pool_tumour(pieces)
    chances = [piece.cancer_probability(rule) for piece in mapped if piece.scorable.any()]

    def area_of(kind: Kind) -> float:
        return round(area_mm2(tissue.kinds == kind, tissue.mpp), 5)

    analysis = Analysis(
        path=printable(slide.path),
        status=Status.GRADED,
        model=ModelFacts.of(model),
        slide=SlideFacts(
            format=slide.format,
            width=slide.width,
            height=slide.height,
            mpp=slide.mpp,
            file_mpp=slide.file_mpp,
            origin=slide.origin,
            upsampling=upsampling(slide.mpp, model.patterns.network.scale),
        ),
        acinus_version=__version__,
        tumour=tumour,
        cancer_probability=round(max(chances), 3) if chances else None,
        tissue_mm2=round(sum(piece.area_mm2 for piece in pieces), 5),
        excluded_mm2={kind.name.lower(): area_of(kind) for kind in EXCLUDED},
        sharpness=patterns.sharpness,
        pieces=pieces,
        spots=rank_spots(list(zip(mapped, foci, pieces, strict=True)), tumour),
        regions=tuple(trace_regions(tissue, mapped, foci)),
        cells=_cells(patterns, slide.mpp),
    )
    verdict = {"status": status_of(analysis), "reasons": reasons_for_review(analysis, known)}
    return analysis.model_copy(update=verdict)


def _cells(patterns: PatternMap, slide_mpp: Mpp) -> Cells:
    scored = patterns.probabilities.any(axis=2)
    values = patterns.probabilities[scored].astype(float).round(4)
    rows = np.column_stack([np.argwhere(scored)[:, ::-1], values])
    return Cells(size_px=patterns.cell_um / slide_mpp, scored=rows.tolist())
