"""The axis of a tissue piece, along which lengths are measured. Sizes are in pixels of its mask."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree

from acinus.slides.morphology import fill_holes
from acinus.units import Floats, Ints, Mask

GRAPH_NODES = 8000
MIN_ELONGATION = 3.0
"""A stubbier piece has no course to follow, and is measured straight along its longer side."""
SECTION_CELLS = 2
END_PIXELS = 120
BAND_ROWS = 256
_MOVES = ((1, 0), (0, 1), (1, 1), (1, -1))


@dataclass(frozen=True)
class Axis:
    line: Floats
    """Points (x, y) from one end of the piece to the other."""
    length: float
    positions: Floats
    """For each pixel of the piece, how far along the line its centre lies."""
    width: float
    """The piece's mean width."""
    stray_share: float
    """The share of the piece that lies well off the line, as where two cores touch."""


def span(positions: Floats) -> tuple[float, float]:
    """Where a set of pixels starts and ends.

    Each end is extrapolated from the area just inside it. The outermost pixel alone would add to
    every length whatever a ragged edge or a slightly tilted axis contributes.
    """
    ordered, few = np.sort(positions), min(END_PIXELS, len(positions) // 10)
    ends = []
    for inward in (ordered, -ordered[::-1]):
        extreme = inward[0] - 0.5
        if few:
            near, far = inward[few // 2 : few * 3 // 2], inward[few * 3 // 2 : few * 5 // 2]
            extreme = np.clip(2 * near.mean() - far.mean(), extreme, inward[few])
        ends.append(float(extreme))
    return ends[0], -ends[1]


def find_axis(piece: Mask) -> Axis:
    """Follow the middle of a connected piece, and project its pixels onto that line."""
    solid = fill_holes(piece, 0.2 * int(piece.sum()))
    # The search runs on cells of several pixels, so that its cost does not grow with the piece.
    step = max(1, round(np.sqrt(solid.sum() / GRAPH_NODES)))
    padded = np.pad(solid, [(0, -side % step) for side in solid.shape])
    filled = padded.reshape(-1, step, padded.shape[1] // step, step).mean(axis=(1, 3))
    cells = np.argwhere(filled)[:, ::-1]
    numbers = np.full(filled.shape, -1)
    numbers[filled > 0] = np.arange(len(cells))
    line = _Line((_course(cells, numbers, filled[filled > 0]) + 0.5) * step, step)

    nearest = line.nearest((cells + 0.5) * step)
    positions = np.zeros(piece.shape, np.float32)
    for top in range(0, len(piece), BAND_ROWS):
        band = piece[top : top + BAND_ROWS]
        pixels = np.add(np.argwhere(band)[:, ::-1], (0, top))
        along, _ = line.project(pixels + 0.5, nearest[numbers[*(pixels // step).T[::-1]]])
        positions[top : top + BAND_ROWS][band] = along
    start, end = span(positions[piece])
    positions -= start
    width = float(solid.sum()) / (end - start)
    _, aside = line.project((cells + 0.5) * step, nearest)
    stray = float(np.average(np.abs(aside) > width, weights=filled[filled > 0]))
    return Axis(line.between(start, end), end - start, positions, width, stray)


class _Line:
    """A curve that carries straight on beyond its ends."""

    def __init__(self, corners: Floats, spacing: float) -> None:
        arc = np.r_[0, np.linalg.norm(np.diff(corners, axis=0), axis=1).cumsum()]
        self._arc = np.linspace(0, arc[-1], 2 + int(arc[-1] / spacing))
        self._points = np.column_stack([np.interp(self._arc, arc, v) for v in corners.T])
        self._tangents = np.gradient(self._points, axis=0)
        self._tangents /= np.maximum(np.linalg.norm(self._tangents, axis=1, keepdims=True), 1e-9)

    def nearest(self, points: Floats | Ints) -> Ints:
        return KDTree(self._points).query(points)[1]

    def project(self, points: Floats | Ints, nearest: Ints) -> tuple[Floats, Floats]:
        """How far along the line each point lies, and how far to one side."""
        (x, y), (across, down) = (points - self._points[nearest]).T, self._tangents[nearest].T
        return self._arc[nearest] + x * across + y * down, x * down - y * across

    def between(self, start: float, end: float) -> Floats:
        distances = np.linspace(start, end, 3 + len(self._arc) // 8)
        index = np.searchsorted(self._arc, distances).clip(max=len(self._arc) - 1)
        return self._points[index] + (distances - self._arc[index])[:, None] * self._tangents[index]


def _course(cells: Ints, numbers: Ints, weights: Floats) -> Floats:
    """The centres of the piece's cross-sections, in order."""
    from_one_end, from_other_end = _distances_from_ends(cells, numbers)
    reach = float(from_one_end.max())
    width = float(weights.sum()) / max(reach, 1)
    if reach < MIN_ELONGATION * max(width, 4):
        return _straight_line(cells)
    # The first sections are arcs round a corner, whose centres veer towards it near the ends.
    course = _centres(cells, weights, (from_one_end - from_other_end) / 2, width, trim=0.8)
    for _ in range(2):  # those at right angles to the course so far reach closer to the ends
        line = _Line(course, 1)
        along, _ = line.project(cells, line.nearest(cells))
        course = _centres(cells, weights, along, width, trim=0.3)
    return course


def _centres(cells: Ints, weights: Floats, along: Floats, width: float, trim: float) -> Floats:
    """Leaves out `trim` widths at each end, and smooths the rest over about a width."""
    section = ((along - along.min()) / SECTION_CELLS).astype(int)
    size = np.bincount(section, weights)
    sums = np.column_stack([np.bincount(section, weights * values) for values in cells.T])
    centres = sums[size > 0] / size[size > 0, None]
    cut = min(round(trim * width / SECTION_CELLS), (len(centres) - 2) // 2)
    return _smoothed(centres[cut : len(centres) - cut], max(1.0, width / SECTION_CELLS))


def _distances_from_ends(cells: Ints, numbers: Ints) -> tuple[Floats, Floats]:
    """Distances within the piece, from each of its two farthest points."""
    padded = np.pad(numbers, 1, constant_values=-1)
    neighbours = np.array([padded[cells[:, 1] + 1 + y, cells[:, 0] + 1 + x] for x, y in _MOVES])
    move, source = np.nonzero(neighbours >= 0)
    edges = np.linalg.norm(_MOVES, axis=1)[move], (source, neighbours[move, source])
    graph = coo_array(edges, shape=(len(cells), len(cells))).tocsr()
    one_end = dijkstra(graph, False, dijkstra(graph, False, 0).argmax())
    return one_end, dijkstra(graph, False, one_end.argmax())


def _smoothed(points: Floats, sigma: float) -> Floats:
    """A weighted parabola round each point: a plain average would cut the corners of a curve."""
    count = len(points)
    reach = int(3 * sigma) + 1
    offsets = np.arange(-reach, reach + 1)
    neighbours = np.arange(count)[:, None] + offsets
    weights = np.exp(-0.5 * (offsets / sigma) ** 2) * ((neighbours >= 0) & (neighbours < count))
    powers = (offsets[:, None] / sigma) ** np.arange(3)
    weighted = (weights[..., None] * powers).transpose(0, 2, 1)
    normal = weighted @ powers + np.diag([0, 0, 1e-3])
    return np.linalg.solve(normal, weighted @ points[neighbours.clip(0, count - 1)])[:, 0]


def _straight_line(cells: Ints) -> Floats:
    centre, (width, height), degrees = cv2.minAreaRect(cells.astype(np.float32))
    angle = np.radians(degrees + 90 * (height > width))
    half = np.array([np.cos(angle), np.sin(angle)]) * max(width, height, 1) / 2
    return np.array([centre - half, centre + half])
