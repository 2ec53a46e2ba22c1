"""Regions as ASAP XML: a group for each class."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element, SubElement

import shapely

from acinus.analysis.outlines import shape_of
from acinus.analysis.result import Analysis, SlideFacts
from acinus.export.outlines import outlines_of
from acinus.export.style import STYLES


def to_asap(analysis: Analysis, slide: SlideFacts) -> Element:
    root, outlines = Element("ASAP_Annotations"), outlines_of(analysis)
    annotations, groups = SubElement(root, "Annotations"), SubElement(root, "AnnotationGroups")
    for style in dict.fromkeys(STYLES[outline.kind] for outline in outlines):
        group = SubElement(groups, "Group", Name=style.name, PartOfGroup="None", Color=style.hex)
        SubElement(group, "Attributes")
    left, top = slide.origin
    for outline in outlines:
        style = STYLES[outline.kind]
        for part in _without_holes(shape_of(outline.polygons)):
            own = {"Name": outline.name, "PartOfGroup": style.name, "Color": style.hex}
            annotation = SubElement(annotations, "Annotation", own, Type="Polygon")
            points = SubElement(annotation, "Coordinates")
            for order, (x, y) in enumerate(part.exterior.coords[:-1]):
                place = {"X": f"{x + left:.2f}", "Y": f"{y + top:.2f}"}
                SubElement(points, "Coordinate", place, Order=str(order))
    return root


def _without_holes(shape: shapely.Geometry) -> Iterator[shapely.Polygon]:
    """ASAP has no holes, so a polygon is cut in two through one until none is left."""
    for part in shapely.get_parts(shape):
        if part.geom_type != "Polygon" or part.is_empty:
            continue
        if not part.interiors:
            yield part
            continue
        inside = shapely.point_on_surface(shapely.polygons(list(part.interiors)))
        middle = sorted(shapely.get_x(inside))[len(inside) // 2]
        left, top, right, bottom = part.bounds
        for half in shapely.box([left, middle], top, [middle, right], bottom):
            yield from _without_holes(part & half)
