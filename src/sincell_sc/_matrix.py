"""The two forms of a cells x genes matrix below `_store`, and passes over them that never densify the whole."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy import sparse

from ._jit import kernel

#: C-ordered float64, or float64 CSR with sorted indices and no stored zeros. It may be the user's own: never write.
Matrix: TypeAlias = np.ndarray | sparse.csr_array

#: No logarithm of expression is larger.
LARGEST_LOG_VALUE = 30

#: Entries of one dense working block (32 MB).
BLOCK_ENTRIES = 2**22


def blocks(n_items: int, width: int, entries: int = BLOCK_ENTRIES) -> list[slice]:
    """Cut `n_items` rows of `width` entries into slices of about `entries` entries."""
    step = max(1, entries // max(1, width))
    return [slice(start, min(start + step, n_items)) for start in range(0, n_items, step)]


def dense(block: Matrix) -> np.ndarray:
    """Return a block as an array; a dense block is not copied."""
    return block if isinstance(block, np.ndarray) else block.toarray()


def take_columns(matrix: Matrix, columns: np.ndarray) -> Matrix:
    """Return a copy of the given columns, in the form that `matrix` has."""
    return matrix.take(columns, axis=1) if isinstance(matrix, np.ndarray) else matrix[:, columns]


def stored_values(matrix: Matrix) -> np.ndarray:
    """Return the stored entries as a flat view."""
    return matrix.reshape(-1) if isinstance(matrix, np.ndarray) else matrix.data


def is_counts(matrix: Matrix) -> bool:
    """Say whether all values are whole and not negative."""
    values = stored_values(matrix)
    parts = (values[part] for part in blocks(len(values), 1, 2**16))
    return all(np.array_equal(part, np.abs(np.rint(part))) for part in parts)


def is_logged(matrix: Matrix) -> bool:
    """Say whether the values look like logarithms: none is large, and they are not counts (0 and 1 may be either)."""
    largest = stored_values(matrix).max(initial=0)
    return bool(largest <= LARGEST_LOG_VALUE and (largest <= 1 or not is_counts(matrix)))


@dataclass(frozen=True)
class ColumnSummary:
    """Statistics of each gene over the cells."""

    mean: np.ndarray
    variance: np.ndarray  # divided by n - 1
    constant: np.ndarray  # every value is the same, exactly
    digest: np.ndarray  # equal for genes that have the same value in every cell


def summarize_columns(matrix: Matrix) -> ColumnSummary:
    """Return each gene's moments, summed about the first cell's value so that a large mean costs no precision."""
    n_cells, n_genes = matrix.shape
    origin = dense(matrix[:1])[0].copy()
    sums, digest = np.zeros((3, n_genes)), np.zeros(n_genes, np.uint64)
    if isinstance(matrix, np.ndarray):
        _sum_dense_columns(matrix, matrix.view(np.uint64), origin, sums, digest)
    else:
        _sum_sparse_columns(
            matrix.indptr, matrix.indices, matrix.data, matrix.data.view(np.uint64), origin, sums, digest
        )
        n_zeros = n_cells - sums[2]
        sums[0] -= n_zeros * origin
        sums[1] += n_zeros * origin**2
    variance = np.maximum(sums[1] - sums[0] ** 2 / n_cells, 0) / max(n_cells - 1, 1)
    return ColumnSummary(origin + sums[0] / n_cells, variance, sums[1] == 0, digest)


def digest_rows(matrix: Matrix) -> np.ndarray:
    """Return a 64-bit digest of each row that ignores the order of cells and genes and the storage format."""
    n_rows, n_columns = matrix.shape
    digest, column_digest = np.zeros(n_rows, np.uint64), np.zeros(n_columns, np.uint64)
    if isinstance(matrix, np.ndarray):
        _digest_dense_rows(matrix.view(np.uint64), column_digest, digest)
    else:
        _digest_sparse_rows(matrix.indptr, matrix.indices, matrix.data.view(np.uint64), column_digest, digest)
    return digest


@kernel
def _mix(bits: np.uint64, key: np.uint64) -> np.uint64:
    """Scramble a float's bits with a key (the SplitMix64 finaliser); a zero gives 0, stored or not."""
    mixed = bits + key * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return mixed ^ (mixed >> np.uint64(31)) if bits << np.uint64(1) else np.uint64(0)


@kernel
def _sum_dense_columns(
    values: np.ndarray, bits: np.ndarray, origin: np.ndarray, sums: np.ndarray, digest: np.ndarray
) -> None:
    for cell in range(values.shape[0]):
        for gene in range(values.shape[1]):
            shifted = values[cell, gene] - origin[gene]
            sums[0, gene] += shifted
            sums[1, gene] += shifted * shifted
        for gene in range(values.shape[1]):
            digest[gene] += _mix(bits[cell, gene], np.uint64(cell))


@kernel
def _sum_sparse_columns(
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    bits: np.ndarray,
    origin: np.ndarray,
    sums: np.ndarray,
    digest: np.ndarray,
) -> None:
    for cell in range(len(indptr) - 1):
        for entry in range(indptr[cell], indptr[cell + 1]):
            gene = indices[entry]
            shifted = values[entry] - origin[gene]
            sums[0, gene] += shifted
            sums[1, gene] += shifted * shifted
            sums[2, gene] += 1
            digest[gene] += _mix(bits[entry], np.uint64(cell))


@kernel
def _digest_dense_rows(bits: np.ndarray, column_digest: np.ndarray, digest: np.ndarray) -> None:
    """Key each value by a digest of its column's values, which stands in for the column's position."""
    for row in range(bits.shape[0]):
        for column in range(bits.shape[1]):
            column_digest[column] += _mix(bits[row, column], np.uint64(1))
    for row in range(bits.shape[0]):
        total = np.uint64(0)
        for column in range(bits.shape[1]):
            total += _mix(bits[row, column], column_digest[column])
        digest[row] = total


@kernel
def _digest_sparse_rows(
    indptr: np.ndarray, indices: np.ndarray, bits: np.ndarray, column_digest: np.ndarray, digest: np.ndarray
) -> None:
    for entry in range(indptr[-1]):
        column_digest[indices[entry]] += _mix(bits[entry], np.uint64(1))
    for row in range(len(digest)):
        for entry in range(indptr[row], indptr[row + 1]):
            digest[row] += _mix(bits[entry], column_digest[indices[entry]])
