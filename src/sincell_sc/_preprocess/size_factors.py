"""What each cell is divided by. A cell with nothing in it has no size factor: NaN."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from scipy import sparse

from .._matrix import Matrix, blocks, stored_values


def cell_totals(matrix: Matrix) -> np.ndarray:
    """Return the sum of each cell."""
    return np.asarray(matrix.sum(axis=1))


def count_nonzero(matrix: Matrix, axis: int) -> np.ndarray:
    """Return the number of cells that have each gene (`axis` 0), or of genes that each cell has (1)."""
    if isinstance(matrix, np.ndarray):
        return np.count_nonzero(matrix, axis=axis)
    if axis:
        return np.diff(matrix.indptr)
    parts = (matrix.indices[part] for part in blocks(matrix.nnz, 1, 2**18))  # `bincount` copies its input
    return sum((np.bincount(part, minlength=matrix.shape[1]) for part in parts), np.zeros(matrix.shape[1], np.int64))


def per_million(matrix: Matrix) -> np.ndarray:
    """Return each cell's total in millions."""
    totals = cell_totals(matrix)
    return np.where(totals > 0, totals / 1e6, np.nan)


def upper_quartile(matrix: Matrix) -> np.ndarray:
    """Return a hundredth of the upper quartile of each cell's non-zero values."""
    return np.array([_quantile(values, 0.75) for _, values in _nonzeros(matrix)]) / 100


def genes_without_zero(matrix: Matrix) -> np.ndarray:
    """Return the genes that every cell has, empty cells aside."""
    return np.flatnonzero(count_nonzero(matrix, 0) == np.count_nonzero(count_nonzero(matrix, 1)))


def median_of_ratios(matrix: Matrix) -> np.ndarray:
    """Return each cell's median ratio to the geometric mean of the cells, over the genes that it has."""
    logs = with_values(matrix, np.log(np.where(stored_values(matrix) > 0, stored_values(matrix), 1)))
    log_means = logs.sum(axis=0) / np.count_nonzero(count_nonzero(matrix, 1))
    del logs
    return np.exp([_quantile(np.log(values) - log_means[genes], 0.5) for genes, values in _nonzeros(matrix)])


def positive_counts(matrix: Matrix) -> np.ndarray:
    """Return DESeq2's "poscounts": the median of ratios over all genes, at a geometric mean of 1."""
    return centred(median_of_ratios(matrix))


def centred(factors: np.ndarray) -> np.ndarray:
    """Return size factors at a geometric mean of 1."""
    return factors / np.exp(np.nanmean(np.log(factors)))


def miss_depth(matrix: Matrix, factors: np.ndarray) -> bool:
    """Say whether counts are so low that factors from their quantiles follow under half of the changes in depth."""
    values, cells = stored_values(matrix), np.isfinite(factors)
    if 2 * np.count_nonzero(values == 1) < np.count_nonzero(values) or cells.sum() < 2:
        return False
    covariance = np.cov(np.log(cell_totals(matrix)[cells]), np.log(factors[cells]))
    return bool(covariance[0, 1] < covariance[0, 0] / 2)


def divide_cells(matrix: Matrix, factors: np.ndarray) -> Matrix:
    """Return a new matrix with each cell divided by its size factor."""
    factors = np.nan_to_num(factors, nan=1.0)
    if isinstance(matrix, np.ndarray):
        return matrix / factors[:, None]
    values = np.repeat(factors, np.diff(matrix.indptr))
    return with_values(matrix, np.divide(matrix.data, values, out=values))


def log_normalize(counts: Matrix) -> Matrix:
    """Return ln(1 + x) of the counts, brought to the median depth."""
    depth = per_million(counts)
    scaled = divide_cells(counts, depth / np.nanmedian(depth) if np.isfinite(depth).any() else depth)
    np.log1p(stored_values(scaled), out=stored_values(scaled))
    return scaled


def with_values(matrix: Matrix, values: np.ndarray) -> Matrix:
    """Return a matrix of the same form with other stored values. It shares no memory with `matrix`."""
    if isinstance(matrix, np.ndarray):
        return values.reshape(matrix.shape)
    return sparse.csr_array((values, matrix.indices.copy(), matrix.indptr.copy()), matrix.shape)


def _nonzeros(matrix: Matrix) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the genes that each cell has, and their values."""
    if isinstance(matrix, np.ndarray):
        for cell in matrix:
            genes = np.flatnonzero(cell > 0)
            yield genes, cell[genes]
    else:
        for start, stop in pairwise(matrix.indptr.tolist()):
            yield matrix.indices[start:stop], matrix.data[start:stop]


def _quantile(values: np.ndarray, share: float) -> float:
    """Return `np.quantile(values, share)`, whose overhead would be most of the time for one cell."""
    if not len(values):
        return np.nan
    position = share * (len(values) - 1)
    below = int(position)
    ordered = np.sort(values)
    return ordered[below] + (position - below) * (ordered[min(below + 1, len(values) - 1)] - ordered[below])
