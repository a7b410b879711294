"""How two labelings of the same cells overlap. Labels are codes from 0; a cell with -1 in either is left out."""

import numpy as np


def contingency(
    first: np.ndarray, second: np.ndarray, n_first: int | None = None, n_second: int | None = None
) -> np.ndarray:
    """Return the number of cells in each pair of a `first` cluster (row) and a `second` one (column)."""
    n_first = int(first.max(initial=-1)) + 1 if n_first is None else n_first
    n_second = int(second.max(initial=-1)) + 1 if n_second is None else n_second
    pairs = (first.astype(np.int64) * n_second + second)[(first >= 0) & (second >= 0)]
    return np.bincount(pairs, minlength=n_first * n_second).reshape(n_first, n_second)


def jaccard(table: np.ndarray) -> np.ndarray:
    """Return shared cells over all cells for each pair of clusters in a contingency `table`."""
    return table / np.maximum(table.sum(axis=1, keepdims=True) + table.sum(axis=0) - table, 1)


def best_overlaps(first: np.ndarray, second: np.ndarray, n_first: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Return for each `first` cluster its highest Jaccard overlap with a `second` one, and which that is.

    A cluster without cells has the overlap 0.
    """
    overlap = jaccard(contingency(first, second, n_first, int(second.max(initial=0)) + 1))
    return overlap.max(axis=1), overlap.argmax(axis=1)


def adjusted_rand_index(table: np.ndarray) -> float:
    """Return the agreement on pairs of cells: 1 for equal labelings, 0 on average for unrelated ones."""
    both, rows, columns, pairs = (
        float(np.sum(counts * (counts - 1.0))) for counts in (table, table.sum(axis=1), table.sum(axis=0), table.sum())
    )
    expected = rows * columns / max(pairs, 1)
    most = (rows + columns) / 2
    return 1.0 if most == expected else (both - expected) / (most - expected)


def normalized_mutual_information(table: np.ndarray) -> float:
    """Return the mutual information over the mean of the two entropies, from 0 to 1."""
    shares = table / max(table.sum(), 1)
    joint, rows, columns = (
        float(-np.sum(p[p > 0] * np.log(p[p > 0]))) for p in (shares, shares.sum(axis=1), shares.sum(axis=0))
    )
    return 1.0 if rows + columns < 1e-12 else max(0.0, 2 * (rows + columns - joint) / (rows + columns))
