"""Sums over pools of cells, and the depth of such pools."""

import numpy as np
from scipy import sparse

from .._matrix import Matrix, dense, row_blocks

_REWEIGHTINGS = 10


def pool_cells(values: Matrix, cells: np.ndarray, pool: np.ndarray) -> np.ndarray:
    """Return the sums of the `cells` in each `pool`, as pools x genes."""
    pooling = sparse.csc_array((np.ones(len(cells)), (pool, cells)), (pool.max() + 1, values.shape[0]))
    return np.asarray(sum(dense(pooling[:, part].tocsr() @ values[part]) for part in row_blocks(values)))


def steady_depth(pooled: np.ndarray) -> np.ndarray:
    """Return each row's total, in which a gene that departs from it more than most do counts that much less.

    Every row and every gene must have a count.
    """
    depth = pooled.sum(axis=1)
    for _ in range(_REWEIGHTINGS):
        expected = np.outer(depth / depth.sum(), pooled.sum(axis=0))
        departure = ((pooled - expected) ** 2 / expected).sum(axis=0)
        depth = pooled @ (1 / np.maximum(departure, max(np.median(departure), 1e-9)))
    return depth
