"""The slide with the suggestion drawn on it."""

from collections.abc import Iterable, Sequence

import cv2
import numpy as np
from PIL import Image, ImageDraw

from acinus.analysis.result import Analysis, Picture, Point, Polygon, SlideFacts
from acinus.export.captions import INK, font, hatch, ring, with_captions
from acinus.export.style import STYLES
from acinus.slides.pixels import resize
from acinus.slides.tissue import EXCLUDED
from acinus.units import Floats, Mask

SIDE_PX = (1200, 2400)
MAX_ZOOM = 4
MARGIN_MM = 0.5
NUMBERED_SPOTS = 12
RING_PX = 14
LABELLED_PIECES = 24
_LINES_PX = {"tissue": 1, "cribriform": 4}
_LEFT_OUT = {kind.name.lower() for kind in EXCLUDED}


def draw_overlay(analysis: Analysis, slide: SlideFacts, picture: Picture) -> Image.Image:
    view = _View(analysis, slide, picture)
    for kind in ("gleason3", "gleason4", "gleason5"):
        view.tint([p for r in analysis.regions if r.kind == kind for p in r.polygons], kind)
    left_out = [region for region in analysis.regions if region.kind in _LEFT_OUT]
    hatch(view.pixels, view.mask([p for region in left_out for p in region.polygons]))
    for region in analysis.regions:
        view.trace(region.polygons, STYLES[region.kind].colour, _LINES_PX.get(region.kind, 2))
    view.trace([p for spot in analysis.spots for p in spot.polygons], STYLES["spot"].colour, 2)
    view.trace([(piece.axis,) for piece in analysis.pieces], (60, 60, 60), 1, closed=False)

    image = Image.fromarray(view.pixels)
    labels = _Labels(image)
    for spot in analysis.spots[:NUMBERED_SPOTS]:
        x, y = view.place(spot.centre)
        radius = max(RING_PX, 560 * spot.area_mm2**0.5 / view.mpp)
        if radius == RING_PX:  # too small to be seen by its outline
            ring(labels.draw, x, y, radius)
        reach = 0.7 * radius + 10
        corners = [(x + dx, y + dy) for dy in (-reach, reach) for dx in (reach, -reach)]
        labels.add(str(spot.rank), corners)
    for piece in sorted(analysis.pieces, key=lambda piece: -piece.length_mm)[:LABELLED_PIECES]:
        score = f", {piece.tumour.gleason_score}" if piece.tumour else ""
        text = f"Piece {piece.number}: {piece.length_mm:.1f} mm{score}"
        axis = view.place(piece.axis)
        labels.add(text, _beside(axis, 700 * piece.width_mm / view.mpp + 24, text))
    for region in sorted(left_out, key=lambda region: -region.area_mm2)[:LABELLED_PIECES]:
        if region.polygons and region.area_mm2 > 0.02:
            labels.add(region.kind, [view.place(np.mean(region.polygons[0][0], axis=0))])
    return with_captions(image, analysis, view.mpp)


def _beside(axis: Floats, distance: float, text: str) -> list[Floats]:
    """Places for a label on either side of a piece, the best first."""
    places = []
    for share in (0.5, 0.25, 0.75):
        index = round(share * (len(axis) - 1))
        across, down = np.gradient(axis, axis=0)[index]
        normal = np.array([down, -across]) * np.copysign(1, across) / (np.hypot(across, down) or 1)
        offset = normal * (distance + abs(normal[0]) * font(20).getlength(text) / 2)
        places += [axis[index] + offset, axis[index] - offset]
    return places


class _View:
    """The part of the picture that holds tissue, at a size that suits a screen."""

    def __init__(self, analysis: Analysis, slide: SlideFacts, picture: Picture) -> None:
        to_picture = slide.mpp / picture.mpp
        low, high = np.zeros(2, int), np.array(picture.pixels.shape[1::-1])
        points = [point for r in analysis.regions for shape in r.polygons for point in shape[0]]
        if analysis.pieces:
            margin = 1000 * MARGIN_MM / picture.mpp
            low = np.maximum(low, np.min(points, axis=0) * to_picture - margin).astype(int)
            high = np.minimum(high, np.max(points, axis=0) * to_picture + margin).astype(int)
        zoom = min(MAX_ZOOM, np.clip(max(high - low), *SIDE_PX) / max(high - low))
        size = np.maximum(1, np.rint((high - low) * zoom)).astype(int)
        self.pixels = resize(picture.pixels[low[1] : high[1], low[0] : high[0]], *size).copy()
        self.mpp = picture.mpp / zoom
        self._corner, self._scale = low / to_picture, to_picture * size / (high - low)

    def place(self, points: Point | Sequence[Point] | Floats) -> Floats:
        return (np.asarray(points) - self._corner) * self._scale

    def mask(self, polygons: Iterable[Polygon]) -> Mask:
        mask = np.zeros(self.pixels.shape[:2], np.uint8)
        return cv2.fillPoly(mask, self._rings(polygons), 1, shift=4).view(bool)

    def tint(self, polygons: Iterable[Polygon], kind: str) -> None:
        """Over grey, so that a pattern has one colour whatever the stain beneath."""
        inside = self.mask(polygons)
        grey = self.pixels[inside] @ np.array([[0.3], [0.59], [0.11]])
        self.pixels[inside] = 0.55 * grey + 0.45 * np.array(STYLES[kind].colour)

    def trace(
        self, polygons: Iterable[Polygon], colour: Sequence[int], width: int, closed: bool = True
    ) -> None:
        cv2.polylines(self.pixels, self._rings(polygons), closed, colour, width, cv2.LINE_AA, 4)

    def _rings(self, polygons: Iterable[Polygon]) -> list[Floats]:
        rings = (self.place(ring) for polygon in polygons for ring in polygon)
        return [np.rint((ring - 0.5) * 16).astype(np.int32) for ring in rings]


class _Labels:
    """Text that stays inside the picture, and moves aside rather than cover other text."""

    def __init__(self, image: Image.Image) -> None:
        self.draw, self._size = ImageDraw.Draw(image), image.size
        self._taken: list[tuple[float, float, float]] = []

    def add(self, text: str, places: Sequence[Point | Floats]) -> None:
        """Write at the first free place, or not at all."""
        half = font(20).getlength(text) / 2 + 4
        for place in places:
            x, y = np.clip(place, (half, 14), np.subtract(self._size, (half, 14))).tolist()
            if all(abs(x - tx) > half + th or abs(y - ty) > 22 for tx, ty, th in self._taken):
                self._taken.append((x, y, half))
                self.draw.text(
                    (x, y), text, INK, font(20), "mm", stroke_width=3, stroke_fill="white"
                )
                return
