"""What the viewer draws over a slide."""

import zlib
from typing import Literal

import shapely
from sqlalchemy.orm import Session

from acinus.analysis.result import Analysis, Heat, Point, Polygon
from acinus.clinical.patterns import CLASSES, CRIBRIFORM
from acinus.export.style import STYLES, Style
from acinus.records import Record
from acinus.workstation.accounts.actor import Actor
from acinus.workstation.cases.blinding import is_withheld
from acinus.workstation.cases.regions import Drawn, drawn_on
from acinus.workstation.cases.suggestion import piece_name
from acinus.workstation.store.schema import Slide
from acinus.workstation.viewer.places import Place, places_of

REGION_STYLES = {
    "benign": Style("Benign", (0, 140, 70)),
    "gleason3": STYLES["gleason3"],
    "gleason4": STYLES["gleason4"],
    "cribriform": STYLES["cribriform"],
    "gleason5": STYLES["gleason5"],
}
_PATTERNS = CLASSES[1:]
_EXCLUDED = ("pen", "fold", "blur", "unread", "black")
_HEAT, _ATTENTION, _UNFAMILIAR = (0, 150, 136), (0, 190, 255), (0, 95, 115)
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
    style: Literal["fill", "hatch", "dots", "outline", "heat"]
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
    flagged: bool = False
    """It shows a reason for review, so it starts switched on."""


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
    flagged = {reason.code for reason in analysis.reasons} if analysis and not hidden else set()
    lacking = "withheld" if hidden else "not assessed" if analysis else "not analysed"
    layers = [
        {"key": key, "name": name, "flagged": key in flagged}
        | ({"state": "shown", "paints": paints[key]} if key in paints else {"state": lacking})
        for key, name in _NAMES.items()
    ]
    places = list(places_of(analysis)) if analysis and not hidden else []
    return Overlays.model_validate(
        {"layers": layers, "places": places, "drawn": drawn_on(db, actor, slide)}
    )


def _polygons(analysis: Analysis, *kinds: str) -> list[Polygon]:
    return [p for region in analysis.regions if region.kind in kinds for p in region.polygons]


def _outlined(heat: Heat) -> list[Polygon]:
    joined = shapely.union_all([shapely.box(x, y, x + 1, y + 1) for x, y, _ in heat.cells])
    return [
        tuple(tuple((x * heat.size_px, y * heat.size_px) for x, y in ring.coords) for ring in rings)
        for rings in map(shapely.get_rings, shapely.get_parts(joined.simplify(0)))
    ]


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
                style="dots",
                polygons=_outlined(unfamiliar),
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
