"""What each cell is divided by. A cell with nothing in it has no size factor: NaN."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from .._matrix import Matrix, blocks, by_cell, stored_values

#: A block this small stays in the processor's cache through all passes over it, and needs no fresh memory.
CACHED_ENTRIES = 2**17


def cell_totals(matrix: Matrix) -> np.ndarray:
    """Return the sum of each cell."""
    return np.asarray(matrix.sum(axis=1))


def count_nonzero(matrix: Matrix, axis: int) -> np.ndarray:
    """Return the number of cells that have each gene (`axis` 0), or of genes that each cell has (1)."""
    if isinstance(matrix, np.ndarray):
        return np.count_nonzero(matrix, axis=axis)
    if axis:
        return np.diff(matrix.indptr)
    parts = (matrix.indices[part] for part in blocks(matrix.nnz, 1, CACHED_ENTRIES))  # `bincount` copies its input
    return sum((np.bincount(part, minlength=matrix.shape[1]) for part in parts), np.zeros(matrix.shape[1], np.int64))


def per_million(matrix: Matrix) -> np.ndarray:
    """Return each cell's total in millions."""
    return in_millions(cell_totals(matrix))


def in_millions(totals: np.ndarray) -> np.ndarray:
    """Return the size factors that bring these totals to a million."""
    return np.where(totals > 0, totals / 1e6, np.nan)


def upper_quartile(matrix: Matrix) -> np.ndarray:
    """Return a hundredth of the upper quartile of each cell's non-zero values."""
    return np.concatenate([_quantiles(block, block.data, 0.75) for block in _nonzeros(matrix)]) / 100


def genes_without_zero(matrix: Matrix) -> np.ndarray:
    """Return the genes that every cell has, empty cells aside."""
    return np.flatnonzero(count_nonzero(matrix, 0) == np.count_nonzero(count_nonzero(matrix, 1)))


def median_of_ratios(matrix: Matrix) -> np.ndarray:
    """Return each cell's median ratio to the geometric mean of the cells, over the genes that it has."""
    log_sums = sum(np.bincount(block.indices, np.log(block.data), matrix.shape[1]) for block in _nonzeros(matrix))
    log_means = np.divide(log_sums, np.count_nonzero(count_nonzero(matrix, 1)))
    medians = (_quantiles(block, np.log(block.data) - log_means[block.indices], 0.5) for block in _nonzeros(matrix))
    return np.exp(np.concatenate(list(medians)))


def positive_counts(matrix: Matrix) -> np.ndarray:
    """Return DESeq2's "poscounts": the median of ratios over all genes, at a geometric mean of 1."""
    return centred(median_of_ratios(matrix))


def centred(factors: np.ndarray) -> np.ndarray:
    """Return size factors at a geometric mean of 1."""
    return factors / np.exp(np.nanmean(np.log(factors)))


def miss_depth(matrix: Matrix, factors: np.ndarray) -> bool:
    """Say whether counts are so low that factors from their quantiles follow under half of the changes in depth."""
    values = stored_values(matrix)
    cells = np.isfinite(factors)
    n_ones = sum(np.count_nonzero(values[part] == 1) for part in blocks(len(values), 1, CACHED_ENTRIES))
    if 2 * n_ones < count_nonzero(matrix, 1).sum() or cells.sum() < 2:
        return False
    covariance = np.cov(np.log(cell_totals(matrix)[cells]), np.log(factors[cells]))
    return bool(covariance[0, 1] < covariance[0, 0] / 2)


def divide_cells(
    matrix: Matrix,
    factors: np.ndarray,
    transform: Callable[[np.ndarray], np.ndarray] | None = None,
    dtype: DTypeLike = np.float64,
) -> Matrix:
    """Return a new matrix with each cell divided by its size factor, after a `transform` that keeps 0 at 0."""
    factors = np.nan_to_num(factors, nan=1.0)
    values = stored_values(matrix)
    starts = np.arange(len(matrix) + 1) * matrix.shape[1] if isinstance(matrix, np.ndarray) else matrix.indptr
    result = np.empty(len(values), dtype)
    for cells in cell_blocks(matrix):
        entries = slice(starts[cells.start], starts[cells.stop])
        scaled = values[entries] / factors[cells].repeat(np.diff(starts[cells.start : cells.stop + 1]))
        result[entries] = scaled if transform is None else transform(scaled)
    if isinstance(matrix, np.ndarray):
        return result.reshape(matrix.shape)
    return sparse.csr_array((result, matrix.indices.copy(), matrix.indptr.copy()), matrix.shape)


def cell_blocks(matrix: Matrix) -> list[slice]:
    """Cut the cells into slices of about `CACHED_ENTRIES` stored values."""
    return blocks(matrix.shape[0], len(stored_values(matrix)) // matrix.shape[0], CACHED_ENTRIES)


def _nonzeros(matrix: Matrix) -> Iterator[sparse.csr_array]:
    return (by_cell(matrix[cells]) for cells in cell_blocks(matrix))


def _quantiles(block: sparse.csr_array, values: np.ndarray, share: float) -> np.ndarray:
    """Return each cell's quantile of `values`, which stand for the stored ones of `block`."""
    sizes = np.diff(block.indptr)
    cells = np.arange(block.shape[0])
    table = np.full((len(sizes), max(sizes.max(), 1)), np.inf)
    table[np.arange(table.shape[1]) < sizes[:, None]] = values
    table.sort(axis=1)
    table[sizes == 0, 0] = np.nan
    position = share * np.maximum(sizes - 1, 0)
    below, above = (table[cells, rounded(position).astype(np.int64)] for rounded in (np.floor, np.ceil))
    return below + position % 1 * (above - below)
