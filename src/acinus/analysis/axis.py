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


def find_axis(piece: Mask) -> Axis:
    """Follow the middle of a connected piece, and project its pixels onto that line."""
    solid = fill_holes(piece, 0.2 * np.count_nonzero(piece))
    pixels = np.argwhere(piece)[:, ::-1]
    # The search runs on cells of several pixels, so that its cost does not grow with the piece.
    step = max(1, round(np.sqrt(np.count_nonzero(solid) / GRAPH_NODES)))
    rows, columns = np.nonzero(solid)
    weights = np.zeros((piece.shape[0] // step + 1, piece.shape[1] // step + 1))
    np.add.at(weights, (rows // step, columns // step), 1 / step**2)
    cells = np.argwhere(weights)[:, ::-1]
    numbers = np.full(weights.shape, -1)
    numbers[weights > 0] = np.arange(len(cells))

    course = _course(cells, numbers, weights[weights > 0])
    line = _straight_line(pixels) if course is None else (course + 0.5) * step
    line = _points_at(line, np.linspace(0, _arc(line)[-1], 2 + int(_arc(line)[-1] / step)))
    tangents = np.gradient(line, axis=0)
    tangents /= np.linalg.norm(tangents, axis=1, keepdims=True)

    # Beyond the line's ends the nearest point is the end itself, whose tangent carries on.
    nearest = KDTree(line).query((cells + 0.5) * step)[1][numbers[*(pixels // step).T[::-1]]]
    offsets, tangent = pixels + 0.5 - line[nearest], tangents[nearest]
    along = _arc(line)[nearest] + (offsets * tangent).sum(axis=1)
    aside = np.abs(offsets[:, 0] * tangent[:, 1] - offsets[:, 1] * tangent[:, 0])

    start, end = along.min() - 0.5, along.max() + 0.5
    positions = np.zeros(piece.shape, np.float32)
    positions[piece] = along - start
    first, last = line[0] + start * tangents[0], line[-1] + (end - _arc(line)[-1]) * tangents[-1]
    length = float(end - start)
    width = np.count_nonzero(solid) / length
    drawn = np.vstack([first, line[4:-4:8], last])
    return Axis(drawn, length, positions, width, float(np.mean(aside > width)))


def _course(cells: Ints, numbers: Ints, weights: Floats) -> Floats | None:
    """The centres of the cross-sections between the piece's two farthest points, smoothed."""
    from_one_end, from_other_end = _distances_from_ends(cells, numbers)
    reach = from_one_end.max()
    width = weights.sum() / max(reach, 1)
    if reach < MIN_ELONGATION * max(width, 4):
        return None
    section = ((from_one_end - from_other_end + reach) / 2 / SECTION_CELLS).astype(int)
    size = np.bincount(section, weights)
    sums = np.column_stack([np.bincount(section, weights * c) for c in cells.T])
    centres = sums[size > 0] / size[size > 0, None]
    # Near the ends the sections are arcs round a corner, and their centres veer towards it.
    trim = round(0.8 * width / SECTION_CELLS)
    centres = centres[trim : len(centres) - trim]
    return _smoothed(centres, max(1.0, width / SECTION_CELLS))


def _distances_from_ends(cells: Ints, numbers: Ints) -> tuple[Floats, Floats]:
    """Distances within the piece, from each of its two ends."""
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
    normal = np.einsum("nk,ki,kj->nij", weights, powers, powers) + np.diag([0, 0, 1e-3])
    moments = np.einsum("nk,ki,nkd->nid", weights, powers, points[neighbours.clip(0, count - 1)])
    return np.linalg.solve(normal, moments)[:, 0]


def _straight_line(pixels: Ints) -> Floats:
    centre, (width, height), degrees = cv2.minAreaRect(pixels.astype(np.float32))
    angle = np.radians(degrees + 90 * (height > width))
    half = np.array([np.cos(angle), np.sin(angle)]) * max(width, height, 1) / 2
    return np.array([centre - half, centre + half]) + 0.5


def _arc(line: Floats) -> Floats:
    return np.concatenate([[0], np.linalg.norm(np.diff(line, axis=0), axis=1).cumsum()])


def _points_at(line: Floats, distances: Floats) -> Floats:
    return np.column_stack([np.interp(distances, _arc(line), values) for values in line.T])
