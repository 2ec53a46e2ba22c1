"""Masks as valid polygons in slide pixels."""

from collections.abc import Iterable

import numpy as np
import shapely

from acinus.analysis.result import Polygon
from acinus.slides.morphology import Patch

TOLERANCE_PX = 0.8


def outline(patch: Patch, downsample: float) -> tuple[Polygon, ...]:
    """Follows the pixels' edges, so that a polygon's area is its mask's, then drops the steps."""
    edges = np.diff(patch.mask, axis=1, prepend=False, append=False)
    rows, columns = np.nonzero(edges)
    runs = shapely.box(columns[::2], rows[::2], columns[1::2], rows[1::2] + 1)
    shape = shapely.simplify(shapely.union_all(runs), TOLERANCE_PX)
    shape = shapely.transform(shape, lambda points: (points + patch.corner) * downsample)
    return polygons_of(shapely.set_precision(shapely.make_valid(shape), 0.1))


def polygons_of(shape: shapely.Geometry) -> tuple[Polygon, ...]:
    return tuple(
        tuple(tuple(ring.coords) for ring in (part.exterior, *part.interiors))
        for part in shapely.get_parts(shape)
        if part.geom_type == "Polygon" and not part.is_empty
    )


def shape_of(polygons: Iterable[Polygon]) -> shapely.MultiPolygon:
    return shapely.MultiPolygon([(rings[0], rings[1:]) for rings in polygons])
