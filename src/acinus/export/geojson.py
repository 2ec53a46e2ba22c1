"""Regions as GeoJSON that QuPath imports with classes and measurements."""

from collections.abc import Sequence
from typing import Any

from acinus.analysis.result import Analysis, Polygon
from acinus.export.style import STYLES


def to_geojson(analysis: Analysis) -> dict[str, Any]:
    """An analysis and QuPath share their origin: the corner of the scanned area."""
    source = f"{analysis.model.name} suggestion{', synthetic' * analysis.model.synthetic}"
    features = []
    for region in analysis.regions:
        name, measurements = source, {"Area mm^2": region.area_mm2}
        if region.kind == "tissue" and region.piece:
            piece = analysis.pieces[region.piece - 1]
            name = f"Piece {piece.number} ({source})"
            measurements["Length mm"] = piece.length_mm
            if analysis.patterns_assessed:
                measurements["Tumour mm"] = piece.tumour.summed_mm if piece.tumour else 0
        features.append(_feature(region.kind, name, region.polygons, measurements))
    for spot in analysis.spots:
        measurements = {"Area mm^2": spot.area_mm2, "Confidence": spot.confidence}
        name = f"Spot {spot.rank}, pattern {spot.pattern} ({source})"
        features.append(_feature("spot", name, spot.polygons, measurements))
    features = [feature for feature in features if feature["geometry"]["coordinates"]]
    return {"type": "FeatureCollection", "features": features}


def _feature(
    kind: str, name: str, polygons: Sequence[Polygon], measurements: dict[str, float]
) -> dict[str, Any]:
    single, style = len(polygons) == 1, STYLES[kind]
    return {
        "type": "Feature",
        "geometry": {
            "type": "Polygon" if single else "MultiPolygon",
            "coordinates": polygons[0] if single else polygons,
        },
        "properties": {
            "objectType": "annotation",
            "name": name,
            "classification": {"name": style.name, "color": style.colour},
            "measurements": measurements,
        },
    }
