"""An analysis's regions and spots, with the names and measurements that every export gives them."""

from dataclasses import dataclass

from acinus.analysis.result import Analysis, Piece, Polygon


@dataclass(frozen=True)
class Outline:
    kind: str
    """A key of `STYLES`."""
    name: str
    polygons: tuple[Polygon, ...]
    measurements: dict[str, float]


def source_of(analysis: Analysis) -> str:
    """XML cannot hold control characters, and a stranger's model may have any name."""
    name = "".join(filter(str.isprintable, analysis.model.name))
    return f"{name} suggestion{', synthetic' * analysis.model.synthetic}"


def outlines_of(analysis: Analysis) -> list[Outline]:
    source, outlines = source_of(analysis), []
    for region in analysis.regions:
        name, measurements = source, {"Area mm^2": region.area_mm2}
        if region.kind == "tissue" and region.piece:
            piece = analysis.pieces[region.piece - 1]
            name = f"Piece {piece.number} ({source})"
            measurements["Length mm"] = piece.length_mm
            measurements |= _tumour_in(piece) if analysis.patterns_assessed else {}
        outlines.append(Outline(region.kind, name, region.polygons, measurements))
    for spot in analysis.spots:
        measurements = {"Area mm^2": spot.area_mm2, "Confidence": spot.confidence}
        name = f"Spot {spot.rank}, pattern {spot.pattern} ({source})"
        outlines.append(Outline("spot", name, spot.polygons, measurements))
    return [outline for outline in outlines if outline.polygons]


def _tumour_in(piece: Piece) -> dict[str, float]:
    if (tumour := piece.tumour) is None:
        return {"Tumour mm": 0}
    shares = {f"Pattern {pattern} %": tumour.percent(pattern) for pattern in (4, 5)}
    return {
        "Tumour mm": tumour.summed_mm,
        "Involved %": piece.percent_involved,
        "Grade group": tumour.grade_group,
    } | {name: share for name, share in shares.items() if share is not None}
