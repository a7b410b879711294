"""The centred cross-products of the genes, which every PCA of a gene subset starts from."""

import numpy as np

from .._jit import kernel
from .._matrix import Matrix, blocks, dense, take_columns
from .._resample import run

_SPARSE_SHARE = 0.2  # with fewer non-zeros, their products take less time than BLAS does on dense blocks
_TILE_ENTRIES = 2**16  # rows of the result that stay in the cache while the cells pass by


def scatter(matrix: Matrix, genes: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Return the cross-products of the columns `genes` about their `mean`."""
    n_cells, total = matrix.shape[0], np.zeros((len(genes), len(genes)))
    if isinstance(matrix, np.ndarray) or matrix.nnz > _SPARSE_SHARE * n_cells * len(genes):
        for cells in blocks(n_cells, len(genes)):
            values = dense(take_columns(matrix[cells], genes))
            values -= mean
            total += values.T @ values
        return total

    own = matrix if len(genes) == matrix.shape[1] else matrix[:, genes]

    def fill(rows: slice) -> None:
        _add_products(own.indptr, own.indices, own.data, rows.start, total[rows])

    list(run(fill, blocks(len(genes), len(genes), _TILE_ENTRIES)[::-1], description="Covariance", local=True))
    total += np.tril(total, -1).T
    total -= np.outer(n_cells * mean, mean)
    return total


@kernel
def _add_products(indptr: np.ndarray, indices: np.ndarray, values: np.ndarray, first: int, rows: np.ndarray) -> None:
    """Add each cell's products to the lower triangle, of which `rows` are those from gene `first` on."""
    for cell in range(len(indptr) - 1):
        start, stop = indptr[cell], indptr[cell + 1]
        entry, high = start, stop
        while entry < high:
            middle = (entry + high) // 2
            if indices[middle] < first:
                entry = middle + 1
            else:
                high = middle
        while entry < stop and indices[entry] < first + len(rows):
            row, value = rows[indices[entry] - first], values[entry]
            entry += 1
            for other in range(np.uint64(start), np.uint64(entry)):
                row[np.uint64(indices[other])] += value * values[other]
