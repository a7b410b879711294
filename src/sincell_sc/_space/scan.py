"""Exact nearest neighbours in many dimensions, where the boxes of a k-d tree rule out little.

A single-precision matrix product bounds each distance from below. Only the few cells that pass are measured, as
the tree measures them, so both searches give the same lists.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from .._jit import kernel
from .._matrix import blocks
from .._resample import run
from .neighbors import _offer, build_tree
from .space import Points

_MIN_DIMENSIONS = 16
_MIN_PRODUCTS = 2e7  # queries x cells x dimensions
_MIN_PARALLEL = 20 * _MIN_PRODUCTS  # below it, starting threads costs more than they save
_QUERIES, _CELLS = 256, 512  # of a tile, whose products stay in the cache
_RUN = 32  # products tested at once


class WidePoints(Points):
    """`Points` that are scanned, rather than searched through their tree, when they are many and wide."""

    def _query(
        self, points: np.ndarray, own: np.ndarray, groups: np.ndarray, index: np.ndarray, distance: np.ndarray
    ) -> None:
        if points.shape[1] < _MIN_DIMENSIONS or points.size * self.n_cells < _MIN_PRODUCTS:
            super()._query(points, own, groups, index, distance)
            return
        tiles = _Tiles.of(self.coordinates, self.tree.order, points)
        visit = build_tree(points).order
        parts = [visit[part] for part in blocks(len(points), 1, _QUERIES)]
        search = partial(_search, tiles, self.coordinates, groups, points, own, index, distance)
        n_jobs = 1 if points.size * self.n_cells < _MIN_PARALLEL else None
        list(run(search, parts, n_jobs=n_jobs, description="Neighbours", local=True))


class _Tiles(NamedTuple):
    """Cells that lie together, as rows (x, |x|²) after centring and scaling, with their boxes."""

    order: np.ndarray
    rows: np.ndarray
    boxes: np.ndarray  # (low, high) x tiles x dimensions
    centre: np.ndarray
    scale: float
    shrink: float  # of squared lengths, by more than single precision can err

    @classmethod
    def of(cls, coordinates: np.ndarray, order: np.ndarray, points: np.ndarray) -> "_Tiles":
        ordered, centre, starts = coordinates[order], coordinates.mean(axis=0), np.arange(0, len(order), _CELLS)
        boxes = np.array([np.minimum.reduceat(ordered, starts), np.maximum.reduceat(ordered, starts)])
        scale = 1 / max(np.abs(boxes - centre).max(), np.abs(points - centre).max(), 1e-100)
        shrink = 1 - 2 * (len(centre) + 4) * float(np.finfo(np.float32).eps)
        ordered = (ordered - centre) * scale
        rows = np.zeros((len(starts) * _CELLS, len(centre) + 1), np.float32)
        rows[: len(order), :-1], rows[: len(order), -1] = ordered, shrink * np.einsum("ij,ij->i", ordered, ordered)
        return cls(order, rows.reshape(len(starts), _CELLS, -1), boxes, centre, scale, shrink)


def _search(
    tiles: _Tiles,
    coordinates: np.ndarray,
    groups: np.ndarray,
    points: np.ndarray,
    own: np.ndarray,
    index: np.ndarray,
    distance: np.ndarray,
    part: np.ndarray,
) -> None:
    """Fill the rows `part` of `index` and `distance`, going through the tiles from near to far."""
    queries, own, found, squared = points[part], own[part], index[part], distance[part]
    scaled = (queries - tiles.centre) * tiles.scale
    rows = np.column_stack([-2 * scaled, np.ones(len(part))]).astype(np.float32)
    lengths = tiles.shrink * (scaled**2).sum(axis=1) - 1e-30
    low, high = tiles.boxes
    apart = (np.maximum(np.maximum(low - queries.max(axis=0), queries.min(axis=0) - high), 0) ** 2).sum(axis=1)
    products, worst = np.empty((len(part), _CELLS), np.float32), np.inf
    for tile in np.argsort((((low + high) / 2 - queries.mean(axis=0)) ** 2).sum(axis=1)).tolist():
        if apart[tile] <= worst * (1 + 1e-9):
            np.matmul(rows, tiles.rows[tile].T, out=products)
            cells = tiles.order[tile * _CELLS : (tile + 1) * _CELLS]
            worst = _measure(
                products, lengths, tiles.scale**2, cells, coordinates, groups, queries, own, found, squared
            )
    index[part], distance[part] = found, np.sqrt(squared)


@kernel
def _measure(
    products: np.ndarray,
    lengths: np.ndarray,
    factor: float,
    cells: np.ndarray,
    coordinates: np.ndarray,
    groups: np.ndarray,
    queries: np.ndarray,
    own: np.ndarray,
    index: np.ndarray,
    squared: np.ndarray,
) -> float:
    """Offer each query the cells whose bound is within its list; return the largest squared distance listed."""
    worst = 0.0
    for query in range(len(queries)):
        row, limit = products[query], np.float32(squared[query, -1] * factor - lengths[query])
        n_close = np.int32(0)
        for place in range(_CELLS):
            n_close = np.int32(n_close + (row[place] <= limit))
        for start in range(0, _CELLS if n_close else 0, _RUN):
            close = False
            for place in range(_RUN):
                close |= row[np.uint64(start + place)] <= limit
            for place in range(start, min(start + _RUN, len(cells)) if close else 0):
                if row[place] <= limit and groups[cells[place]] != own[query]:
                    total = 0.0
                    for dim in range(queries.shape[1]):
                        total += (coordinates[cells[place], dim] - queries[query, dim]) ** 2
                    if total <= squared[query, -1]:
                        _offer(index, squared, query, cells[place], total)
                        limit = np.float32(squared[query, -1] * factor - lengths[query])
        worst = max(worst, squared[query, -1])
    return worst
