"""Slide + model -> Analysis."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from acinus.analysis.cribriform import assess_cribriform
from acinus.analysis.foci import Foci
from acinus.analysis.measure import MappedPiece, map_pieces, measure_piece, pool_tumour
from acinus.analysis.pattern_map import PatternFeed, PatternMap
from acinus.analysis.regions import trace_regions
from acinus.analysis.result import Analysis, Cells, ModelFacts, Picture, SlideFacts, Status
from acinus.analysis.review import reasons_for_review, status_of
from acinus.analysis.slide_grade import BagFeed, grade_bag
from acinus.analysis.spots import rank_spots
from acinus.analysis.sweep import sweep
from acinus.analysis.unfamiliar import find_unfamiliar
from acinus.errors import UsageError
from acinus.files import printable
from acinus.models.bag import Bag
from acinus.models.folder import DEFAULT_MODEL, Model, load_model
from acinus.models.patterns_part import MinimumFocus
from acinus.progress import Progress, silent
from acinus.slides.scale import upsampling
from acinus.slides.slide import Slide, open_slide
from acinus.slides.stain import check_stated_stain
from acinus.slides.tissue import EXCLUDED, Kind, TissueMap, find_tissue, read_overview
from acinus.units import Mask, Mpp, area_mm2
from acinus.version import __version__

MIN_SOUND_SHARE = 0.5
"""With less of the tissue sharp and readable the grader, which sees it all, gives no opinion."""
_NO_CANCER = PatternMap(np.eye(4, dtype=np.float32)[None, :1], 1e6)
"""Stands in where a model has no pattern part, so that the tissue is still measured."""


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
        return analyse_open(opened, model, progress)[0]


def analyse_open(slide: Slide, model: Model, progress: Progress) -> tuple[Analysis, Bag | None]:
    """Also gives the bag that the grader read, for those who grade a specimen's slides as one."""
    upsampling(slide.mpp, _finest_mpp(model))
    overview = read_overview(slide, progress)
    tissue, embedding = find_tissue(slide, overview), model.card.embedding_of("grader")
    mapping = PatternFeed(slide, tissue, model.classifier) if model.card.patterns else None
    bagging = embedding and BagFeed(
        slide, tissue, model.embedder(embedding), model.card.spread_of("grader"), judges=not mapping
    )
    feeds = [feed for feed in (mapping, bagging) if feed]
    sweep(slide, feeds, progress)
    verdicts = feeds[0].verdicts
    assert verdicts
    tissue = verdicts.applied()
    bag = bagging.bag() if bagging and _mostly_sound(tissue) else None
    more: dict[str, Any] = {"picture": Picture(overview.pixels, overview.mpp)}
    more |= find_unfamiliar(tissue, feeds, slide.mpp)
    if bagging and bag:
        more |= grade_bag(bag, model, bagging.windows.cell_um / slide.mpp)
    patterns = mapping.pattern_map(tissue) if mapping else None
    return assess(slide, tissue, patterns, model, sharpness=verdicts.sharpness, **more), bag


def assess(
    slide: Slide, tissue: TissueMap, patterns: PatternMap | None, model: Model, **more: Any
) -> Analysis:
    """Apply the model's minimum focus and the clinical rules. `more` are fields already known."""
    part = model.card.patterns
    rule, known = (part.minimum_focus, part.known_patterns) if part else (MinimumFocus(), [])
    mapped = map_pieces(tissue, patterns or _NO_CANCER)
    foci = [piece.foci(rule) for piece in mapped]
    pieces = tuple(measure_piece(*pair, known) for pair in zip(mapped, foci, strict=True))
    tumour = pool_tumour(pieces)
    chances = [piece.cancer_probability(rule) for piece in mapped if piece.scorable.any()]
    if not patterns:
        chances = [1 - more["grader"].probabilities[0]] if "grader" in more else []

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
            upsampling=upsampling(slide.mpp, _finest_mpp(model)),
        ),
        acinus_version=__version__,
        patterns_assessed=bool(patterns),
        tumour=tumour,
        cancer_probability=round(max(chances), 3) if chances else None,
        tissue_mm2=round(sum(piece.area_mm2 for piece in pieces), 5),
        excluded_mm2={kind.name.lower(): area_of(kind) for kind in EXCLUDED},
        pieces=pieces,
        spots=rank_spots(list(zip(mapped, foci, pieces, strict=True)), tumour),
        regions=tuple(trace_regions(tissue, mapped, foci)),
        cells=_cells(patterns.coarsened(), slide.mpp) if patterns else None,
        **more,
    )
    if model.card.cribriform:
        found = assess_cribriform(slide, tissue, _pattern4(tissue, mapped, foci), analysis, model)
        analysis = analysis.model_copy(update=found)
    analysis = analysis.model_copy(update={"status": status_of(analysis)})
    return analysis.model_copy(update={"reasons": reasons_for_review(analysis, known)})


def _mostly_sound(tissue: TissueMap) -> bool:
    sound = np.count_nonzero(tissue.kinds == Kind.TISSUE)
    return bool(sound >= MIN_SOUND_SHARE * np.count_nonzero(tissue.kinds >= Kind.TISSUE))


def _finest_mpp(model: Model) -> Mpp:
    own = [model.patterns.network.scale] if model.card.patterns else []
    return min([*own, *(embedding.read_mpp for embedding in model.card.embeddings)])


def _pattern4(tissue: TissueMap, pieces: Sequence[MappedPiece], foci: Sequence[Foci]) -> Mask:
    found = np.zeros(tissue.kinds.shape, bool)
    for piece, own in zip(pieces, foci, strict=True):
        found[piece.patch.box] |= own.patterns == 4
    return found


def _cells(patterns: PatternMap, slide_mpp: Mpp) -> Cells:
    scored = patterns.probabilities.any(axis=2)
    values = patterns.probabilities[scored].astype(float).round(4)
    rows = np.column_stack([np.argwhere(scored)[:, ::-1], values])
    return Cells(size_px=patterns.cell_um / slide_mpp, scored=rows.tolist())
