"""Nearest neighbours in many dimensions, where the boxes of a k-d tree rule out little.

Single-precision products bound each distance from below and give a shortlist, which is then measured as the tree
measures. If the last bound on it lies beyond the k-th distance, no other cell can be nearer: the lists are exact.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._compute.lanes import empty_lanes
from .neighbors import LEAF, TiledCells, empty_lists, measure_listed, shortlist

#: Most cells whose places single precision can hold.
MAX_CELLS = 2**24

_TILE = 16 * LEAF
_SPARE = 3  # cells on a shortlist beyond k
_ROUNDING = float(np.finfo(np.float32).eps)


@dataclass(frozen=True)
class Scanner:
    """Cells in the `order` of their tree, centred and scaled into a cube that holds the queries too."""

    coordinates: np.ndarray
    order: np.ndarray
    groups: np.ndarray  # in that order
    centre: np.ndarray
    scale: float
    rows: np.ndarray  # for each 32 cells, two vectors for each dimension of (-2 x, |x|²); NaN in spare places
    leaf_boxes: np.ndarray  # for each tile of 16 leaves, the vectors (low, high) for each dimension
    tile_boxes: np.ndarray  # (low, high) x tiles x dimensions

    @classmethod
    def of(cls, coordinates: np.ndarray, order: np.ndarray, groups: np.ndarray, queries: np.ndarray) -> Scanner:
        """Prepare the search of some `queries`."""
        n_cells, n_dims = coordinates.shape
        n_tiles = -(-len(order) // _TILE)
        centre = coordinates.mean(axis=0)
        ordered = coordinates[np.pad(order, (0, n_tiles * _TILE - n_cells), "edge")] - centre
        scale = 1 / max(np.abs(ordered).max(), np.abs(queries - centre).max(), 1e-100)
        ordered *= scale
        values = np.column_stack([-2 * ordered, _short_lengths(ordered)])
        values[n_cells:] = np.nan
        rows = empty_lanes(len(values) // 32, 2 * (n_dims + 1), dtype=np.float32)
        rows.reshape(len(rows), -1, 32)[:] = values.reshape(len(rows), 32, -1).transpose(0, 2, 1)

        leaves = ordered.reshape(n_tiles, 16, LEAF, n_dims)
        low, high = leaves.min(axis=2) - 2 * _ROUNDING, leaves.max(axis=2) + 2 * _ROUNDING
        boxes = empty_lanes(n_tiles, 2 * n_dims, dtype=np.float32)
        boxes[:, 0::2] = low.transpose(0, 2, 1)
        boxes[:, 1::2] = high.transpose(0, 2, 1)
        tile_boxes = np.array([low.min(axis=1), high.max(axis=1)])
        return cls(coordinates, order, groups[order], centre, scale, rows, boxes, tile_boxes)

    def search(self, queries: np.ndarray, own: np.ndarray, index: np.ndarray, squared: np.ndarray) -> np.ndarray:
        """Fill the lists of queries that lie together, and return those for which ties or rounding leave a doubt."""
        n_queries = len(queries)
        size = index.shape[1] + _SPARE
        padded = np.minimum(np.arange(-(-n_queries // 4) * 4), n_queries - 1)
        scaled = (queries[padded] - self.centre) * self.scale
        low, high = self.tile_boxes
        gaps = np.maximum(np.maximum(low - scaled.max(axis=0), scaled.min(axis=0) - high), 0)
        tiles = np.argsort(np.square((low + high) / 2 - scaled.mean(axis=0)).sum(axis=1))
        lengths = _short_lengths(scaled)
        limits = np.full(len(scaled), np.inf, np.float32)
        lists = empty_lists(len(scaled), size, np.float32)
        cells = TiledCells(self.rows, self.leaf_boxes, self.groups, tiles, np.square(gaps).sum(axis=1))
        shortlist(cells, scaled.astype(np.float32), lengths, own[padded], size, lists, limits)
        best = empty_lists(1, index.shape[1])
        measure_listed(lists, size, self.order, self.coordinates, queries, best, index, squared)
        beyond = (limits + lengths)[:n_queries]
        return np.flatnonzero((squared[:, -1] * self.scale**2 >= beyond) & (beyond < np.inf))


def _short_lengths(points: np.ndarray) -> np.ndarray:
    """Return squared lengths, shortened by more than single precision can err."""
    return (1 - 2 * (points.shape[1] + 4) * _ROUNDING) * np.einsum("ij,ij->i", points, points) - 1e-30
