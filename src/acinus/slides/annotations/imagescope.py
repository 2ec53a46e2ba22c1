"""Aperio ImageScope XML: layers of regions."""

import re
from dataclasses import dataclass
from xml.etree.ElementTree import Element

import numpy as np
import shapely
from shapely import Geometry

from acinus.slides.annotations.shapes import Drawing, enclosed, number, points_of

_OUTLINES, _ELLIPSE = ("0", "1"), "2"
_NOT_AREAS = {"3": "arrow", "4": "ruler", "5": "point"}
_STOCK_NAME = re.compile(r"description|layer \d+", re.IGNORECASE)


@dataclass
class _Region:
    layer: Element
    area: Geometry
    names: list[str]


def read_imagescope(root: Element) -> Drawing:
    mpp = number(root.get("MicronsPerPixel") or "0")
    drawing = Drawing(from_bounds=False, mpp=mpp if 0 < mpp < np.inf else None)
    regions: list[_Region] = []
    holes: list[_Region] = []
    for layer in root.iter("Annotation"):
        layer_names = [layer.get("Name", ""), *_attributes(layer), _colour(layer)]
        for region in layer.iter("Region"):
            kind = region.get("Type", "0")
            if kind not in (*_OUTLINES, _ELLIPSE):
                drawing.skipped[_NOT_AREAS.get(kind, "other shape")] += 1
                continue
            own = [region.get("Text", ""), *_attributes(region, with_names=False)]
            names = [name for name in own + layer_names if not _STOCK_NAME.fullmatch(name)]
            found = _Region(layer, _area(region, kind), names)
            (holes if region.get("NegativeROA") == "1" else regions).append(found)
    _cut(holes, regions)
    for found in regions:
        drawing.add(found.area, found.names)
    return drawing


def _area(region: Element, kind: str) -> Geometry:
    """Type 1 is called a rectangle, but real files hold whole outlines there."""
    points = points_of([*region.iter("Vertex"), *region.iter("V")])
    if len(points) == 2 and kind == _ELLIPSE:
        angles = np.linspace(0, 2 * np.pi, 256, endpoint=False)
        circle = np.column_stack([np.cos(angles), np.sin(angles)])
        points = points.mean(axis=0) + circle * np.ptp(points, axis=0) / 2
    elif len(points) == 2 and kind == "1":
        points = shapely.get_coordinates(shapely.box(*points.ravel()))
    return enclosed(points)


def _cut(holes: list[_Region], regions: list[_Region]) -> None:
    """A hole cuts its own layer, or all layers if it meets nothing in its own.

    A region that lies wholly inside the hole was drawn there on purpose, and stays.
    """
    index = shapely.STRtree([region.area for region in regions])
    for hole in holes:
        near = (regions[position] for position in index.query(hole.area, "intersects"))
        met = [region for region in near if not hole.area.contains_properly(region.area)]
        for region in [region for region in met if region.layer is hole.layer] or met:
            region.area = region.area.difference(hole.area)


def _attributes(element: Element, *, with_names: bool = True) -> list[str]:
    """A region's attributes are named by column number, so only their values tell."""
    fields = ("Value", "Name") if with_names else ("Value",)
    return [a.get(key, "") for a in element.findall("Attributes/Attribute") for key in fields]


def _colour(layer: Element) -> str:
    """Stored as Windows does, with red in the lowest byte."""
    stored = layer.get("LineColor")
    return "#" + (int(stored) & 0xFFFFFF).to_bytes(3, "little").hex() if stored else ""
