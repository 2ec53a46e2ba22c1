"""Painting any square of a phantom, so that a whole slide is never held in memory."""

import cv2
import numpy as np

from acinus.datasets.phantom.geometry import Phantom, PlacedCore
from acinus.datasets.phantom.histology import STROMA, Histology, Shapes
from acinus.units import Floats, Ints, Rgb

GLASS = np.array([244, 243, 245], np.float32)
BLUR_UM = 9
FOLD_UM = 130
PEN_UM = 420
_ABSORBED = np.array([[0.62, 0.83, 0.33], [0.12, 0.98, 0.44]]) * [[2.3], [2.2]] / 255
"""Optical density in red, green and blue for one unit of haematoxylin, and of eosin."""
_PEN_DENSITY = np.array([2.2, 0.7, 1.1], np.float32)
_GRAIN_PX = 1024


class Painter:
    def __init__(self, phantom: Phantom, mpp: float) -> None:
        self._mpp, self._margin = mpp, round(3 * BLUR_UM / mpp)
        rng = np.random.default_rng(phantom.seed)
        self._cores = [_CorePainter(placed, rng, mpp) for placed in phantom.placed]
        grain = cv2.GaussianBlur(rng.standard_normal((_GRAIN_PX,) * 2, np.float32), (0, 0), 1 / mpp)
        self._grain = 1 + 0.13 * grain / grain.std()

    def square(self, left: int, top: int, side: int) -> Rgb:
        margin = self._margin
        corner, padded = np.array([left, top]) - margin, side + 2 * margin
        densities = [d for core in self._cores if (d := core.density(corner, padded)) is not None]
        if not densities:
            return np.full((side, side, 3), GLASS, np.uint8)
        rows, columns = ((start + np.arange(padded)) % _GRAIN_PX for start in corner[::-1])
        grain = self._grain[rows][:, columns, None]
        light = cv2.exp(-grain * np.sum(densities, axis=0))
        light = cv2.GaussianBlur(light, (0, 0), 0.55 / self._mpp)
        for core in self._cores:
            light = core.spoil(light, corner)
        return cv2.convertScaleAbs((light * GLASS)[margin:-margin, margin:-margin])


class _CorePainter:
    """Holds one core's polygons in sixteenths of a pixel, as OpenCV draws them."""

    def __init__(self, placed: PlacedCore, rng: np.random.Generator, mpp: float) -> None:
        self._mpp, core = mpp, placed.core
        self._absorbed = (_ABSORBED * core.stain).T
        self._fragments = [self._fixed(placed.outline(*span)) for span in core.fragments_mm]
        shapes = list(Histology(placed, rng).shapes())
        self._groups = [
            self._grouped([s for s in shapes if (s.layer, s.outlines.shape[1]) == kind])
            for kind in sorted({(s.layer, s.outlines.shape[1]) for s in shapes})
        ]

        def band(along: float, width_um: float, reach: float) -> Ints:
            """A stroke across the core, a little askew and with round ends."""
            turn = np.linspace(0, 2 * np.pi, 64)
            across = np.copysign(reach - width_um / 2000, np.sin(turn))
            aside = across + np.sin(turn) * width_um / 2000
            return self._fixed(
                placed.point(along + np.cos(turn) * width_um / 2000 + aside / 6, aside)
            )

        reach = core.width_mm / 2 + 0.4
        self._pen = None if core.pen_mm is None else band(core.pen_mm, PEN_UM, reach)
        self._fold = None if core.fold_mm is None else band(core.fold_mm, FOLD_UM, reach)
        self._blur = None
        if core.blur_mm:
            along = np.linspace(*core.blur_mm, 50)
            sides = [placed.point(along, np.full(50, aside)) for aside in (reach, -reach)]
            self._blur = self._fixed(np.vstack([sides[0], sides[1][::-1]]))

    def density(self, corner: Ints, side: int) -> Floats | None:
        """Optical density of a square, or None where this core leaves it empty."""
        tissue = _filled(self._fragments, corner, side)
        pen = None if self._pen is None else _filled([self._pen], corner, side)
        if not tissue.any() and (pen is None or not pen.any()):
            return None
        stains = np.full((side, side, 3), (*STROMA, 0), np.uint8)
        for outlines, amounts, low, high in self._groups:
            near = ((high >= 16 * corner) & (low <= 16 * (corner + side))).all(axis=1)
            moved = (outlines[near] - 16 * corner).astype(np.int32)
            for outline, amount in zip(moved, amounts[near].tolist(), strict=True):
                cv2.fillPoly(stains, [outline], amount, cv2.LINE_8, 4)
        density = cv2.transform(stains[..., :2].astype(np.float32), self._absorbed) * tissue
        if self._fold is not None:
            density *= 1 + 1.1 * _filled([self._fold], corner, side)
        return density if pen is None else density + pen * _PEN_DENSITY

    def spoil(self, light: Floats, corner: Ints) -> Floats:
        if self._blur is None or not (share := _filled([self._blur], corner, len(light))).any():
            return light
        return light + share * (cv2.GaussianBlur(light, (0, 0), BLUR_UM / self._mpp) - light)

    def _fixed(self, points_um: Floats) -> Ints:
        return np.rint((points_um / self._mpp - 0.5) * 16).astype(np.int32)

    def _grouped(self, shapes: list[Shapes]) -> tuple[Ints, Floats, Ints, Ints]:
        outlines = self._fixed(np.concatenate([s.outlines for s in shapes]))
        amounts = np.concatenate([s.stains for s in shapes])
        return outlines, amounts, outlines.min(axis=1), outlines.max(axis=1)


def _filled(outlines: list[Ints], corner: Ints, side: int) -> Floats:
    mask = np.zeros((side, side), np.uint8)
    cv2.fillPoly(mask, [(points - 16 * corner).astype(np.int32) for points in outlines], 1, shift=4)
    return mask[..., None].astype(np.float32)
