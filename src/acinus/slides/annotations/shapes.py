"""What every annotation format is read into."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element

import numpy as np
import shapely
from shapely import Geometry

from acinus.errors import AnnotationError
from acinus.slides.source import MAX_COORDINATE
from acinus.units import Floats

MAX_CROSSINGS = 20_000


@dataclass(frozen=True)
class Shape:
    area: Geometry
    names: tuple[str, ...]
    """Whatever may hold its class, the most telling first."""


@dataclass
class Drawing:
    from_bounds: bool
    """Whether coordinates start at the scanned area's corner, and not at OpenSlide's origin."""
    shapes: list[Shape] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    """What encloses no area, by kind."""
    mpp: float | None = None
    """The pixel size of the slide that was drawn on, where the file records it."""

    def add(self, area: Geometry, names: Iterable[str | None]) -> None:
        if area.is_empty:
            self.skipped["empty outline"] += 1
        else:
            given = (name.strip() for name in names if name and name.strip())
            self.shapes.append(Shape(area, tuple(dict.fromkeys(given))))


def enclosed(points: Floats) -> Geometry:
    """All that a ring goes round, also where it crosses itself."""
    if len(np.unique(_on_a_slide(points), axis=0)) < 3:
        return shapely.Polygon()
    _refuse_a_scribble(points)
    return shapely.make_valid(shapely.Polygon(points), method="structure", keep_collapsed=False)


def _refuse_a_scribble(points: Floats) -> None:
    """Points out of order cross millions of times, which takes minutes and gigabytes to repair."""
    if len(points) ** 2 <= 2 * MAX_CROSSINGS or shapely.LinearRing(points).is_simple:
        return
    edges = shapely.linestrings(np.stack([points[:-1], points[1:]], axis=1))
    index, crossings = shapely.STRtree(edges), 0
    for start in range(0, len(edges), 64):
        crossings += index.query(edges[start : start + 64], "crosses").shape[1] / 2
        if crossings > MAX_CROSSINGS:
            raise AnnotationError(f"An outline crosses itself over {MAX_CROSSINGS:,} times.")


def _on_a_slide(points: Floats) -> Floats:
    if not (np.abs(points) < MAX_COORDINATE).all():
        raise ValueError("a coordinate is not a place on a slide")
    return points


def points_of(vertices: Iterable[Element]) -> Floats:
    pairs = [[number(vertex.attrib[axis]) for axis in "XY"] for vertex in vertices]
    return _on_a_slide(np.array(pairs).reshape(-1, 2))


def number(text: str) -> float:
    """Both XML programs write a decimal comma in locales that have one."""
    return float(text.replace(",", "."))
