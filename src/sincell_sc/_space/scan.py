"""Exact nearest neighbours in many dimensions, where the boxes of a k-d tree rule out little.

A single-precision matrix product bounds each distance from below. Only the few cells that pass are measured, as
the tree measures them, so both searches give the same lists.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from .._matrix import blocks
from .._resample import run
from .neighbors import TILE, build_tree, search_products

_MIN_DIMENSIONS = 16
_MIN_PRODUCTS = 2e7  # queries x cells x dimensions
_MIN_PARALLEL = 20 * _MIN_PRODUCTS  # below it, starting threads costs more than they save
_QUERIES = 256  # at a time, so that their products with a tile stay in the cache


def worth_scanning(queries: np.ndarray, n_cells: int) -> bool:
    """Say whether the cells are so many and so wide that `scan` beats their tree."""
    return queries.shape[1] >= _MIN_DIMENSIONS and queries.size * n_cells >= _MIN_PRODUCTS


def scan(
    coordinates: np.ndarray,
    order: np.ndarray,
    groups: np.ndarray,
    points: np.ndarray,
    own: np.ndarray,
    index: np.ndarray,
    distance: np.ndarray,
) -> None:
    """Fill `index` and `distance` with the cells nearest to each of `points` that are not in its `own` group."""
    tiles, visit = _Tiles.of(coordinates, order, points), build_tree(points).order
    parts = [visit[part] for part in blocks(len(points), 1, _QUERIES)]
    search = partial(_search, tiles, coordinates, groups, points, own, index, distance)
    n_jobs = 1 if points.size * len(coordinates) < _MIN_PARALLEL else None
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
        ordered, centre, starts = coordinates[order], coordinates.mean(axis=0), np.arange(0, len(order), TILE)
        boxes = np.array([np.minimum.reduceat(ordered, starts), np.maximum.reduceat(ordered, starts)])
        scale = 1 / max(np.abs(boxes - centre).max(), np.abs(points - centre).max(), 1e-100)
        shrink = 1 - 2 * (len(centre) + 4) * float(np.finfo(np.float32).eps)
        ordered = (ordered - centre) * scale
        rows = np.zeros((len(starts) * TILE, len(centre) + 1), np.float32)
        rows[: len(order), :-1], rows[: len(order), -1] = ordered, shrink * np.einsum("ij,ij->i", ordered, ordered)
        return cls(order, rows.reshape(len(starts), TILE, -1), boxes, centre, scale, shrink)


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
    products, worst = np.empty((len(part), TILE), np.float32), np.inf
    for tile in np.argsort((((low + high) / 2 - queries.mean(axis=0)) ** 2).sum(axis=1)).tolist():
        if apart[tile] <= worst * (1 + 1e-9):
            np.matmul(rows, tiles.rows[tile].T, out=products)
            cells = tiles.order[tile * TILE : (tile + 1) * TILE]
            worst = search_products(
                products, lengths, tiles.scale**2, cells, coordinates, groups, queries, own, found, squared
            )
    index[part], distance[part] = found, np.sqrt(squared)
