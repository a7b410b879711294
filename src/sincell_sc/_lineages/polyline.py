"""Curves as polylines: the nearest spot to each cell, and points evenly spaced along them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._compute.jit import kernel
from .._compute.runner import in_threads
from .._matrix import blocks

_TILE = 528  # cells that are searched together; with a power of 2, all dimensions would share a few lines of the cache
_CELLS_PER_TASK = 24 * _TILE
_ROUNDING = 1e-13  # of a squared distance, relative to the curve's squared length


@dataclass(frozen=True)
class Curve:
    """`points` evenly spaced in pseudotime from `start` to `stop`; each cell's `time` and squared `distance`."""

    points: np.ndarray
    start: float
    stop: float
    time: np.ndarray
    distance: np.ndarray


class _Scratch(NamedTuple):
    """The working arrays of a search, which takes a tile of cells at a time."""

    tiles: np.ndarray  # the coordinates of the tile's cells, and of those that search one run
    rows: np.ndarray  # values for each cell: a lower bound for each run, then intermediate results
    slack: np.ndarray  # how far each run strays from its chord
    chosen: np.ndarray  # the cells that search one run


@dataclass(frozen=True)
class Projector:
    """Cells to be projected on one polyline after another."""

    cells: np.ndarray
    n_points: int = 150
    n_jobs: int | None = 1

    def project(self, vertices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the arc length at each cell's nearest spot (the first of equals), and its squared distance."""
        time = np.empty(len(self.cells))
        distance = np.empty(len(self.cells))
        arc = arc_lengths(vertices)
        stride = int(np.ceil(np.sqrt(len(vertices) - 1)))
        n_runs = -(-(len(vertices) - 1) // stride)
        n_dims = vertices.shape[1]

        def search(part: slice) -> None:
            tiles = np.empty((2, n_dims, _TILE))
            rows = np.empty((n_runs + 8, _TILE))
            scratch = _Scratch(tiles, rows, np.empty(n_runs), np.empty(_TILE, np.int64))
            _project(self.cells[part], vertices, arc, stride, scratch, time[part], distance[part])

        if len(self.cells) <= _CELLS_PER_TASK:
            search(slice(None))
        else:
            in_threads(search, blocks(len(self.cells), 1, _CELLS_PER_TASK), n_jobs=self.n_jobs)
        return time, distance

    def curve(self, vertices: np.ndarray, stretch: float = 0, own: np.ndarray | None = None) -> Curve:
        """Project, and resample from the first cell to the last of `own`. The first of `own` has the time 0."""
        vertices = stretched(vertices, stretch, stretch)
        time, distance = self.project(vertices)
        counted = time if own is None else time[own]
        first = time.min()
        origin = counted.min()
        last = counted.max()
        time -= origin
        points = interpolate(arc_lengths(vertices), vertices, self.grid(first, last))
        return Curve(points, first - origin, last - origin, time, distance)

    def grid(self, low: float, high: float) -> np.ndarray:
        """Return `n_points` even values."""
        return low + (high - low) * self._unit_grid

    @cached_property
    def _unit_grid(self) -> np.ndarray:
        return np.linspace(0, 1, self.n_points)


def arc_lengths(vertices: np.ndarray) -> np.ndarray:
    """Return the length of a polyline up to each vertex."""
    arc = np.zeros(len(vertices))
    _sum_steps(np.ascontiguousarray(vertices), arc)
    return arc


def stretched(vertices: np.ndarray, first: float, last: float) -> np.ndarray:
    """Lengthen the first and the last segment outwards by multiples of their own length."""
    longer = np.array(vertices, order="C")
    longer[0] += first * (vertices[0] - vertices[1])
    longer[-1] += last * (vertices[-1] - vertices[-2])
    return longer


def interpolate(positions: np.ndarray, vertices: np.ndarray, at: np.ndarray) -> np.ndarray:
    """Return points on a polyline whose vertices lie at rising `positions`; it is constant past its ends."""
    place = np.interp(at, positions, np.arange(len(vertices), dtype=np.float64))
    points = np.empty((len(at), vertices.shape[1]))
    _blend(np.ascontiguousarray(vertices), place, points)
    return points


@kernel
def _sum_steps(vertices: np.ndarray, arc: np.ndarray) -> None:
    for vertex in range(1, len(vertices)):
        squared = 0.0
        for dim in range(vertices.shape[1]):
            squared += (vertices[vertex, dim] - vertices[vertex - 1, dim]) ** 2
        arc[vertex] = arc[vertex - 1] + np.sqrt(squared)


@kernel
def _blend(vertices: np.ndarray, place: np.ndarray, points: np.ndarray) -> None:
    for point in range(len(place)):
        before = max(min(int(place[point]), len(vertices) - 2), 0)
        for dim in range(vertices.shape[1]):
            step = vertices[before + 1, dim] - vertices[before, dim]
            points[point, dim] = vertices[before, dim] + (place[point] - before) * step


@kernel
def _project(
    cells: np.ndarray,
    vertices: np.ndarray,
    arc: np.ndarray,
    stride: int,
    scratch: _Scratch,
    time: np.ndarray,
    distance: np.ndarray,
) -> None:
    """Search exactly, in about 2 sqrt(segments) steps a cell.

    A run of `stride` segments stays within its `slack` of its chord. The distances to the chords therefore bound the
    distances to the runs from both sides, and a cell searches only the runs that can hold its nearest spot.
    """
    tiles, rows, slack, chosen = scratch
    n_runs = len(slack)
    n_dims = vertices.shape[1]
    n_segments = len(vertices) - 1
    tile = tiles[0]
    subset = tiles[1]
    norm = rows[n_runs]
    bound = rows[n_runs + 1]
    to_vertex = rows[n_runs + 2]
    along = rows[n_runs + 3]
    gap = rows[n_runs + 4]
    best = rows[n_runs + 5]
    best_time = rows[n_runs + 6]
    for part in range(n_runs):
        first = part * stride
        last = min((part + 1) * stride, n_segments)
        for vertex in range(first, last):
            to_vertex[vertex - first] = 0.0
            for dim in range(n_dims):
                tile[dim, vertex - first] = vertices[vertex, dim] - vertices[0, dim]
                to_vertex[vertex - first] += (vertices[vertex, dim] - vertices[first, dim]) ** 2
        _measure(tile, last - first, vertices, first, last, to_vertex, along, gap)
        widest = 0.0
        for vertex in range(last - first):
            widest = max(widest, gap[vertex])
        slack[part] = np.sqrt(widest) + 1e-6 * arc[n_segments]

    for start in range(0, len(cells), _TILE):
        width = min(_TILE, len(cells) - start)
        for cell in range(width):
            total = 0.0
            for dim in range(n_dims):
                value = cells[start + cell, dim] - vertices[0, dim]
                tile[dim, cell] = value
                total += value * value
            to_vertex[cell] = total
            bound[cell] = np.inf
            distance[start + cell] = np.inf
        for part in range(n_runs):
            first = part * stride
            last = min((part + 1) * stride, n_segments)
            lower = rows[part]
            margin = slack[part]
            _measure(tile, width, vertices, first, last, to_vertex, along, gap)
            for cell in range(width):
                to_chord = np.sqrt(gap[cell])
                lower[cell] = to_chord - margin
                bound[cell] = min(bound[cell], to_chord + margin)

        for part in range(n_runs):
            first = part * stride
            last = min((part + 1) * stride, n_segments)
            lower = rows[part]
            n_chosen = np.int64(0)
            for cell in range(width):
                chosen[n_chosen] = cell
                n_chosen += lower[cell] <= bound[cell]
            for place in range(n_chosen):
                norm[place] = 0.0
                best[place] = np.inf
            for dim in range(n_dims):
                source = tile[dim]
                target = subset[dim]
                offset = vertices[first, dim] - vertices[0, dim]
                for place in range(n_chosen):
                    target[place] = source[np.uint64(chosen[place])]
                for place in range(n_chosen):
                    norm[place] += (target[place] - offset) ** 2
            for segment in range(first, last):
                _measure(subset, n_chosen, vertices, segment, segment + 1, norm, along, gap)
                before = arc[segment]
                after = arc[segment + 1]
                for place in range(n_chosen):
                    spot = before + along[place] * (after - before)
                    kept = best_time[place]
                    best_time[place] = spot if gap[place] < best[place] else kept
                    best[place] = min(best[place], gap[place])
            for place in range(n_chosen):
                cell = start + chosen[place]
                if best[place] < distance[cell]:
                    distance[cell] = best[place]
                    time[cell] = best_time[place]
        for cell in range(start, start + width):
            if distance[cell] < _ROUNDING * arc[n_segments] ** 2:
                distance[cell] = 0.0


@kernel(inner=True, fastmath={"contract"}, forceinline=True)
def _measure(
    tile: np.ndarray,
    width: int,
    vertices: np.ndarray,
    first: int,
    last: int,
    to_vertex: np.ndarray,
    along: np.ndarray,
    gap: np.ndarray,
) -> None:
    """Find how far `along` the chord between two vertices each cell lies, and its squared `gap` to it.

    `tile` is dimensions x cells, relative to vertex 0. `to_vertex` holds the squared distances to the vertex `first`,
    and is left with those to `last`.
    """
    squared_length = offset = 0.0
    for cell in range(width):
        along[cell] = 0.0
    n_grouped = len(tile) // 4 * 4
    for dim in range(len(tile)):
        step = vertices[last, dim] - vertices[first, dim]
        squared_length += step * step
        offset += step * (vertices[first, dim] - vertices[0, dim])
        for cell in range(width if dim >= n_grouped else 0):
            along[cell] += step * tile[dim, cell]
    for dim in range(0, n_grouped, 4):  # four at a time, since storing the sums costs more than adding to them
        a = vertices[last, dim] - vertices[first, dim]
        b = vertices[last, dim + 1] - vertices[first, dim + 1]
        c = vertices[last, dim + 2] - vertices[first, dim + 2]
        d = vertices[last, dim + 3] - vertices[first, dim + 3]
        for cell in range(width):
            along[cell] += (
                a * tile[dim, cell] + b * tile[dim + 1, cell] + c * tile[dim + 2, cell] + d * tile[dim + 3, cell]
            )
    inverse = 1 / squared_length if squared_length > 0 else 0.0
    for cell in range(width):
        dot = along[cell] - offset
        before = to_vertex[cell]
        share = min(max(dot * inverse, 0.0), 1.0)
        along[cell] = share
        gap[cell] = max(before + share * (share * squared_length - 2 * dot), 0.0)
        to_vertex[cell] = before + squared_length - 2 * dot
