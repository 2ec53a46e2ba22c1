"""ASAP XML: annotations in named groups."""

import re
from xml.etree.ElementTree import Element

from acinus.slides.annotations.shapes import Drawing, enclosed, points_of

_NOT_AREAS = {"dot": "point", "pointset": "point", "measurement": "ruler"}
_STOCK_NAME = re.compile(r"None|Annotation \d+")


def read_asap(root: Element) -> Drawing:
    """A spline is taken as the polygon through its control points."""
    drawing = Drawing(from_bounds=False)
    parents = {group.get("Name"): group.get("PartOfGroup", "") for group in root.iter("Group")}
    for annotation in root.iter("Annotation"):
        if kind := _NOT_AREAS.get(annotation.get("Type", "").casefold()):
            drawing.skipped[kind] += 1
            continue
        corners = sorted(annotation.iter("Coordinate"), key=lambda c: int(c.get("Order", 0)))
        group = annotation.get("PartOfGroup", "")
        names = [group, annotation.get("Name", ""), parents.get(group, "")]
        names = [name for name in names if not _STOCK_NAME.fullmatch(name)]
        drawing.add(enclosed(points_of(corners)), [*names, annotation.get("Color", "").lower()])
    return drawing
