"""Regions as Aperio ImageScope XML: a layer for each class, and holes as negative regions."""

from itertools import count
from xml.etree.ElementTree import Element, SubElement

import shapely

from acinus.analysis.result import Analysis, Point, SlideFacts
from acinus.export.outlines import outlines_of, source_of
from acinus.export.style import STYLES, Style

_DRAWN_LAYER, _FREEHAND, _DESCRIPTION = "4", "0", "1"
_COLUMNS = {"9999": "Region", "9997": "Length", "9996": "Area", "9998": "Text", "1": "Description"}


def to_imagescope(analysis: Analysis, slide: SlideFacts) -> Element:
    """The pixel size is the file's own, which is what ImageScope measures with."""
    mpp = slide.file_mpp or slide.mpp
    root = Element("Annotations", MicronsPerPixel=f"{mpp:.6f}")
    layers: dict[str, Element] = {}
    numbers = map(str, count(1))
    for outline in outlines_of(analysis):
        style = STYLES[outline.kind]
        if outline.kind not in layers:
            layers[outline.kind] = _layer(root, style, source_of(analysis))
        for rings in outline.polygons:
            for index, ring in enumerate(rings):
                number = next(numbers)
                region = SubElement(
                    layers[outline.kind],
                    "Region",
                    _sizes(ring, mpp),
                    Id=number,
                    DisplayId=number,
                    Type=_FREEHAND,
                    Text=style.name,
                    NegativeROA="1" if index else "0",
                    Analyze="1",
                )
                attributes = SubElement(region, "Attributes")
                SubElement(attributes, "Attribute", Name=_DESCRIPTION, Id="0", Value=outline.name)
                vertices, (left, top) = SubElement(region, "Vertices"), slide.origin
                for x, y in ring:
                    SubElement(vertices, "Vertex", X=f"{x + left:.1f}", Y=f"{y + top:.1f}", Z="0")
    return root


def _layer(root: Element, style: Style, source: str) -> Element:
    """Returns the element that takes its regions."""
    layer = SubElement(
        root,
        "Annotation",
        Id=str(len(root) + 1),
        Name=f"{style.name} ({source})",
        Type=_DRAWN_LAYER,
        LineColor=str(int.from_bytes(style.colour, "little")),
        ReadOnly="0",
        Visible="1",
    )
    SubElement(layer, "Attributes")
    regions = SubElement(layer, "Regions")
    headers = SubElement(regions, "RegionAttributeHeaders")
    for number, name in _COLUMNS.items():
        SubElement(headers, "AttributeHeader", Id=number, Name=name, ColumnWidth="-1")
    SubElement(layer, "Plots")
    return regions


def _sizes(ring: tuple[Point, ...], mpp: float) -> dict[str, str]:
    shape = shapely.Polygon(ring)
    sizes = {"Length": shape.length, "Area": shape.area}
    sizes |= {"LengthMicrons": shape.length * mpp, "AreaMicrons": shape.area * mpp**2}
    return {name: f"{size:.1f}" for name, size in sizes.items()}
