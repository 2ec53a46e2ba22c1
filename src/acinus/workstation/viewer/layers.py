"""What the viewer draws over a slide, and the places that it offers to jump to."""

import zlib
from collections.abc import Iterator
from typing import Literal

import shapely
from sqlalchemy.orm import Session

from acinus.analysis.result import Analysis, Point, Polygon
from acinus.clinical.patterns import CLASSES, CRIBRIFORM
from acinus.export.style import STYLES, Style
from acinus.records import Record
from acinus.workstation.accounts.actor import Actor
from acinus.workstation.cases.blinding import is_withheld
from acinus.workstation.cases.regions import Drawn, drawn_on
from acinus.workstation.cases.suggestion import piece_name
from acinus.workstation.store.schema import Slide

MAX_PLACES = 60
REGION_STYLES = {
    "benign": Style("Benign", (0, 140, 70)),
    "gleason3": STYLES["gleason3"],
    "gleason4": STYLES["gleason4"],
    "cribriform": STYLES["cribriform"],
    "gleason5": STYLES["gleason5"],
}
_PATTERNS = CLASSES[1:]
_GRAVEST_FIRST = ("gleason5", CRIBRIFORM, "gleason4", "gleason3")
_EXCLUDED = ("pen", "fold", "blur", "unread", "black")
_HEAT, _ATTENTION, _UNFAMILIAR = (0, 150, 136), (0, 190, 255), (40, 40, 40)
_NAMES = {
    "patterns": "Gleason patterns",
    "spots": "Suspicious spots",
    "probability": "Cancer probability",
    "cribriform": "Cribriform",
    "attention": "Attention",
    "unfamiliar": "Unfamiliar tissue",
    "excluded": "Excluded areas",
    "pieces": "Tissue pieces",
}


class Paint(Record):
    """One line of a layer's legend, and what it covers."""

    name: str
    colour: tuple[int, int, int]
    style: Literal["fill", "hatch", "outline", "heat"]
    polygons: list[Polygon] = []
    cell_px: float = 0
    cells: list[tuple[int, int, float]] = []
    """Column, row and a value from 0 to 1."""
    labels: list[tuple[Point, str]] = []


class Layer(Record):
    key: str
    name: str
    state: Literal["shown", "not assessed", "withheld", "not analysed"]
    paints: list[Paint] = []


class Place(Record):
    title: str
    detail: str
    colour: tuple[int, int, int]
    box: tuple[float, float, float, float]
    centre: Point


class Overlays(Record):
    layers: list[Layer]
    places: list[Place]
    drawn: list[Drawn]


def analysis_of(slide: Slide) -> Analysis | None:
    stored = slide.analysis
    return Analysis.model_validate_json(zlib.decompress(stored.whole)) if stored else None


def overlays_of(db: Session, actor: Actor, slide: Slide) -> Overlays:
    analysis, hidden = analysis_of(slide), is_withheld(db, actor, slide.specimen)
    paints = {"pieces": _pieces(analysis, slide)} if analysis else {}
    if analysis and not hidden:
        paints |= _suggested(analysis)
    lacking = "withheld" if hidden else "not assessed" if analysis else "not analysed"
    layers = [
        {"key": key, "name": name}
        | ({"state": "shown", "paints": paints[key]} if key in paints else {"state": lacking})
        for key, name in _NAMES.items()
    ]
    places = list(_places(analysis)) if analysis and not hidden else []
    return Overlays.model_validate(
        {"layers": layers, "places": places, "drawn": drawn_on(db, actor, slide)}
    )


def _polygons(analysis: Analysis, *kinds: str) -> list[Polygon]:
    return [p for region in analysis.regions if region.kind in kinds for p in region.polygons]


def _pieces(analysis: Analysis, slide: Slide) -> list[Paint]:
    """Where the tissue is suggests nothing, and the reader needs it to confirm the cores."""
    counted = [own.id for own in slide.specimen.slides if own.counted]
    labels = [
        (p.axis[0], piece_name(counted, slide.id, p.number)) for p in analysis.pieces if p.axis
    ]
    outlines = [polygon[:1] for polygon in _polygons(analysis, "tissue")]
    colour = STYLES["tissue"].colour
    return [Paint(name="Piece", colour=colour, style="outline", polygons=outlines, labels=labels)]


def _suggested(analysis: Analysis) -> dict[str, list[Paint]]:
    spots = [polygon for spot in analysis.spots for polygon in spot.polygons]
    excluded = _polygons(analysis, *_EXCLUDED)
    paints = {
        "excluded": [
            Paint(name="Not scored", colour=STYLES["blur"].colour, style="hatch", polygons=excluded)
        ],
    }
    if analysis.patterns_assessed:
        paints["patterns"] = [
            Paint(style="fill", polygons=_polygons(analysis, kind), **vars(STYLES[kind]))
            for kind in _PATTERNS
        ]
        paints["spots"] = [Paint(style="outline", polygons=spots, **vars(STYLES["spot"]))]
    if analysis.cribriform_map:
        foci = _polygons(analysis, CRIBRIFORM)
        paints["cribriform"] = [Paint(style="hatch", polygons=foci, **vars(STYLES[CRIBRIFORM]))]
    if attention := analysis.attention:
        most = max(weight for *_, weight in attention.cells) or 1
        paints["attention"] = [
            Paint(
                name="Attention: where the grader looked, not a probability of cancer",
                colour=_ATTENTION,
                style="heat",
                cell_px=attention.size_px,
                cells=[(column, row, round(own / most, 2)) for column, row, own in attention.cells],
            )
        ]
    if unfamiliar := analysis.unfamiliar_map:
        paints["unfamiliar"] = [
            Paint(
                name="Unlike what the model learnt from",
                colour=_UNFAMILIAR,
                style="heat",
                cell_px=unfamiliar.size_px,
                cells=[(column, row, 1) for column, row, _ in unfamiliar.cells],
            )
        ]
    if cells := analysis.cells:
        values = [(column, row, round(1 - benign, 2)) for column, row, benign, *_ in cells.scored]
        heat = Paint(
            name="P(cancer), 0 to 1",
            colour=_HEAT,
            style="heat",
            cell_px=cells.size_px,
            cells=values,
        )
        paints["probability"] = [heat]
    return paints


def _places(analysis: Analysis) -> Iterator[Place]:
    """Spots that would raise the group, scored tumour from the highest pattern, other spots."""
    raising: list[tuple[str, str, str, tuple[Polygon, ...]]] = []
    others: list[tuple[str, str, str, tuple[Polygon, ...]]] = []
    for spot in analysis.spots[:MAX_PLACES]:
        raises = spot.raises_group and bool(analysis.tumour)
        title = f"Spot {spot.rank}{' ↑' * raises}"
        detail = f"Pattern {spot.pattern}? {spot.confidence:.0%}"
        (raising if raises else others).append((title, detail, "spot", spot.polygons))
    scored = [region for region in analysis.regions if region.kind in _GRAVEST_FIRST]
    scored.sort(key=lambda region: (_GRAVEST_FIRST.index(region.kind), -region.area_mm2))
    foci = [
        (STYLES[own.kind].short_name, f"{own.area_mm2:.2f} mm²", own.kind, own.polygons)
        for own in scored[:MAX_PLACES]
    ]
    for title, detail, kind, polygons in (*raising, *foci, *others):
        if polygons:
            area = max((shapely.Polygon(p[0], p[1:]) for p in polygons), key=shapely.area)
            centre = area.representative_point().coords[0]
            colour = STYLES[kind].colour
            yield Place(title=title, detail=detail, colour=colour, box=area.bounds, centre=centre)
