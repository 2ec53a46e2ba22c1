"""The gallery: the places on a slide that the viewer offers to jump to."""

from collections.abc import Iterator

import shapely

from acinus.analysis.result import Analysis, Point, Polygon
from acinus.clinical.patterns import CRIBRIFORM
from acinus.export.style import STYLES
from acinus.records import Record

MAX_PLACES = 60
_GRAVEST_FIRST = ("gleason5", CRIBRIFORM, "gleason4", "gleason3")


class Place(Record):
    title: str
    detail: str
    colour: tuple[int, int, int]
    box: tuple[float, float, float, float]
    centre: Point


def places_of(analysis: Analysis) -> Iterator[Place]:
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
        (STYLES[own.kind].short_name, _area(own.area_mm2), own.kind, own.polygons)
        for own in scored[:MAX_PLACES]
    ]
    for title, detail, kind, polygons in (*raising, *foci, *others):
        if polygons:
            area = max((shapely.Polygon(p[0], p[1:]) for p in polygons), key=shapely.area)
            centre = area.representative_point().coords[0]
            colour = STYLES[kind].colour
            yield Place(title=title, detail=detail, colour=colour, box=area.bounds, centre=centre)


def _area(mm2: float) -> str:
    return f"{mm2:.2f} mm²" if mm2 >= 0.01 else "< 0.01 mm²"
