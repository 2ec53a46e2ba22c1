"""Stroma, glands and tumour as polygons, each with its amounts of haematoxylin and eosin.

Sizes are in micrometres, and amounts run from 0 to 255.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.random import Generator

from acinus.datasets.phantom.geometry import PlacedCore, Stretch
from acinus.units import Floats

STROMA = (10, 70)


class Layer(IntEnum):
    FIBRES = 0
    CYTOPLASM = 1
    NUCLEI = 2
    LUMENS = 3


@dataclass(frozen=True)
class Shapes:
    layer: Layer
    outlines: Floats
    """Shapes × corners × (x, y)."""
    stains: Floats
    """Shapes × (haematoxylin, eosin)."""


class Histology:
    def __init__(self, placed: PlacedCore, rng: Generator) -> None:
        self.placed, self.rng = placed, rng

    def shapes(self) -> Iterator[Shapes]:
        grow = {
            "benign": self._benign,
            "gleason3": self._separate_glands,
            "gleason4": self._fused_glands,
            "cribriform": self._sieves,
            "gleason5": self._sheets,
        }
        for stretch in self.placed.core.stretches():
            yield from self._stroma(stretch)
            yield from grow[stretch.growth](stretch)

    def _stroma(self, stretch: Stretch) -> Iterator[Shapes]:
        for per_mm2, radii, stains in (
            (900, (55, 7), (12, 100)),
            (1500, (35, 1.6), (4, 30)),
            (900, (30, 2), (14, 120)),
            (1100, (7, 1.9), (150, 60)),
            (60, (3, 2.8), (215, 50)),
        ):
            along, aside = self._scatter(stretch, per_mm2)
            flow = self.placed.heading(along) + 0.7 * np.sin(5 * along + 9 * aside)
            flow += 0.5 * np.sin(13 * along - 7 * aside) + self.rng.normal(0, 0.12, len(along))
            outlines = self._ovals(self.placed.point(along, aside), radii, flow)
            yield self._stained(Layer.FIBRES, outlines, stains)

    def _benign(self, stretch: Stretch) -> Iterator[Shapes]:
        """Large glands far apart, with folded lumens, pale cells and a basal layer."""
        for centre, radius in self._pack(stretch, 40, (55, 135), gap=45):
            turn = np.linspace(0, 2 * np.pi, 160, endpoint=False)
            folds = np.sin(round(radius / 13) * turn + 1.5 * np.sin(2 * turn + radius))
            wall = self._lobed(radius, turn) * (1 + 0.05 * folds)
            inner = wall - 21 - 0.12 * radius * (1 - folds)
            spokes = np.column_stack([np.cos(turn), np.sin(turn)])
            body, lumen, row = (centre + r[:, None] * spokes for r in (wall, inner, wall - 8))
            yield self._stained(Layer.CYTOPLASM, body[None], (24, 38))
            yield self._stained(Layer.LUMENS, lumen[None], (0, 0))
            yield self._row(row, 6, (3.6, 2.5), (150, 45), upright=True)
            yield self._row(body, 10, (4, 1.6), (190, 50), upright=False)

    def _separate_glands(self, stretch: Stretch) -> Iterator[Shapes]:
        """Small, crowded, round glands, each with one row of cells and an open lumen."""
        turn = np.linspace(0, 2 * np.pi, 24, endpoint=False)
        spokes = np.column_stack([np.cos(turn), np.sin(turn)])
        for centre, radius in self._pack(stretch, 6000, (21, 38), gap=1):
            wall = self._lobed(radius, turn, 0.08)
            body, lumen, row = (centre + r[:, None] * spokes for r in (wall, wall - 15, wall - 5))
            yield self._stained(Layer.CYTOPLASM, body[None], (42, 58))
            yield self._stained(Layer.LUMENS, lumen[None], (0, 3))
            yield self._row(row, 8.5, (4, 3.3), (150, 55), upright=True)

    def _fused_glands(self, stretch: Stretch) -> Iterator[Shapes]:
        """Chains of small glands that run into each other, with few, tiny lumens."""
        seeds = self.placed.point(*self._scatter(stretch, 170, inset_um=35))
        headings = self.rng.uniform(0, 7, (len(seeds), 1)) + self.rng.normal(
            0, 0.7, (len(seeds), 5)
        )
        chains = 22 * np.stack([np.cos(headings), np.sin(headings)], axis=2).cumsum(axis=1)
        centres = (seeds[:, None] + chains - chains[:, 2:3]).reshape(-1, 2)
        yield self._stained(Layer.CYTOPLASM, self._ovals(centres, (21, 17)), (52, 62))
        yield self._nuclei(self._around(centres, 6, 12), 3.8, 165)
        yield self._stained(Layer.LUMENS, self._ovals(centres[::2], (6, 4)), (0, 5))

    def _sieves(self, stretch: Stretch) -> Iterator[Shapes]:
        """Large rounded nests of cells, pierced by many punched-out lumens."""
        for centre, radius in self._pack(stretch, 2500, (38, 140), gap=8):
            nest = self._ovals(centre[None], (radius, 0.94 * radius), corners=48, spread=0)
            yield self._stained(Layer.CYTOPLASM, nest, (50, 62))
            yield self._nuclei(_sunflower(centre, 0.9 * radius, 10), 3.7, 160)
            holes = _sunflower(centre, 0.9 * radius - 17, 42)
            holes += self.rng.normal(0, 3, holes.shape)
            yield self._stained(Layer.LUMENS, self._ovals(holes, (13, 11), corners=16), (0, 3))

    def _sheets(self, stretch: Stretch) -> Iterator[Shapes]:
        """Sheets and single cells with large dark nuclei, and no lumens at all."""
        clusters = self.placed.point(*self._scatter(stretch, 1100, inset_um=10))
        cells = self._around(clusters, 5, 10)
        yield self._stained(Layer.CYTOPLASM, self._ovals(cells, (9, 8)), (58, 66))
        yield self._nuclei(cells, 4.6, 190)

    def _scatter(
        self, stretch: Stretch, per_mm2: float, inset_um: float = 0
    ) -> tuple[Floats, Floats]:
        length, half = stretch.end_mm - stretch.start_mm, 0.56 * self.placed.core.width_mm
        inset, count = min(inset_um / 1000, length / 2), round(per_mm2 * length * 2 * half)
        along = stretch.start_mm + inset + (length - 2 * inset) * self.rng.random(count)
        return along, self.rng.uniform(-half, half, count)

    def _pack(
        self, stretch: Stretch, tries_per_mm2: float, radii: tuple[float, float], gap: float
    ) -> list[tuple[Floats, float]]:
        """Circles that keep apart, the large ones first, and stay inside the stretch."""
        along, aside = self._scatter(stretch, tries_per_mm2)
        sizes = np.sort(self.rng.uniform(*radii, len(along)))[::-1]
        room = 1000 * np.minimum(along - stretch.start_mm, stretch.end_mm - along)
        free = (room > sizes) & (
            np.abs(aside) < self.placed.core.width_mm / 2 - sizes / 1000 + 0.03
        )
        centres, packed = self.placed.point(along, aside), []
        while free.any():
            next_one = free.argmax()
            packed.append((centres[next_one], float(sizes[next_one])))
            free &= np.hypot(*(centres - centres[next_one]).T) > sizes + sizes[next_one] + gap
        return packed

    def _lobed(self, radius: float, turn: Floats, depth: float = 0.16) -> Floats:
        phases = self.rng.uniform(0, 7, 2)
        lobes = np.sin(2 * turn + phases[0]) + 0.5 * np.sin(3 * turn + phases[1])
        return radius * (1 + depth * lobes)

    def _around(self, centres: Floats, count: int, radius: float) -> Floats:
        turn = np.arange(count) * 2 * np.pi / count + self.rng.uniform(0, 7, (len(centres), 1))
        points = centres[:, None] + radius * np.stack([np.cos(turn), np.sin(turn)], axis=2)
        return points.reshape(-1, 2)

    def _row(
        self,
        ring: Floats,
        spacing: float,
        radii: tuple[float, float],
        stains: tuple[int, int],
        *,
        upright: bool,
    ) -> Shapes:
        """Nuclei along a closed line, standing on it or lying along it."""
        steps = np.diff(ring, axis=0, prepend=ring[-1:])
        travelled = np.hypot(*steps.T).cumsum()
        wanted = np.arange(0, travelled[-1], spacing)
        centres = np.column_stack([np.interp(wanted, travelled, v) for v in ring.T])
        angles = (
            np.arctan2(*steps.T[::-1])[np.searchsorted(travelled, wanted)] + upright * np.pi / 2
        )
        centres += self.rng.normal(0, 1, centres.shape)
        return self._stained(Layer.NUCLEI, self._ovals(centres, radii, angles), stains)

    def _nuclei(self, centres: Floats, radius: float, haematoxylin: int) -> Shapes:
        outlines = self._ovals(centres + self.rng.normal(0, 1.8, centres.shape), (radius, 3.3))
        return self._stained(Layer.NUCLEI, outlines, (haematoxylin, 55))

    def _ovals(
        self,
        centres: Floats,
        radii: tuple[float, float],
        angles: Floats | None = None,
        corners: int = 10,
        spread: float = 0.25,
    ) -> Floats:
        angles = self.rng.uniform(0, 7, len(centres)) if angles is None else angles
        turn = np.linspace(0, 2 * np.pi, corners, endpoint=False)
        sizes = self.rng.uniform(1 - spread, 1 + spread, len(centres))
        oval = radii[0] * np.cos(turn) + 1j * radii[1] * np.sin(turn)
        turned = (sizes * np.exp(1j * angles))[:, None] * oval
        return centres[:, None] + np.stack([turned.real, turned.imag], axis=2)

    def _stained(self, layer: Layer, outlines: Floats, stains: tuple[int, int]) -> Shapes:
        return Shapes(layer, outlines, self.rng.uniform(0.8, 1.15, (len(outlines), 1)) * stains)


def _sunflower(centre: Floats, radius: float, spacing: float) -> Floats:
    """Points spread evenly over a disc."""
    order = np.arange(max(3, round(np.pi * (radius / spacing) ** 2))) + 0.5
    turn = order * np.pi * (3 - np.sqrt(5))
    return (
        centre + radius * np.sqrt(order / len(order))[:, None] * np.c_[np.cos(turn), np.sin(turn)]
    )
