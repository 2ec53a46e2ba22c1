"""QuPath GeoJSON: a bare feature or geometry, a list of them, or a collection."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import shapely
from shapely import Geometry

from acinus.clinical.patterns import names_cribriform
from acinus.slides.annotations.shapes import Drawing, enclosed

_NOT_AREAS = {
    "Point": "point",
    "MultiPoint": "point",
    "LineString": "line",
    "MultiLineString": "line",
}
_COMPUTED = ("detection", "cell", "tile", "tmacore")


def read_qupath(document: Any) -> Drawing:
    drawing = Drawing(from_bounds=True)
    for feature in _features(document):
        properties, geometry = feature.get("properties") or {}, feature["geometry"]
        # Before version 0.3 the kind of object was in the id, as in PathCellObject.
        stated = properties.get("objectType") or properties.get("object_type") or feature.get("id")
        if str(stated).casefold().removeprefix("path").removesuffix("object") in _COMPUTED:
            drawing.skipped["detection"] += 1
        elif geometry and geometry["type"] in _NOT_AREAS:
            drawing.skipped[_NOT_AREAS[geometry["type"]]] += 1
        else:
            drawing.add(shapely.union_all(list(_areas(geometry))), _names(properties))
    return drawing


def _features(document: Any) -> Iterator[dict[str, Any]]:
    if isinstance(document, list):
        for item in document:
            yield from _features(item)
    elif document["type"] == "FeatureCollection":
        yield from _features(document["features"])
    else:
        yield document if document["type"] == "Feature" else {"geometry": document}


def _areas(geometry: dict[str, Any] | None) -> Iterator[Geometry]:
    if geometry is None or geometry["type"] in _NOT_AREAS:
        return
    if geometry["type"] == "GeometryCollection":
        for part in geometry["geometries"]:
            yield from _areas(part)
        return
    if geometry["type"] not in ("Polygon", "MultiPolygon"):
        raise ValueError(f"{geometry['type']!r} is no GeoJSON type")
    parts = geometry["coordinates"]
    for rings in filter(None, [parts] if geometry["type"] == "Polygon" else parts):
        outer, *holes = (enclosed(np.array([p[:2] for p in ring], float)) for ring in rings)
        yield outer.difference(shapely.union_all(holes)) if holes else outer


def _names(properties: dict[str, Any]) -> list[str | None]:
    """An object's own name and colour count only where it has no class, or to say cribriform."""
    found = properties.get("classification")
    if isinstance(found, dict):
        found = found.get("name") or ": ".join(found.get("names", []))
    if found:
        name = str(properties.get("name"))
        return [str(found), name if names_cribriform(name) else None]
    colour = properties.get("color")
    return [properties.get("name"), f"#{bytes(colour).hex()}" if isinstance(colour, list) else None]
