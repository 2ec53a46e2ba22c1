"""Regions as GeoJSON that QuPath imports with classes and measurements."""

from typing import Any

from acinus.analysis.result import Analysis
from acinus.export.outlines import Outline, outlines_of
from acinus.export.style import STYLES


def to_geojson(analysis: Analysis) -> dict[str, Any]:
    """An analysis and QuPath share their origin: the corner of the scanned area."""
    return {"type": "FeatureCollection", "features": list(map(_feature, outlines_of(analysis)))}


def _feature(outline: Outline) -> dict[str, Any]:
    single, style = len(outline.polygons) == 1, STYLES[outline.kind]
    return {
        "type": "Feature",
        "geometry": {
            "type": "Polygon" if single else "MultiPolygon",
            "coordinates": outline.polygons[0] if single else outline.polygons,
        },
        "properties": {
            "objectType": "annotation",
            "name": outline.name,
            "classification": {"name": style.name, "color": style.colour},
            "measurements": outline.measurements,
        },
    }
